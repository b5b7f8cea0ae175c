"""Low-rank adapters (Hu et al., 2021) on the linear layers of a frozen encoder's blocks.

On an x86 CPU the frozen layers run in int8, forward and backward, which is twice as fast as bfloat16. Each row of an
input or a gradient has its own scale, as in SwitchBack (Wortsman et al., 2023).
"""

from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

from speechconf.nn import SpeechModel
from speechconf.nn.folding import PositionTable, fold_module
from speechconf.store import StoredModel
from speechconf.store.tensors import load_tensors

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
        codes = torch.div(x, scales, out=bits.view(x.dtype)).round_().to(torch.int8).view(torch.uint8).bitwise_xor_(128)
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
            y = _Int8Adapted.apply(rows.to(dtype), down, up.T.contiguous(), self.frozen)
        else:
            y = self.frozen(rows.to(self.frozen.weight.dtype)).to(dtype).addmm(rows @ down.T, up.T)
        return y.unflatten(0, x.shape[:-1])


class _Int8Adapted(torch.autograd.Function):
    """The adapter's part is added in place in both directions, where autograd would make two tensors and a sum.

    Every thin matrix has the rank as its rows, `up` too. With it as the columns, a product takes up to twice as long.
    """

    @staticmethod
    def forward(context: Any, rows: Tensor, down: Tensor, up: Tensor, frozen: Int8Linear) -> Tensor:
        low = down @ rows.T
        context.save_for_backward(rows, down, up, low)
        context.frozen = frozen
        return frozen(rows).addmm_(low.T, up)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        rows, down, up, low = context.saved_tensors
        slopes = gradients[0].contiguous()
        low_slopes, up_slopes = up @ slopes.T, low @ slopes
        row_slopes = context.frozen.backward(slopes).addmm_(low_slopes.T, down) if context.needs_input_grad[0] else None
        return row_slopes, low_slopes @ rows, up_slopes, None


@torch.no_grad()
def load_adapted(base: StoredModel, rank: int, dtype: torch.dtype, max_samples: int) -> SpeechModel:
    """`base`, frozen and with adapters. Its large matrices are kept in `dtype`.

    It is saved as the tensors that are trained, which are merged into its base on loading.
    """
    with torch.device("meta"):
        model = SpeechModel(base.config).eval().requires_grad_(False)
    assert model.encoder is not None and base.config.encoder is not None
    shapes = {name: tuple(tensor.shape) for name, tensor in model.state_dict().items()}
    rest = {name: shape for name, shape in shapes.items() if not name.startswith("encoder.blocks.")}
    tensors = {name: tensor.clone() for name, tensor in load_tensors(base, "torch", shapes, rest).items()}
    model.load_state_dict(tensors, strict=False, assign=True)
    model.encoder.subsampler.to(memory_format=torch.channels_last)
    # A block at a time, so that memory never holds the base in float32.
    for index, block in enumerate(model.encoder.blocks):
        names = {f"encoder.blocks.{index}.{name}": name for name in block.state_dict()}
        tensors = load_tensors(base, "torch", shapes, names)
        block.load_state_dict({names[name]: tensor for name, tensor in tensors.items()}, assign=True)
        fold_module(block, -(-max_samples // base.config.encoder.frame_samples))
        _adapt(block, rank, dtype)
    return model


def _adapt(block: nn.Module, rank: int, dtype: torch.dtype) -> None:
    for module in list(block.modules()):
        for name, child in module.named_children():
            if isinstance(child, nn.Linear):
                setattr(module, name, AdaptedLinear(child, rank, dtype))
        if isinstance(module, PositionTable):  # As a buffer, it would be averaged and saved.
            module.keys = nn.Parameter(module.keys, requires_grad=False)
    # While any tensor is a view of the base's file, all that was read of it counts as memory in use.
    for weight in block.parameters():
        weight.data = weight.data.clone()
