"""Keeps the subsampler's first activation, 3 MB a second of audio in Parakeet, from ever existing whole."""

import torch
from torch import Tensor, nn

from speechconf.nn import Subsampler

# ONNX Runtime's fast convolutions work on blocks of this many channels.
_CHANNELS = 16


class _InSlices(nn.Module):
    """A convolution, a ReLU and a depthwise convolution, on a few channels at a time."""

    def __init__(self, full: nn.Conv2d, depthwise: nn.Conv2d) -> None:
        super().__init__()
        self.slices = nn.ModuleList(
            nn.Sequential(_slice(full, start), nn.ReLU(), _slice(depthwise, start))
            for start in range(0, full.out_channels, _CHANNELS)
        )

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([part(x) for part in self.slices], 1)


def _slice(conv: nn.Conv2d, start: int) -> nn.Conv2d:
    state = {name: tensor[start : start + _CHANNELS] for name, tensor in conv.state_dict().items()}
    count = len(state["weight"])
    groups = count if conv.groups > 1 else 1
    part = nn.Conv2d(groups, count, kernel_size=3, stride=2, padding=1, groups=groups)
    part.load_state_dict(state)
    return part.requires_grad_(False)


def slice_channels(subsampler: Subsampler) -> None:
    """Change it in place, for input without `lengths`. Only a depthwise second stage keeps its channels apart."""
    (full, _), (second, *rest), *later = (list(stage.children()) for stage in subsampler.stages)
    assert isinstance(full, nn.Conv2d) and isinstance(second, nn.Conv2d)
    if second.groups > 1:
        stages = [[_InSlices(full, second), *rest], *later]
        subsampler.stages = nn.ModuleList(nn.Sequential(*stage) for stage in stages)
