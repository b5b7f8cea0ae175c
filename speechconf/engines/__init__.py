"""One protocol over PyTorch and ONNX Runtime. Each runtime is imported only when it is chosen."""

from speechconf.engines.create import create_engine
from speechconf.engines.protocol import MAX_SAMPLES, DeviceEngine, Engine

__all__ = ["MAX_SAMPLES", "DeviceEngine", "Engine", "create_engine"]
