# mypy: disable-error-code=no-untyped-def
"""What the kernels share: reading, writing and multiplying tiles of row-major matrices."""

import triton
import triton.language as tl
from torch import Tensor


def dense(x: Tensor | None) -> Tensor | None:
    """The kernels take no strides, and a compiler may hand an operator any."""
    return None if x is None else x.contiguous()


@triton.jit
def load_tile(matrix, rows, real_rows, columns, WIDTH: tl.constexpr, STRIDE: tl.constexpr):
    """Zeros stand for the rows that are not real, and for columns from `WIDTH` on."""
    real = real_rows[:, None] & (columns < WIDTH)[None, :]
    return tl.load(matrix + rows[:, None] * STRIDE + columns[None, :], real, 0.0)


@triton.jit
def store_tile(matrix, rows, real_rows, columns, WIDTH: tl.constexpr, STRIDE: tl.constexpr, tile):
    real = real_rows[:, None] & (columns < WIDTH)[None, :]
    tl.store(matrix + rows[:, None] * STRIDE + columns[None, :], tile.to(matrix.dtype.element_ty), real)


@triton.jit
def load_row(row, columns, WIDTH: tl.constexpr):
    """In float32, shaped to broadcast over a tile."""
    return tl.load(row + columns, columns < WIDTH, 0.0).to(tl.float32)[None, :]


@triton.jit
def real_frames(mask, first, times, frames):
    """Which `times` are real in the utterance whose frames start at `first`."""
    real = (times >= 0) & (times < frames)
    if mask is not None:
        real &= tl.load(mask + first + times, real, 0) != 0
    return real


@triton.jit
def product(left, right):
    """In the precision of `right`. One TF32 product would round float32 to 10 bits, and three do not."""
    return tl.dot(left.to(right.dtype), right, input_precision="tf32x3")
