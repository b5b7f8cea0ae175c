"""Triton kernels, each behind the plain method that it replaces. Only `use_kernels` imports Triton.

Triton compiles annotations, so the kernels have them on their constants alone.
"""

from importlib.util import find_spec

import torch
from torch import nn

from speechconf.errors import UsageError


def use_kernels(model: nn.Module) -> None:
    """Switch a model's modules to the kernels, in place. Its parameters and its state dict stay as they are.

    A module still runs its plain method on a CPU, and wherever its kernel does not apply.
    """
    if find_spec("triton") is None:
        raise UsageError("The GPU kernels need Triton, which is not installed. Install it, or leave the kernels off.")
    for device in {parameter.device for parameter in model.parameters() if parameter.is_cuda}:
        if torch.cuda.get_device_capability(device) < (8, 0):
            name = torch.cuda.get_device_name(device)
            raise UsageError(f"The GPU kernels need compute capability 8.0, which {name} lacks. Leave them off.")
    from speechconf.nn.kernels.modules import FUSED

    for module in model.modules():
        if type(module) in FUSED:
            module.__class__ = FUSED[type(module)]
