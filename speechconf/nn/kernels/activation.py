# mypy: disable-error-code=no-untyped-def
"""The feed-forward module's SiLU: inside its matrix product in inference, and joined to its dropout in training.

Training must write the product out for the backward pass anyway. There the library's product, which is the faster
one and may be an adapter's or an FP8 layer's, loses only one read.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor, nn

from speechconf.nn.kernels.dropout import dropped
from speechconf.nn.kernels.tiles import dense, load_row, load_tile, store_tile

# Fewer tiles than this leave much of a large card idle, and the library has products for such shapes.
MIN_TILES = 128
_TILE, _DEPTH = 128, 64
_ROWS, _LANES = 8, 256


@triton.jit(do_not_specialize=["count"])
def _linear_silu(
    x, weight, bias, output, count, INPUTS: tl.constexpr, OUTPUTS: tl.constexpr, TILE: tl.constexpr, DEPTH: tl.constexpr
):
    # Neighbouring programs share their rows of `x`, and the whole weight fits in the card's cache.
    across = (OUTPUTS + TILE - 1) // TILE
    rows = (tl.program_id(0) // across).to(tl.int64) * TILE + tl.arange(0, TILE)
    columns = tl.program_id(0) % across * TILE + tl.arange(0, TILE)
    y = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, INPUTS, DEPTH):
        inner = start + tl.arange(0, DEPTH)
        left = load_tile(x, rows, rows < count, inner, INPUTS, INPUTS)
        y = tl.dot(left, tl.trans(load_tile(weight, columns, columns < OUTPUTS, inner, INPUTS, INPUTS)), y)
    if bias is not None:
        y += load_row(bias, columns, OUTPUTS)
    store_tile(output, rows, rows < count, columns, OUTPUTS, OUTPUTS, y * tl.sigmoid(y))


@torch.library.custom_op("speechconf::linear_silu", mutates_args=())
def linear_silu(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """`FeedForward.activate` in 16 bits, with no dropout and no gradient."""
    count, (outputs, inputs) = x.shape[:-1].numel(), weight.shape
    tiles = triton.cdiv(count, _TILE) * triton.cdiv(outputs, _TILE)
    if tiles < MIN_TILES:
        return nn.functional.silu(nn.functional.linear(x, weight, bias if bias is None else bias.to(x.dtype)))
    output = _product_shape(x, weight, bias)
    tensors = map(dense, (x, weight, bias, output))
    with torch.cuda.device_of(x):
        _linear_silu[(tiles,)](*tensors, count, inputs, outputs, _TILE, _DEPTH, num_warps=8, num_stages=3)
    return output


@linear_silu.register_fake
def _product_shape(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return x.new_empty(*x.shape[:-1], weight.shape[0])


@triton.jit(do_not_specialize=["count"])
def _silu_dropout(
    x, seed, d_output, output, count, RATE: tl.constexpr, WIDTH: tl.constexpr, ROWS: tl.constexpr, LANES: tl.constexpr
):
    rows = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    lanes = tl.program_id(1) * LANES + tl.arange(0, LANES)
    tile = load_tile(x, rows, rows < count, lanes, WIDTH, WIDTH).to(tl.float32)
    gate = tl.sigmoid(tile)
    if d_output is None:
        y = tile * gate
    else:
        y = load_tile(d_output, rows, rows < count, lanes, WIDTH, WIDTH) * gate * (1 + tile * (1 - gate))
    store_tile(output, rows, rows < count, lanes, WIDTH, WIDTH, dropped(y, seed, rows, lanes, RATE))


@torch.library.custom_op("speechconf::silu_dropout", mutates_args=())
def silu_dropout(x: Tensor, seed: Tensor, rate: float, d_output: Tensor | None) -> Tensor:
    """The dropout of the SiLU of `x`. Given the gradient of that, the gradient of `x`."""
    output, count, width = _same_shape(x), x.shape[:-1].numel(), x.shape[-1]
    grid = triton.cdiv(count, _ROWS), triton.cdiv(width, _LANES)
    with torch.cuda.device_of(x):
        _silu_dropout[grid](dense(x), seed, dense(d_output), output, count, rate, width, _ROWS, _LANES)
    return output


@silu_dropout.register_fake
def _same_shape(x: Tensor, *_: object) -> Tensor:
    return x.new_empty(x.shape)


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    x, seed, ctx.rate, _ = inputs
    ctx.save_for_backward(x, seed)


def _backward(ctx: Any, d_output: Tensor) -> tuple[Tensor | None, ...]:
    return silu_dropout(*ctx.saved_tensors, ctx.rate, d_output), None, None, None


silu_dropout.register_autograd(_backward, setup_context=_save)
