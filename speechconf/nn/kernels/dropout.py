# mypy: disable-error-code=no-untyped-def
"""Dropout whose mask is never stored: the backward pass draws it again from the same seed."""

import torch
import triton
import triton.language as tl
from torch import Tensor


def draw_seed(like: Tensor) -> Tensor:
    """On the device and from torch's generator, so a CUDA graph draws afresh and a checkpoint draws the same."""
    return torch.randint(2**62, (1,), device=like.device)


@triton.jit
def _mixed(bits):
    bits *= 0x21F0AAAD
    return (bits ^ (bits >> 15)) * 0x735A2D97


@triton.jit
def dropped(x, seed, rows, columns, RATE: tl.constexpr):
    """A tile after dropout, by a hash of the seed, the row and the column. Philox would cost more than a softmax."""
    if RATE > 0:
        key = tl.load(seed)
        keys = _mixed(rows.to(tl.uint32) + key.to(tl.uint32))
        keys = _mixed(keys ^ (keys >> 16) ^ (key >> 32).to(tl.uint32))
        bits = _mixed(keys[:, None] ^ (columns.to(tl.uint32) * 0x61C88647)[None, :])
        x = tl.where(bits >= tl.full((), RATE * 2**32, tl.float32).to(tl.uint32), x * (1 / (1 - RATE)), 0.0)
    return x
