"""Compiles an encoder by block, which takes seconds where the whole would take minutes."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from speechconf.nn.conformer import ConformerEncoder


def compile_blocks(encoder: ConformerEncoder) -> None:
    """In place. All blocks and shapes share one program, though a size of 1 has its own."""
    for block in encoder.blocks:
        block.forward = partial(_with_any_size, torch.compile(block.forward))


def _with_any_size(block: Callable[[Tensor, Tensor], Tensor], x: Tensor, mask: Tensor) -> Tensor:
    for tensor in x, mask:
        torch._dynamo.maybe_mark_dynamic(tensor, [0, 1])
    return block(x, mask)
