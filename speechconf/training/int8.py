"""A frozen linear layer in 8-bit integers, forward and backward, which an x86 CPU computes twice as fast as bfloat16.

Each row of an input or a gradient has a scale of its own, as in SwitchBack (Wortsman et al., 2023).
"""

from functools import cache
from typing import Any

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
        scales = x.abs().amax(1, keepdim=True).clamp_(min=_TINY) / 126  # Not 127, which rounding could overshoot.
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


class Int8Product:
    def __init__(self, linear: nn.Linear) -> None:
        self.matrix, self.transposed = (_Matrix(weight, _largest_code()) for weight in (linear.weight, linear.weight.T))
        self.bias = None if linear.bias is None else linear.bias.clone()

    def __call__(self, rows: Tensor) -> Tensor:
        return _Product.apply(rows, self)

    def __deepcopy__(self, _: object) -> "Int8Product":
        return self


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, rows: Tensor, product: Int8Product) -> Tensor:
        context.product = product
        return product.matrix.times(rows, product.bias)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        return context.product.transposed.times(gradients[0].contiguous()), None
