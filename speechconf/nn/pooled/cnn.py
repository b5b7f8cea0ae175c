"""Convolutions over time, and the blocks that pool them: CNN, multi-resolution CNN, and several of those."""

from collections.abc import Iterable, Sequence
from typing import cast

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
        return self.from_zeroed(*_zeroed(x, lengths))

    def from_zeroed(self, x: Tensor, penalty: Tensor | None) -> Tensor:
        """The padding is zero in `x` and in the result. `penalty` is from `_zeroed`."""
        behind, ahead = self.margins
        both = min(behind, ahead)  # The convolution adds this much itself, without a copy.
        if behind != ahead:
            x = nn.functional.pad(x, (0, 0, behind - both, ahead - both))
        # In two dimensions, because only those kernels have a fast channels-last path.
        image, weight = x.unsqueeze(1).permute(0, 3, 1, 2), self.conv.weight.unsqueeze(2)
        y = nn.functional.conv2d(image, weight, self.conv.bias, padding=(0, both))
        return (y if penalty is None else y.add_(penalty)).relu_().permute(0, 2, 3, 1).squeeze(1)


def _zeroed(x: Tensor, lengths: Tensor | None) -> tuple[Tensor, Tensor | None]:
    """`x` with zeros as its padding, and a `(batch, 1, 1, time)` penalty that makes a ReLU zero the padding again.

    Adding that is far cheaper than a selection after each layer, and costs nothing in the backward pass.
    """
    if (mask := length_mask(lengths, x.shape[1])) is None:
        return x, None
    return zero_padding(x, mask), torch.where(mask[:, None, None], 0, -torch.inf).to(x.dtype)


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
        return self.from_zeroed(*_zeroed(x, lengths), lengths)

    def from_zeroed(self, x: Tensor, penalty: Tensor | None, lengths: Tensor | None) -> Tensor:
        for convolution in cast(Iterable[SequenceConvolution], self.convolutions):
            x = convolution.from_zeroed(x, penalty)
        return self.pooling.from_rectified(x, lengths)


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
        return self.from_zeroed(*_zeroed(x, lengths), lengths)

    def from_zeroed(self, x: Tensor, penalty: Tensor | None, lengths: Tensor | None) -> Tensor:
        vectors = [
            one(x, lengths, tame_padding=True) if isinstance(one, Pooling) else one.from_zeroed(x, penalty, lengths)
            for one in cast("Iterable[CnnBlock | Pooling | MrCnn]", self.branches)
        ]
        return torch.cat(vectors, dim=-1)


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
