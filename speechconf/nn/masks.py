"""The one mask: `(batch, time)`, true for real frames, or `None` when nothing is padded."""

import torch
from torch import Tensor


def length_mask(lengths: Tensor | None, frames: int) -> Tensor | None:
    if lengths is None:
        return None
    return torch.arange(frames, device=lengths.device) < lengths[:, None]


def zero_padding(x: Tensor, mask: Tensor | None) -> Tensor:
    """Zero the padded frames of `(batch, time, ...)`, whatever they hold."""
    if mask is None:
        return x
    return torch.where(mask.reshape(*mask.shape, *[1] * (x.ndim - 2)), x, 0)
