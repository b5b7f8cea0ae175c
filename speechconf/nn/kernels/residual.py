# mypy: disable-error-code=no-untyped-def
"""A residual connection and the LayerNorm after it in one pass, for inference."""

import torch
import triton
import triton.language as tl
from torch import Tensor, nn

from speechconf.nn.kernels.tiles import dense, load_row, load_tile, store_tile

_TILE = 2048


@triton.jit(do_not_specialize=["count"])
def _add_norm(
    x, branch, mask, weight, bias, total, normed, count,
    STEP: tl.constexpr, EPSILON: tl.constexpr, WIDTH: tl.constexpr, ROWS: tl.constexpr, LANES: tl.constexpr,
):  # fmt: skip
    rows, lanes = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS), tl.arange(0, LANES)
    real = rows < count
    if mask is not None:
        real &= tl.load(mask + rows, real, 0) != 0
    y = load_tile(x, rows, real, lanes, WIDTH, WIDTH).to(tl.float32)
    if branch is not None:
        y += STEP * load_tile(branch, rows, real, lanes, WIDTH, WIDTH).to(tl.float32)
    if total is not None:
        store_tile(total, rows, rows < count, lanes, WIDTH, WIDTH, y)
    y = tl.where(lanes[None, :] < WIDTH, y - tl.sum(y, 1)[:, None] / WIDTH, 0.0)
    y *= tl.rsqrt(tl.sum(y * y, 1)[:, None] / WIDTH + EPSILON)
    if weight is not None:
        y = y * load_row(weight, lanes, WIDTH) + load_row(bias, lanes, WIDTH)
    store_tile(normed, rows, rows < count, lanes, WIDTH, WIDTH, y)


def add_norm(
    x: Tensor, branch: Tensor | None, step: float, norm: nn.LayerNorm, mask: Tensor | None = None, keep: bool = True
) -> tuple[Tensor, Tensor]:
    """`x + step * branch`, which is zero outside `mask`, and its norm. Without `keep`, the first is `x` itself."""
    width, normed = x.shape[-1], x.new_empty(x.shape)
    count, total, lanes = x.numel() // width, x.new_empty(x.shape) if keep else None, triton.next_power_of_2(width)
    rows, tensors = (
        max(1, _TILE // lanes),
        (dense(x), dense(branch), dense(mask), norm.weight, norm.bias, total, normed),
    )
    with torch.cuda.device_of(x):
        _add_norm[(triton.cdiv(count, rows),)](*tensors, count, step, norm.eps, width, rows, lanes)
    return x if total is None else total, normed
