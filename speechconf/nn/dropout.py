"""Dropout that is cheap on a CPU, where torch's own takes a quarter of a small model's training step."""

import torch
from torch import Tensor, nn

_LEVELS = 256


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
        return x * keep.to(x.dtype).mul_(_LEVELS / (_LEVELS - dropped))
