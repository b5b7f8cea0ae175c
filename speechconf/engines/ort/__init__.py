"""The CPU engine: ONNX Runtime with int8 matrix products. Only its exporter needs torch."""

import os

# As soon as it is imported, ONNX Runtime starts to send reports of its use over the network.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
