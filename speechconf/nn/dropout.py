"""Dropout that is cheap on a CPU, where torch's own takes a quarter of a small model's training step."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

_LEVELS = 256
_INTEGERS = {2: torch.int16, 4: torch.int32, 8: torch.int64}


class Dropout(nn.Dropout):
    """On a CPU one random byte decides each element, so the rate is `p` to the nearest 1/256."""

    def forward(self, x: Tensor) -> Tensor:
        if not (x.is_cpu and (drawn := self.draw_bytes(x.shape))):
            return super().forward(x)
        keep, scale = drawn
        # Widening bytes to integers is vectorised, unlike to floats. So the factor is applied as its bits.
        bits = torch.tensor(scale, dtype=x.dtype).view(_INTEGERS[x.itemsize])
        return x * keep.to(bits.dtype).mul_(bits).view(x.dtype)

    def draw_bytes(self, shape: Sequence[int]) -> tuple[Tensor, float] | None:
        """1 for each element that is kept, else 0, and the factor. None if bytes would drop all or none."""
        dropped = round(self.p * _LEVELS)
        if not (self.training and 0 < dropped < _LEVELS):
            return None
        count = math.prod(shape)
        draws = torch.empty(-(-count // 8), dtype=torch.int64).random_(-(2**63), None).view(torch.uint8)[:count]
        # Clamping bytes is vectorised, and comparing them is not.
        return draws.clamp_(dropped - 1, dropped).sub_(dropped - 1).view(shape), _LEVELS / (_LEVELS - dropped)
