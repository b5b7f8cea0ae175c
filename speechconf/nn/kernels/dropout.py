"""Dropout whose mask is never stored: the backward pass draws it again from the same seed."""

import torch
import triton
import triton.language as tl
from torch import Tensor


def draw_seed(like: Tensor) -> Tensor:
    """On the device and from torch's generator, so a CUDA graph draws afresh and a checkpoint draws the same."""
    return torch.randint(2**62, (1,), device=like.device)


@triton.jit
def dropped(x, seed, rows, columns, RATE: tl.constexpr):
    """A tile after dropout. Philox for each element would cost more than attention's softmax, so it keys each row,
    and two rounds of multiplying and shifting mix the column in."""
    if RATE > 0:
        keys = tl.randint(tl.load(seed), rows.to(tl.uint32)).to(tl.uint32)
        bits = keys[:, None] ^ (columns.to(tl.uint32) * 0x61C88647)[None, :]
        bits = (bits ^ (bits >> 16)) * 0x21F0AAAD
        bits = (bits ^ (bits >> 15)) * 0x735A2D97
        x = tl.where((bits >> 8).to(tl.int32) >= tl.full((), RATE * 2**24, tl.float32).to(tl.int32), x, 0.0)
        if RATE < 1:
            x *= 1 / (1 - RATE)
    return x
