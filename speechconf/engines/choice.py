"""Picks the engine for a device and a precision."""

import ctypes
import os
import re
import sys
from typing import TYPE_CHECKING, get_args

from speechconf.engines.protocol import Engine
from speechconf.errors import UsageError
from speechconf.options import Precision
from speechconf.store import StoredModel
from speechconf.system import ranks

if TYPE_CHECKING:
    import torch

FAST_VARIABLE = "SPEECHCONF_GPU_FAST"
# What `all` stands for: the paths that change nothing but the rounding.
ACCURATE_PATHS = frozenset({"compile", "graphs", "kernels", "streams"})
FAST_PATHS = ACCURATE_PATHS | {"float16", "fp8"}


def fast_paths() -> frozenset[str]:
    """The paths that `SPEECHCONF_GPU_FAST` turns on. They are off by default, since none has been run on a GPU."""
    names = frozenset(os.environ.get(FAST_VARIABLE, "").lower().replace(",", " ").split())
    if unknown := names - FAST_PATHS - {"all"}:
        raise UsageError(
            f"{FAST_VARIABLE} has {min(unknown)!r}. It is a comma-separated list out of "
            f"{', '.join(sorted(FAST_PATHS))} and all."
        )
    return names - {"all"} | ACCURATE_PATHS if "all" in names else names


def create_engine(stored: StoredModel, device: str, precision: Precision, threads: int | None) -> Engine:
    """`auto` is a GPU where there is one, and the fastest precision that keeps the model's accuracy there."""
    _check_name(device)
    if precision not in get_args(Precision):
        raise UsageError(f"The precision is one of {', '.join(get_args(Precision))}, not {precision!r}.")
    if threads is not None and threads < 1:
        raise UsageError(f"The number of threads is at least 1, not {threads}.")
    fast = fast_paths()
    threads = threads and min(threads, os.cpu_count() or 1)  # More than the cores would only spin.
    if device == "auto":
        device = "cuda" if precision != "int8" and has_cuda() else "cpu"
    if device == "cpu" and precision in ("auto", "int8"):
        from speechconf.engines.ort.cache import exported
        from speechconf.engines.ort.engine import OrtEngine

        return OrtEngine(exported(stored), threads or ranks.usable_cores())
    if precision == "int8":
        raise UsageError("int8 runs on the CPU only. On a GPU, use bfloat16 or float32.")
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


def gpu_dtype(device: "torch.device", precision: Precision, fast: frozenset[str]) -> "torch.dtype":
    """That of the encoder's products. A precision that is asked for by name is kept, whatever the fast paths."""
    import torch

    if precision != "auto":
        return getattr(torch, precision)
    if "fp8" in fast:
        if torch.cuda.get_device_capability(device) < (8, 9):
            raise UsageError(f"{device} has no FP8, which came with Ada and Hopper. Take fp8 out of {FAST_VARIABLE}.")
        return torch.float8_e4m3fn
    if has_bfloat16(device):
        return torch.bfloat16
    return torch.float16 if "float16" in fast else torch.float32


def _check_name(device: str) -> None:
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", device):
        raise UsageError(f"The device is auto, cpu, cuda or cuda:N, not {device!r}.")


def torch_device(device: str) -> "torch.device":
    import torch

    _check_name(device)
    if device == "auto":
        device = "cuda" if has_cuda() else "cpu"
    if device == "cuda" and torch.cuda.device_count():
        # torchrun numbers the processes of each machine, and each takes a GPU of its own.
        device = f"cuda:{ranks.local_rank() % torch.cuda.device_count()}"
    target = torch.device(device)
    if target.type == "cuda" and (target.index or 0) >= torch.cuda.device_count():
        raise UsageError(f"There is no {device}: torch finds {torch.cuda.device_count()} GPUs. Use --device cpu.")
    return target


def has_bfloat16(device: "torch.device") -> bool:
    """In hardware. Emulated, it is slower than float32."""
    import torch

    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return torch.cpu._is_avx512_bf16_supported()


def has_cuda() -> bool:
    """Importing torch takes longer than transcribing a clip, so it is asked only where there is a driver."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    if driver.cuInit(0) != 0:
        return False
    import torch

    return torch.cuda.is_available()
