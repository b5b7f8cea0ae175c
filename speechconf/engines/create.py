"""Makes the engine for a model, a device and a precision."""

import os
from typing import get_args

from speechconf.engines.choice import check_device_name, fast_paths, gpu_dtype, has_cuda, torch_device
from speechconf.engines.protocol import Engine
from speechconf.errors import UsageError
from speechconf.options import Precision
from speechconf.store import StoredModel
from speechconf.system import ranks
from speechconf.system.extras import require_torch


def create_engine(stored: StoredModel, device: str, precision: Precision, threads: int | None) -> Engine:
    """`auto` is a GPU where there is one, and the fastest precision that keeps the model's accuracy there."""
    check_device_name(device)
    if precision not in get_args(Precision):
        raise UsageError(f"The precision is one of {', '.join(get_args(Precision))}, not {precision!r}.")
    if threads is not None and threads < 1:
        raise UsageError(f"The number of threads is at least 1, not {threads}.")
    fast = fast_paths()
    threads = threads and min(threads, os.cpu_count() or 1)  # More than the cores would only spin.
    if device == "auto":
        device = "cuda" if precision != "int8" and not stored.is_onnx and has_cuda() else "cpu"
    if stored.is_onnx and (device, precision) != ("cpu", "auto"):
        raise UsageError(f"{stored.name} is an ONNX export, which runs on a CPU at the precision that it has.")
    if device == "cpu" and precision in ("auto", "int8"):
        from speechconf.engines.ort.cache import exported
        from speechconf.engines.ort.engine import OrtEngine

        return OrtEngine(stored.folder if stored.is_onnx else exported(stored), threads or ranks.usable_cores())
    if precision == "int8":
        raise UsageError("int8 runs on the CPU only. On a GPU, use bfloat16 or float32.")
    require_torch(f"The precision {precision}" if device == "cpu" else "A GPU")
    return _torch_engine(stored, device, precision, threads, fast)


def _torch_engine(
    stored: StoredModel, device: str, precision: Precision, threads: int | None, fast: frozenset[str]
) -> Engine:
    import torch

    from speechconf.engines.pytorch import TorchEngine
    from speechconf.store.weights import load_network

    target = torch_device(device)
    if threads is not None:
        torch.set_num_threads(threads)
    if target.type != "cuda":
        return TorchEngine(load_network(stored), target, getattr(torch, precision))
    dtype = gpu_dtype(target, precision, fast)
    return TorchEngine(load_network(stored), target, dtype, fast)
