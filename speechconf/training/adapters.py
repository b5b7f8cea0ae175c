"""Low-rank adapters (Hu et al., 2021) on the linear layers of a frozen encoder's blocks."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn

from speechconf.nn import SpeechModel
from speechconf.nn.folding import PositionTable, fold
from speechconf.training.int8 import Int8Product


class AdaptedLinear(nn.Module):
    """A frozen layer plus `up @ down`, which starts at zero. `speechconf.store.adapter` knows those two names."""

    def __init__(self, linear: nn.Linear, rank: int, dtype: torch.dtype) -> None:
        super().__init__()
        self.down = nn.Parameter(torch.randn(rank, linear.in_features) * linear.in_features**-0.5)
        self.up = nn.Parameter(torch.zeros(linear.out_features, rank))
        self.frozen: Callable[[Tensor], Tensor] = Int8Product(linear) if dtype == torch.int8 else linear.to(dtype)
        self._dtype = dtype

    def forward(self, x: Tensor) -> Tensor:
        rows = x.flatten(0, -2)
        low = rows @ self.down.T
        y = self.frozen(rows.to(low.dtype if self._dtype == torch.int8 else self._dtype)).to(low.dtype)
        return y.addmm_(low, self.up.T.to(low.dtype)).unflatten(0, x.shape[:-1])


def adapt(model: SpeechModel, rank: int, dtype: torch.dtype, max_samples: int) -> None:
    """Freeze a float32 model in place, and give it adapters. Its large matrices are kept in `dtype`.

    From then on it is saved as the tensors that it learns, which are merged into its base on loading.
    """
    assert model.encoder is not None
    fold(model, max_samples)
    model.encoder.subsampler.to(memory_format=torch.channels_last)
    frozen = partial(nn.Parameter, requires_grad=False)
    for module in list(model.encoder.blocks.modules()):
        for name, child in module.named_children():
            if isinstance(child, nn.Linear):
                setattr(module, name, AdaptedLinear(child, rank, dtype))
        if isinstance(module, PositionTable):  # As a buffer, it would be averaged and saved.
            module.keys = frozen(module.keys)
    # While any tensor is a view of the base's file, all of that counts as memory in use.
    for weight in model.parameters():
        weight.data = weight.data.clone()
