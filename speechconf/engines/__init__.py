"""One protocol over PyTorch and ONNX Runtime. Each runtime is imported only when it is chosen."""

from speechconf.engines.choice import create_engine
from speechconf.engines.protocol import MAX_SAMPLES, Engine, GreedyEngine

__all__ = ["MAX_SAMPLES", "Engine", "GreedyEngine", "create_engine"]
