"""Dropout that is cheap on a CPU, where torch's own takes a quarter of a small model's training step."""

import torch
from torch import Tensor, nn

_LEVELS = 256
_INTEGERS = {2: torch.int16, 4: torch.int32, 8: torch.int64}


class Dropout(nn.Dropout):
    """On a CPU one random byte decides each element, so the rate is `p` to the nearest 1/256."""

    def forward(self, x: Tensor) -> Tensor:
        dropped = round(self.p * _LEVELS)
        if not (self.training and x.is_cpu and 0 < dropped < _LEVELS):
            return super().forward(x)
        words = torch.empty(-(-x.numel() // 8), dtype=torch.int64).random_(-(2**63), None)
        draws = words.view(torch.uint8)[: x.numel()].view(x.shape)
        # Clamping bytes is vectorised, and comparing them is not.
        keep = draws.clamp_(dropped - 1, dropped).sub_(dropped - 1)
        # Widening bytes to integers is vectorised too, unlike to floats. So the factor is applied as its bits.
        bits = torch.tensor(_LEVELS / (_LEVELS - dropped), dtype=x.dtype).view(_INTEGERS[x.itemsize])
        return x * keep.to(bits.dtype).mul_(bits).view(x.dtype)
