"""Convolutional subsampling in time and frequency."""

from collections.abc import Iterable

from torch import Tensor, nn

from speechconf.config import Subsampling
from speechconf.nn.masks import length_mask, zero_padding


class Subsampler(nn.Module):
    """Stages that each halve time and frequency, then a projection to `width`.

    `conv4` is the Conformer paper's two full convolutions. `depthwise8` is FastConformer's one full
    convolution and two depthwise-separable ones.
    """

    def __init__(self, kind: Subsampling, mel_bins: int, channels: int, width: int) -> None:
        super().__init__()

        def strided(inputs: int, groups: int = 1) -> nn.Conv2d:
            return nn.Conv2d(inputs, channels, kernel_size=3, stride=2, padding=1, groups=groups)

        stages = [[strided(1)]]
        if kind == "conv4":
            stages += [[strided(channels)]]
        else:
            stages += [[strided(channels, groups=channels), nn.Conv2d(channels, channels, 1)] for _ in range(2)]
        self.stages = nn.ModuleList(nn.Sequential(*stage, nn.ReLU(inplace=True)) for stage in stages)
        self.projection = nn.Linear(channels * -(-mel_bins // 2 ** len(stages)), width)

    def forward(self, features: Tensor, lengths: Tensor | None = None) -> tuple[Tensor, Tensor | None]:
        """`(batch, time, mel_bins)` to `(batch, ceil(time / factor), width)` and its lengths."""
        x, lengths = self.convolve(features, lengths)
        return self.projection(x.transpose(1, 2).flatten(2)), lengths

    def convolve(self, features: Tensor, lengths: Tensor | None) -> tuple[Tensor, Tensor | None]:
        """All the stages, which give `(batch, channels, time, bins)`."""
        # Channels last in memory, which every stage then keeps. In torch's usual order they take twice as long.
        return run_stages(self.stages, features.unsqueeze(-1).permute(0, 3, 1, 2), lengths)


def run_stages(stages: Iterable[nn.Module], x: Tensor, lengths: Tensor | None) -> tuple[Tensor, Tensor | None]:
    for stage in stages:
        if lengths is not None:
            x = zero_padding(x.permute(0, 2, 3, 1), length_mask(lengths, x.shape[2])).permute(0, 3, 1, 2)
            lengths = (lengths + 1) // 2
        x = stage(x)
    return x, lengths
