"""Chooses a device, its precision and its fast paths, for inference and training alike."""

import ctypes
import os
import re
import sys
from typing import TYPE_CHECKING

from speechconf.errors import UsageError
from speechconf.options import Precision
from speechconf.system import extras, progress, ranks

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


def check_device_name(device: str) -> None:
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", device):
        raise UsageError(f"The device is auto, cpu, cuda or cuda:N, not {device!r}.")


def torch_device(device: str) -> "torch.device":
    import torch

    check_device_name(device)
    if device == "auto":
        device = "cuda" if has_cuda() else "cpu"
    target = _own_card() if device == "cuda" else torch.device(device)
    if target.type == "cuda" and target.index >= torch.cuda.device_count():
        raise UsageError(f"There is no {device}: torch finds {torch.cuda.device_count()} GPUs. Use --device cpu.")
    if target.type == "cuda" and not _has_kernels(target):
        name = torch.cuda.get_device_name(target)
        raise UsageError(f"This build of torch has no kernels for {name}. Install one that has, or use --device cpu.")
    return target


def _has_kernels(device: "torch.device") -> bool:
    """Machine code runs on later cards of its own generation, and PTX on any later card."""
    import torch

    card = torch.cuda.get_device_capability(device)
    targets = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    built = [(kind, (int(major), int(minor))) for kind, major, minor in targets]
    # A build for AMD's cards names them otherwise.
    return not built or any(least <= card and (kind == "compute" or least[0] == card[0]) for kind, least in built)


def is_out_of_memory(error: BaseException) -> bool:
    """torch's allocators, CUDA's runtime and each of its libraries say it in their own words."""
    pattern = "out of memory|ALLOC(ATION)?_FAILED|allocate memory"
    return isinstance(error, MemoryError) or bool(re.search(pattern, str(error)))


def has_bfloat16(device: "torch.device") -> bool:
    """In hardware. Emulated, it is slower than float32."""
    import torch

    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return torch.cpu._is_avx512_bf16_supported()


def has_cuda() -> bool:
    """Whether torch can use this process's card. torch is slow to import, so it is asked only if there is a driver."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    if driver.cuInit(0) != 0:
        return False
    if not extras.has_torch():
        progress.note(f"The NVIDIA GPU is idle. To use it, run {extras.INSTALL_TRAIN}.")
        return False
    import torch

    return torch.cuda.is_available() and _has_kernels(_own_card())


def usable_gpus() -> int:
    if not has_cuda():
        return 0
    import torch

    return torch.cuda.device_count()


def _own_card() -> "torch.device":
    """A launcher numbers the processes of each machine, and each takes a GPU of its own."""
    import torch

    return torch.device("cuda", ranks.local_rank() % max(1, torch.cuda.device_count()))
