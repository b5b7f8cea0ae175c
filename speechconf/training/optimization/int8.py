"""A frozen linear layer in 8-bit integers, forward and backward, which an x86 CPU computes twice as fast as bfloat16.

Each row of an input or a gradient has a scale of its own, as in SwitchBack (Wortsman et al., 2023).
"""

from functools import cache

import torch
from torch import Tensor, nn

_TINY = 1e-30


def is_fast(device: torch.device) -> bool:
    return device.type == "cpu" and torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")


class _Matrix:
    """`(outputs, inputs)`, laid out for oneDNN, with one scale for each output."""

    def __init__(self, weight: Tensor, largest: int) -> None:
        self._scales = weight.abs().amax(1).clamp(min=_TINY) / largest
        codes = (weight / self._scales[:, None]).round_().to(torch.int8)
        self._codes = torch.ops.onednn.qlinear_prepack(codes.contiguous(), None)
        self._zeros = torch.zeros(len(weight), dtype=torch.int64)

    def times(self, x: Tensor, bias: Tensor | None = None) -> Tensor:
        # Magnitudes have the same order as integers, whose maximum is found four times as fast.
        bits = x.abs().view(torch.int16 if x.itemsize == 2 else torch.int32)
        scales = bits.amax(1, keepdim=True).view(x.dtype).clamp_(min=_TINY) / 126  # Rounding could overshoot 127.
        # Unsigned: for signed inputs oneDNN may pick a kernel that is a thousand times slower.
        codes = (x / scales).round_().to(torch.int8).view(torch.uint8).bitwise_xor_(128)
        y = torch.ops.onednn.qlinear_pointwise(
            codes, 1.0, 128, self._codes, self._scales, self._zeros, None, 1.0, 0, x.dtype, "none", [], ""
        )
        return y.mul_(scales) if bias is None else torch.addcmul(bias.to(y.dtype), y, scales, out=y)


@cache
def _largest_code() -> int:
    """Without VNNI, x86 clips the sum of two products at 16 bits, which weights of 7 bits never reach."""
    ones = torch.ones(64, 64)
    return 127 if torch.allclose(_Matrix(ones, 127).times(ones), 64 * ones) else 63


class Int8Linear:
    """Not a module: it holds nothing to save, move or average, and copies of a model share it."""

    def __init__(self, linear: nn.Linear) -> None:
        self._matrix, self._transposed = (_Matrix(w, _largest_code()) for w in (linear.weight, linear.weight.T))
        self._bias = None if linear.bias is None else linear.bias.clone()

    def __call__(self, rows: Tensor) -> Tensor:
        return self._matrix.times(rows, self._bias)

    def backward(self, gradients: Tensor) -> Tensor:
        return self._transposed.times(gradients)

    def __deepcopy__(self, _: object) -> "Int8Linear":
        return self
