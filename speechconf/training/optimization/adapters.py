"""Low-rank adapters (Hu et al., 2021) on the linear layers of a frozen encoder's blocks.

On an x86 CPU the frozen layers run in int8, forward and backward, which is twice as fast as bfloat16. Each row of an
input or a gradient has its own scale, as in SwitchBack (Wortsman et al., 2023).
"""

from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

from speechconf.nn import SpeechModel
from speechconf.nn.folding import PositionTable, fold

_TINY = 1e-30


def has_fast_int8(device: torch.device) -> bool:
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


class AdaptedLinear(nn.Module):
    """A frozen layer plus `up @ down`, which starts at zero. `speechconf.store.adapter` knows those two names."""

    def __init__(self, linear: nn.Linear, rank: int, dtype: torch.dtype) -> None:
        super().__init__()
        self.down = nn.Parameter(torch.randn(rank, linear.in_features) * linear.in_features**-0.5)
        self.up = nn.Parameter(torch.zeros(linear.out_features, rank))
        self.frozen = Int8Linear(linear) if dtype == torch.int8 else linear.to(dtype)

    def forward(self, x: Tensor) -> Tensor:
        rows = x.flatten(0, -2)
        dtype = torch.bfloat16 if torch.is_autocast_enabled(x.device.type) else x.dtype
        down, up = self.down.to(dtype), self.up.to(dtype)
        if isinstance(self.frozen, Int8Linear):
            y = _Int8Adapted.apply(rows.to(dtype), down, up, self.frozen)
        else:
            y = self.frozen(rows.to(self.frozen.weight.dtype)).to(dtype).addmm(rows @ down.T, up.T)
        return y.unflatten(0, x.shape[:-1])


class _Int8Adapted(torch.autograd.Function):
    """The adapter's part is added in place in both directions, where autograd would make two tensors and a sum."""

    @staticmethod
    def forward(context: Any, rows: Tensor, down: Tensor, up: Tensor, frozen: Int8Linear) -> Tensor:
        low = rows @ down.T
        context.save_for_backward(rows, down, up, low)
        context.frozen = frozen
        return frozen(rows).addmm_(low, up.T)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        rows, down, up, low = context.saved_tensors
        slopes = gradients[0].contiguous()
        low_slopes = slopes @ up
        row_slopes = context.frozen.backward(slopes).addmm_(low_slopes, down) if context.needs_input_grad[0] else None
        return row_slopes, low_slopes.T @ rows, slopes.T @ low, None


def adapt(model: SpeechModel, rank: int, dtype: torch.dtype, max_samples: int) -> None:
    """Freeze a float32 model in place, and give it adapters. Its large matrices are kept in `dtype`.

    From then on it is saved as the tensors that are trained, which are merged into its base on loading.
    """
    assert model.encoder is not None
    fold(model, max_samples)
    model.encoder.subsampler.to(memory_format=torch.channels_last)
    for module in list(model.encoder.blocks.modules()):
        for name, child in module.named_children():
            if isinstance(child, nn.Linear):
                setattr(module, name, AdaptedLinear(child, rank, dtype))
        if isinstance(module, PositionTable):  # As a buffer, it would be averaged and saved.
            module.keys = nn.Parameter(module.keys, requires_grad=False)
    # While any tensor is a view of the base's file, all of that counts as memory in use.
    for weight in model.parameters():
        weight.data = weight.data.clone()
