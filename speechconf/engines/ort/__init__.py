"""The CPU engine: ONNX Runtime with int8 matrix products. Only its exporter needs torch."""
