"""Convolutions over time, and the blocks that pool them: CNN, multi-resolution CNN, and several of those."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn

from speechconf.nn.masks import length_mask, zero_padding
from speechconf.nn.pooled.pooling import Pooling, PoolingChoice, make_pooling


class SequenceConvolution(nn.Module):
    """A convolution over time, with bias and ReLU, that keeps the number of frames.

    An even kernel sees one frame more ahead than behind, as with torch's `padding="same"`. A `causal` one sees
    only its own frame and earlier ones.
    """

    def __init__(self, channels: int, width: int, kernel_size: int = 3, *, causal: bool = False) -> None:
        super().__init__()
        if kernel_size < 1:
            raise ValueError(f"kernel_size is at least 1, not {kernel_size}.")
        self.output_size = width
        behind = kernel_size - 1 if causal else (kernel_size - 1) // 2
        self.margins = (behind, kernel_size - 1 - behind)
        self.conv = nn.Conv1d(channels, width, kernel_size)
        # torch's default would shrink the signal at each layer of a stack, which has no norm to restore it.
        nn.init.kaiming_uniform_(self.conv.weight, nonlinearity="relu")

    def forward(self, x: Tensor, lengths: Tensor | None = None) -> Tensor:
        """`(batch, time, channels)` to `(batch, time, width)`."""
        x = nn.functional.pad(zero_padding(x, length_mask(lengths, x.shape[1])), (0, 0, *self.margins))
        # In two dimensions, because only those kernels have a fast channels-last path.
        y = nn.functional.conv2d(x.unsqueeze(1).permute(0, 3, 1, 2), self.conv.weight.unsqueeze(2), self.conv.bias)
        return y.relu_().permute(0, 2, 3, 1).squeeze(1)


class CnnBlock(nn.Module):
    """`layers` stacked convolutions of `width` filters, then a pooling."""

    def __init__(
        self,
        channels: int,
        width: int,
        kernel_size: int = 3,
        *,
        layers: int = 1,
        causal: bool = False,
        pooling: PoolingChoice = "mean-max",
    ) -> None:
        super().__init__()
        if layers < 1:
            raise ValueError(f"layers is at least 1, not {layers}.")
        self.convolutions = nn.ModuleList(
            SequenceConvolution(width if layer else channels, width, kernel_size, causal=causal)
            for layer in range(layers)
        )
        self.pooling = make_pooling(pooling, width)
        self.output_size = self.pooling.output_size

    def forward(self, x: Tensor, lengths: Tensor | None = None) -> Tensor:
        """`(batch, time, channels)` to `(batch, output_size)`."""
        for convolution in self.convolutions:
            x = convolution(x, lengths)
        return self.pooling(x, lengths, tame_padding=True)


class _SideBySide(nn.Module):
    """Blocks that take the same input, and whose outputs are concatenated."""

    def __init__(self, branches: "Iterable[CnnBlock | Pooling | MrCnn]") -> None:
        super().__init__()
        branches = list(branches)
        if not branches:
            raise ValueError(f"{type(self).__name__} needs at least one kernel size and one head.")
        self.branches = nn.ModuleList(branches)
        self.output_size: int = sum(branch.output_size for branch in branches)

    def forward(self, x: Tensor, lengths: Tensor | None = None) -> Tensor:
        """`(batch, time, channels)` to `(batch, output_size)`."""
        return torch.cat([branch(x, lengths) for branch in self.branches], dim=-1)


class MrCnn(_SideBySide):
    """The multi-resolution CNN: a `CnnBlock` for each kernel size, concatenated. `highway` appends the pooled input."""

    def __init__(
        self,
        channels: int,
        width: int,
        kernel_sizes: Sequence[int] = (3, 4, 5),
        *,
        layers: int = 1,
        causal: bool = False,
        highway: bool = False,
        pooling: PoolingChoice = "mean-max",
    ) -> None:
        blocks = [
            CnnBlock(channels, width, size, layers=layers, causal=causal, pooling=pooling) for size in kernel_sizes
        ]
        super().__init__([*blocks, make_pooling(pooling, channels)] if highway else blocks)


class MultiHeadMrCnn(_SideBySide):
    """`heads` MR-CNNs that share no weights, concatenated."""

    def __init__(
        self,
        channels: int,
        width: int,
        kernel_sizes: Sequence[int] = (3, 4, 5),
        *,
        heads: int = 3,
        layers: int = 1,
        causal: bool = False,
        highway: bool = False,
        pooling: PoolingChoice = "mean-max",
    ) -> None:
        super().__init__(
            MrCnn(channels, width, kernel_sizes, layers=layers, causal=causal, highway=highway, pooling=pooling)
            for _ in range(heads)
        )
