# mypy: disable-error-code=no-untyped-def
"""The GLU, the mask and the depthwise convolution in one pass over `(batch, time, channels)`.

Each row of a tile makes four neighbouring frames, from a window of four that slides along in registers. A frame
then costs (taps + 3) / 4 reads and sigmoids, where it would cost one for each tap.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from speechconf.nn.kernels.tiles import dense, load_row, load_tile, real_frames, store_tile

_ROWS, _LANES = 16, 64


@triton.jit
def _place(batch, frames, ROWS: tl.constexpr, LANES: tl.constexpr):
    """Each row's utterance (as its first frame in the batch), first time and count of frames; and the channels."""
    rows, per_utterance = tl.program_id(0) * ROWS + tl.arange(0, ROWS), tl.cdiv(frames, 4)
    utterances = rows // per_utterance
    lanes = tl.program_id(1) * LANES + tl.arange(0, LANES)
    return utterances.to(tl.int64) * frames, rows % per_utterance * 4, tl.where(utterances < batch, frames, 0), lanes


@triton.jit
def _halves(expanded, mask, first, times, ends, lanes, WIDTH: tl.constexpr):
    """The GLU's value, which is zero in the padding, and its gate."""
    real = real_frames(mask, first, times, ends)
    value = load_tile(expanded, first + times, real, lanes, WIDTH, 2 * WIDTH).to(tl.float32)
    return value, tl.sigmoid(load_tile(expanded + WIDTH, first + times, real, lanes, WIDTH, 2 * WIDTH).to(tl.float32))


@triton.jit
def _gated(expanded, mask, first, times, ends, lanes, WIDTH: tl.constexpr):
    value, gate = _halves(expanded, mask, first, times, ends, lanes, WIDTH)
    return value * gate


@triton.jit(do_not_specialize=["batch", "frames"])
def _forward(
    expanded, taps, bias, mask, output, batch, frames,
    TAPS: tl.constexpr, WIDTH: tl.constexpr, ROWS: tl.constexpr, LANES: tl.constexpr,
):  # fmt: skip
    first, times, ends, lanes = _place(batch, frames, ROWS, LANES)
    y0 = tl.zeros((ROWS, LANES), tl.float32)
    if bias is not None:
        y0 += load_row(bias, lanes, WIDTH)
    y1, y2, y3 = y0, y0, y0
    earliest = times - TAPS // 2
    x0 = _gated(expanded, mask, first, earliest, ends, lanes, WIDTH)
    x1 = _gated(expanded, mask, first, earliest + 1, ends, lanes, WIDTH)
    x2 = _gated(expanded, mask, first, earliest + 2, ends, lanes, WIDTH)
    for tap in range(TAPS):
        x3 = _gated(expanded, mask, first, earliest + 3 + tap, ends, lanes, WIDTH)
        weight = load_row(taps + tap * WIDTH, lanes, WIDTH)
        y0, y1, y2, y3 = y0 + x0 * weight, y1 + x1 * weight, y2 + x2 * weight, y3 + x3 * weight
        x0, x1, x2 = x1, x2, x3
    store_tile(output, first + times, times < ends, lanes, WIDTH, WIDTH, y0)
    store_tile(output, first + times + 1, times + 1 < ends, lanes, WIDTH, WIDTH, y1)
    store_tile(output, first + times + 2, times + 2 < ends, lanes, WIDTH, WIDTH, y2)
    store_tile(output, first + times + 3, times + 3 < ends, lanes, WIDTH, WIDTH, y3)


@triton.jit
def _incoming(d_output, first, times, ends, lanes, WIDTH: tl.constexpr):
    return load_tile(d_output, first + times, (times >= 0) & (times < ends), lanes, WIDTH, WIDTH).to(tl.float32)


@triton.jit
def _through_glu(d_gated, d_expanded, expanded, mask, first, times, ends, lanes, WIDTH: tl.constexpr):
    value, gate = _halves(expanded, mask, first, times, ends, lanes, WIDTH)
    d_value = tl.where(real_frames(mask, first, times, ends)[:, None], d_gated * gate, 0.0)
    store_tile(d_expanded, first + times, times < ends, lanes, WIDTH, 2 * WIDTH, d_value)
    store_tile(d_expanded + WIDTH, first + times, times < ends, lanes, WIDTH, 2 * WIDTH, d_value * value * (1 - gate))


@triton.jit(do_not_specialize=["batch", "frames"])
def _backward_kernel(
    expanded, taps, mask, d_output, d_expanded, d_taps, batch, frames,
    TAPS: tl.constexpr, WIDTH: tl.constexpr, ROWS: tl.constexpr, LANES: tl.constexpr,
):  # fmt: skip
    """Here the inputs stay, and the gradient of the output slides past them, against the order of the taps."""
    first, times, ends, lanes = _place(batch, frames, ROWS, LANES)
    if d_taps is not None:
        d_taps += tl.program_id(0).to(tl.int64) * TAPS * WIDTH
        x0 = _gated(expanded, mask, first, times, ends, lanes, WIDTH)
        x1 = _gated(expanded, mask, first, times + 1, ends, lanes, WIDTH)
        x2 = _gated(expanded, mask, first, times + 2, ends, lanes, WIDTH)
        x3 = _gated(expanded, mask, first, times + 3, ends, lanes, WIDTH)
    dx0 = tl.zeros((ROWS, LANES), tl.float32)
    dx1, dx2, dx3 = dx0, dx0, dx0
    earliest = times - TAPS // 2
    dy0 = _incoming(d_output, first, earliest, ends, lanes, WIDTH)
    dy1 = _incoming(d_output, first, earliest + 1, ends, lanes, WIDTH)
    dy2 = _incoming(d_output, first, earliest + 2, ends, lanes, WIDTH)
    for step in range(TAPS):
        dy3 = _incoming(d_output, first, earliest + 3 + step, ends, lanes, WIDTH)
        row = (TAPS - 1 - step) * WIDTH
        weight = load_row(taps + row, lanes, WIDTH)
        dx0, dx1, dx2, dx3 = dx0 + dy0 * weight, dx1 + dy1 * weight, dx2 + dy2 * weight, dx3 + dy3 * weight
        if d_taps is not None:
            tl.store(d_taps + row + lanes, tl.sum(x0 * dy0 + x1 * dy1 + x2 * dy2 + x3 * dy3, 0), lanes < WIDTH)
        dy0, dy1, dy2 = dy1, dy2, dy3
    _through_glu(dx0, d_expanded, expanded, mask, first, times, ends, lanes, WIDTH)
    _through_glu(dx1, d_expanded, expanded, mask, first, times + 1, ends, lanes, WIDTH)
    _through_glu(dx2, d_expanded, expanded, mask, first, times + 2, ends, lanes, WIDTH)
    _through_glu(dx3, d_expanded, expanded, mask, first, times + 3, ends, lanes, WIDTH)


def _grid(expanded: Tensor) -> tuple[int, int]:
    batch, frames, double = expanded.shape
    return triton.cdiv(batch * triton.cdiv(frames, 4), _ROWS), triton.cdiv(double // 2, _LANES)


@torch.library.custom_op("speechconf::gated_depthwise", mutates_args=())
def gated_depthwise(expanded: Tensor, taps: Tensor, bias: Tensor | None, mask: Tensor | None) -> Tensor:
    """`ConvolutionModule.convolve`. `taps` is `(kernel size, width)`."""
    output = _output(expanded)
    tensors = map(dense, (expanded, taps, bias, mask, output))
    with torch.cuda.device_of(expanded):
        _forward[_grid(expanded)](*tensors, *expanded.shape[:2], *taps.shape, _ROWS, _LANES)
    return output


@gated_depthwise.register_fake
def _output(expanded: Tensor, *_: object) -> Tensor:
    return expanded.new_empty(*expanded.shape[:2], expanded.shape[2] // 2)


@torch.library.custom_op("speechconf::gated_depthwise_backward", mutates_args=())
def _gradients(
    expanded: Tensor, taps: Tensor, mask: Tensor | None, d_output: Tensor, taps_wanted: bool
) -> tuple[Tensor, Tensor]:
    grid, d_expanded = _grid(expanded), expanded.new_empty(expanded.shape)
    shares = taps.new_empty(grid[0] if taps_wanted else 0, *taps.shape, dtype=torch.float32)
    tensors = map(dense, (expanded, taps, mask, d_output, d_expanded, shares if taps_wanted else None))
    with torch.cuda.device_of(expanded):
        _backward_kernel[grid](*tensors, *expanded.shape[:2], *taps.shape, _ROWS, _LANES)
    return d_expanded, shares.sum(0)


@_gradients.register_fake
def _gradient_shapes(expanded: Tensor, taps: Tensor, *_: object) -> tuple[Tensor, Tensor]:
    return expanded.new_empty(expanded.shape), taps.new_empty(taps.shape, dtype=torch.float32)


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    expanded, taps, _, mask = inputs
    ctx.save_for_backward(expanded, taps, mask)


def _backward(ctx: Any, d_output: Tensor) -> tuple[Tensor | None, ...]:
    d_bias = d_output.sum((0, 1), dtype=torch.float32) if ctx.needs_input_grad[2] else None
    return *_gradients(*ctx.saved_tensors, d_output, ctx.needs_input_grad[1]), d_bias, None


gated_depthwise.register_autograd(_backward, setup_context=_save)
