"""Low-rank adapters (Hu et al., 2021) on the linear layers of a frozen encoder's blocks."""

from typing import Any

import torch
from torch import Tensor, nn

from speechconf.nn import SpeechModel
from speechconf.nn.folding import PositionTable, fold
from speechconf.training.optimization.int8 import Int8Linear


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

    From then on it is saved as the tensors that it learns, which are merged into its base on loading.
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
