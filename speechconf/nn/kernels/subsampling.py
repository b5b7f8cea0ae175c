# mypy: disable-error-code=no-untyped-def
"""The subsampler's first convolution with its ReLU and both masks, and the depthwise convolution if one follows.

The first activation is the largest tensor in the model, and nine products make each of its elements. So it is made
again wherever it is needed, as a tile of 3 x 3 patches times the weights, whose tenth row is the bias.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from speechconf.nn.kernels.tiles import dense, load_row, load_tile, product, store_tile

_ROWS, _LANES = 64, 64
# The tiles whose gradients one program adds up.
_TILES = 16


@triton.jit
def _patches(features, lengths, places, count, frames, tap, BINS: tl.constexpr, STRIDE: tl.constexpr):
    """For each output place, the patch under one of the depthwise taps, or under itself where `STRIDE` is 2.

    A patch is all zeros where the activation is padding, and so then is the activation.
    """
    out_frames, out_bins = tl.cdiv(frames, STRIDE), (BINS + STRIDE - 1) // STRIDE
    utterances, times, bins = places // out_bins // out_frames, places // out_bins % out_frames, places % out_bins
    if STRIDE == 4:
        times, bins = 2 * times + tap // 3 - 1, 2 * bins + tap % 3 - 1
    ends = tl.where(places < count, frames, 0)
    if lengths is not None:
        ends = tl.minimum(ends, tl.load(lengths + utterances, places < count, 0).to(tl.int32))
    active = ((times >= 0) & (2 * times < ends) & (bins >= 0) & (2 * bins < BINS))[:, None]
    cells = tl.arange(0, 16)[None, :]
    rows, columns = 2 * times[:, None] + cells // 3 - 1, 2 * bins[:, None] + cells % 3 - 1
    real = active & (cells < 9) & (rows >= 0) & (rows < ends[:, None]) & (columns >= 0) & (columns < BINS)
    starts = features + utterances.to(tl.int64) * frames * BINS
    patches = tl.load(starts[:, None] + (rows * BINS + columns), real, 0.0)
    return tl.where(active & (cells == 9), 1.0, patches).to(patches.dtype)


@triton.jit(do_not_specialize=["count", "frames"])
def _forward(
    features, lengths, first, depthwise, output, count, frames,
    BINS: tl.constexpr, WIDTH: tl.constexpr, ROWS: tl.constexpr, LANES: tl.constexpr,
):  # fmt: skip
    places, lanes = tl.program_id(0) * ROWS + tl.arange(0, ROWS), tl.program_id(1) * LANES + tl.arange(0, LANES)
    cells = tl.arange(0, 16)
    weights = load_tile(first, cells, cells < 10, lanes, WIDTH, WIDTH).to(features.dtype.element_ty)
    if depthwise is None:
        y = _relu(product(_patches(features, lengths, places, count, frames, 0, BINS, 2), weights))
    else:
        y = tl.zeros((ROWS, LANES), tl.float32) + load_row(depthwise + 9 * WIDTH, lanes, WIDTH)
        for tap in range(9):
            hidden = _relu(product(_patches(features, lengths, places, count, frames, tap, BINS, 4), weights))
            y += hidden * load_row(depthwise + tap * WIDTH, lanes, WIDTH)
    store_tile(output, places.to(tl.int64), places < count, lanes, WIDTH, WIDTH, y)


@triton.jit
def _relu(x):
    """Unlike `tl.maximum`, it passes a NaN on, as torch does."""
    return tl.where(x < 0, 0.0, x)


@triton.jit(do_not_specialize=["count", "frames"])
def _backward_kernel(
    features, lengths, first, depthwise, d_output, shares, count, frames,
    BINS: tl.constexpr, WIDTH: tl.constexpr, ROWS: tl.constexpr, LANES: tl.constexpr, TILES: tl.constexpr,
):  # fmt: skip
    lanes, cells = tl.program_id(1) * LANES + tl.arange(0, LANES), tl.arange(0, 16)
    weights = load_tile(first, cells, cells < 10, lanes, WIDTH, WIDTH).to(features.dtype.element_ty)
    d_first, d_depthwise = tl.zeros((16, LANES), tl.float32), tl.zeros((16, LANES), tl.float32)
    begin = tl.program_id(0) * TILES * ROWS
    for start in range(begin, tl.minimum(begin + TILES * ROWS, count), ROWS):
        places = start + tl.arange(0, ROWS)
        dy = load_tile(d_output, places.to(tl.int64), places < count, lanes, WIDTH, WIDTH).to(tl.float32)
        if depthwise is None:
            patches = _patches(features, lengths, places, count, frames, 0, BINS, 2)
            d_first += product(tl.trans(patches), tl.where(product(patches, weights) > 0, dy, 0.0).to(weights.dtype))
        else:
            d_depthwise += tl.where(cells[:, None] == 9, tl.sum(dy, 0)[None, :], 0.0)
            for tap in range(9):
                patches = _patches(features, lengths, places, count, frames, tap, BINS, 4)
                hidden = _relu(product(patches, weights))
                d_depthwise += tl.where(cells[:, None] == tap, tl.sum(dy * hidden, 0)[None, :], 0.0)
                d_hidden = tl.where(hidden > 0, dy * load_row(depthwise + tap * WIDTH, lanes, WIDTH), 0.0)
                d_first += product(tl.trans(patches), d_hidden.to(weights.dtype))
    shares += tl.program_id(0) * 20 * WIDTH
    store_tile(shares, cells, cells < 10, lanes, WIDTH, WIDTH, d_first)
    store_tile(shares + 10 * WIDTH, cells, cells < 10, lanes, WIDTH, WIDTH, d_depthwise)


@torch.library.custom_op("speechconf::first_layers", mutates_args=())
def first_layers(features: Tensor, lengths: Tensor | None, first: Tensor, depthwise: Tensor | None) -> Tensor:
    """`(batch, time, bins)` to `(batch, time, bins, channels)`, with time and bins halved by each layer.

    A layer is `(10, channels)`: nine taps and the bias. The features get no gradient.
    """
    output = _output(features, lengths, first, depthwise)
    count, width = output.shape[:3].numel(), first.shape[1]
    tensors = map(dense, (features, lengths, first, depthwise, output))
    grid = triton.cdiv(count, _ROWS), triton.cdiv(width, _LANES)
    with torch.cuda.device_of(features):
        _forward[grid](*tensors, count, *features.shape[1:], width, _ROWS, _LANES)
    return output


@first_layers.register_fake
def _output(features: Tensor, lengths: Tensor | None, first: Tensor, depthwise: Tensor | None) -> Tensor:
    batch, frames, bins = features.shape
    stride = 2 if depthwise is None else 4
    return features.new_empty(batch, (frames + stride - 1) // stride, (bins + stride - 1) // stride, first.shape[1])


@torch.library.custom_op("speechconf::first_layers_backward", mutates_args=())
def _gradients(
    features: Tensor, lengths: Tensor | None, first: Tensor, depthwise: Tensor | None, d_output: Tensor
) -> Tensor:
    count, width = d_output.shape[:3].numel(), first.shape[1]
    grid = triton.cdiv(count, _TILES * _ROWS), triton.cdiv(width, _LANES)
    shares = first.new_empty(grid[0], 2, *first.shape, dtype=torch.float32)
    tensors = map(dense, (features, lengths, first, depthwise, d_output, shares))
    with torch.cuda.device_of(features):
        _backward_kernel[grid](*tensors, count, *features.shape[1:], width, _ROWS, _LANES, _TILES)
    return shares.sum(0)


@_gradients.register_fake
def _gradient_shape(features: Tensor, lengths: Tensor | None, first: Tensor, *_: object) -> Tensor:
    return first.new_empty(2, *first.shape, dtype=torch.float32)


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs)


def _backward(ctx: Any, d_output: Tensor) -> tuple[Tensor | None, ...]:
    d_first, d_depthwise = _gradients(*ctx.saved_tensors, d_output)
    return None, None, d_first, d_depthwise if ctx.needs_input_grad[3] else None


first_layers.register_autograd(_backward, setup_context=_save)
