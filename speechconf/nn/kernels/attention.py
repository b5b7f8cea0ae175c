# mypy: disable-error-code=no-untyped-def
"""Attention with relative positions, a square tile of scores at a time, so that no time-by-time tensor exists.

A tile of B queries and B keys spans 2B - 1 distances: a lower and an upper block of B. Each query needs the end of
the lower block and the start of the upper one, in columns that do not overlap. So the two products merge into one
tile, and rotating each of its rows puts the scores in the order of the keys. The backward pass rotates them back.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from speechconf.nn.kernels.dropout import dropped
from speechconf.nn.kernels.tiles import dense, load_row, load_tile, product, real_frames, store_tile

MAX_HEAD_WIDTH = 128


@triton.jit
def _place(frames, HEAD: tl.constexpr, BLOCK: tl.constexpr):
    """This program's utterance (as its first frame in the batch), first time, first channel, and first statistic."""
    blocks = tl.cdiv(frames, BLOCK)
    first = (tl.program_id(0) // blocks).to(tl.int64) * frames
    head = tl.program_id(1)
    return first, tl.program_id(0) % blocks * BLOCK, head * HEAD, first * tl.num_programs(1) + head * frames


@triton.jit
def _queries(projected, content_bias, position_bias, times, frames, lanes, HEAD: tl.constexpr, WIDTH: tl.constexpr):
    query = load_tile(projected, times, times < frames, lanes, HEAD, 3 * WIDTH)
    content = query + load_row(content_bias, lanes, HEAD)
    return content.to(query.dtype), (query + load_row(position_bias, lanes, HEAD)).to(query.dtype)


@triton.jit
def _keys_and_values(projected, times, frames, lanes, HEAD: tl.constexpr, WIDTH: tl.constexpr):
    key = load_tile(projected + WIDTH, times, times < frames, lanes, HEAD, 3 * WIDTH)
    return key, load_tile(projected + 2 * WIDTH, times, times < frames, lanes, HEAD, 3 * WIDTH)


@triton.jit
def _distance_keys(distances, rows, frames, lanes, HEAD: tl.constexpr, WIDTH: tl.constexpr):
    return load_tile(distances, rows, (rows >= 0) & (rows < 2 * frames), lanes, HEAD, WIDTH)


@triton.jit
def _merged(lower, upper, BLOCK: tl.constexpr):
    steps = tl.arange(0, BLOCK)
    return tl.where(steps[:, None] + steps[None, :] >= BLOCK - 1, lower, upper)


@triton.jit
def _scores(content, position, key, real, distances, lead, frames, lanes, HEAD: tl.constexpr, WIDTH: tl.constexpr):
    """In base 2, for keys that start `lead` frames after the queries."""
    BLOCK: tl.constexpr = key.shape[0]
    steps = tl.arange(0, BLOCK)
    rows = frames + lead + steps
    lower = product(position, tl.trans(_distance_keys(distances, rows - BLOCK, frames, lanes, HEAD, WIDTH)))
    upper = product(position, tl.trans(_distance_keys(distances, rows, frames, lanes, HEAD, WIDTH)))
    by_key = tl.gather(_merged(lower, upper, BLOCK), (steps[None, :] - steps[:, None] - 1) & (BLOCK - 1), 1)
    scores = product(content, tl.trans(key)) * HEAD**-0.5 + by_key
    return scores * 1.4426950408889634 + tl.where(real, 0.0, -float("inf"))[None, :]


@triton.jit(do_not_specialize=["frames"])
def _forward(
    projected, distances, content_bias, position_bias, mask, seed, output, log_sums, frames,
    RATE: tl.constexpr, WIDTH: tl.constexpr, HEAD: tl.constexpr, LANES: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    first, start, channel, statistic = _place(frames, HEAD, BLOCK)
    projected += first * 3 * WIDTH + channel
    steps, lanes = tl.arange(0, BLOCK), tl.arange(0, LANES)
    times = start + steps
    content, position = _queries(
        projected, content_bias + channel, position_bias + channel, times, frames, lanes, HEAD, WIDTH
    )
    # Not minus infinity: an utterance of no frames would give NaN.
    peak = tl.full((BLOCK,), -1e30, tl.float32)
    total = tl.zeros((BLOCK,), tl.float32)
    attended = tl.zeros((BLOCK, LANES), tl.float32)
    for other in range(0, frames, BLOCK):
        key, value = _keys_and_values(projected, other + steps, frames, lanes, HEAD, WIDTH)
        real = real_frames(mask, first, other + steps, frames)
        scores = _scores(content, position, key, real, distances + channel, other - start, frames, lanes, HEAD, WIDTH)
        higher = tl.maximum(peak, tl.max(scores, 1))
        weights, decay = tl.exp2(scores - higher[:, None]), tl.exp2(peak - higher)
        total = total * decay + tl.sum(weights, 1)
        weights = dropped(weights, seed, statistic + times, other + steps, RATE)
        attended = attended * decay[:, None] + product(weights, value)
        peak = higher
    total = tl.where(total == 0, 1.0, total)
    store_tile(output + first * WIDTH + channel, times, times < frames, lanes, HEAD, WIDTH, attended / total[:, None])
    tl.store(log_sums + statistic + times, peak + tl.log2(total), times < frames)


@triton.jit
def _through_softmax(scores, log_sum, mean, d_attended, value, seed, rows, columns, RATE: tl.constexpr):
    """The weights after dropout, and the gradient of the scores."""
    weights = tl.exp2(scores - log_sum[:, None])
    kept = dropped(weights, seed, rows, columns, RATE)
    return kept, kept * product(d_attended, tl.trans(value)) - weights * mean[:, None]


@triton.jit
def _through_distances(
    d_by_distance, position, distances, d_distances, channel, rows, frames, lanes,
    HEAD: tl.constexpr, WIDTH: tl.constexpr,
):  # fmt: skip
    """Add to the gradient of a block of distances, and return that of the queries."""
    if d_distances is not None:
        real = ((rows >= 0) & (rows < 2 * frames))[:, None] & (lanes < HEAD)[None, :]
        places = d_distances + channel + rows[:, None] * WIDTH + lanes[None, :]
        tl.atomic_add(places, product(tl.trans(d_by_distance), position), real, sem="relaxed")
    return product(d_by_distance, _distance_keys(distances + channel, rows, frames, lanes, HEAD, WIDTH))


@triton.jit(do_not_specialize=["frames"])
def _backward_queries(
    projected, distances, mask, seed, log_sums, means, d_output, biased, d_projected, content_bias, position_bias,
    d_distances, frames,
    RATE: tl.constexpr, WIDTH: tl.constexpr, HEAD: tl.constexpr, LANES: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    first, start, channel, statistic = _place(frames, HEAD, BLOCK)
    projected += first * 3 * WIDTH + channel
    steps, lanes = tl.arange(0, BLOCK), tl.arange(0, LANES)
    times = start + steps
    content, position = _queries(
        projected, content_bias + channel, position_bias + channel, times, frames, lanes, HEAD, WIDTH
    )
    # For the keys' kernel, which would run out of registers if it added the biases for every tile.
    biased += first * 2 * WIDTH + channel
    store_tile(biased, times, times < frames, lanes, HEAD, 2 * WIDTH, content)
    store_tile(biased + WIDTH, times, times < frames, lanes, HEAD, 2 * WIDTH, position)
    d_attended = load_tile(d_output + first * WIDTH + channel, times, times < frames, lanes, HEAD, WIDTH)
    log_sum = tl.load(log_sums + statistic + times, times < frames, float("inf"))
    mean = tl.load(means + statistic + times, times < frames, 0.0)
    d_query = tl.zeros((BLOCK, LANES), tl.float32)
    # One tile's upper block of distances is the next one's lower block, so each block is finished a tile later.
    pending = tl.zeros((BLOCK, BLOCK), content.dtype)
    rows = frames - BLOCK - start + steps
    for other in range(0, frames, BLOCK):
        key, value = _keys_and_values(projected, other + steps, frames, lanes, HEAD, WIDTH)
        real = real_frames(mask, first, other + steps, frames)
        scores = _scores(content, position, key, real, distances + channel, other - start, frames, lanes, HEAD, WIDTH)
        _, d_scores = _through_softmax(
            scores, log_sum, mean, d_attended, value, seed, statistic + times, other + steps, RATE
        )
        d_query += product(d_scores * HEAD**-0.5, key)
        rotated = tl.gather(d_scores.to(key.dtype), (steps[None, :] + steps[:, None] + 1) & (BLOCK - 1), 1)
        d_block = _merged(rotated, pending, BLOCK)
        d_query += _through_distances(
            d_block, position, distances, d_distances, channel, rows + other, frames, lanes, HEAD, WIDTH
        )
        pending = rotated
    d_last = _merged(tl.zeros_like(pending), pending, BLOCK)
    rows += tl.cdiv(frames, BLOCK) * BLOCK
    d_query += _through_distances(d_last, position, distances, d_distances, channel, rows, frames, lanes, HEAD, WIDTH)
    d_projected += first * 3 * WIDTH + channel
    store_tile(d_projected, times, times < frames, lanes, HEAD, 3 * WIDTH, d_query)


@triton.jit(do_not_specialize=["frames"])
def _backward_keys(
    projected, distances, mask, seed, log_sums, means, d_output, biased, d_projected, d_content_bias, frames,
    RATE: tl.constexpr, WIDTH: tl.constexpr, HEAD: tl.constexpr, LANES: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    first, start, channel, statistic = _place(frames, HEAD, BLOCK)
    projected += first * 3 * WIDTH + channel
    steps, lanes = tl.arange(0, BLOCK), tl.arange(0, LANES)
    own = start + steps
    key, value = _keys_and_values(projected, own, frames, lanes, HEAD, WIDTH)
    real = real_frames(mask, first, own, frames)
    d_key, d_value = tl.zeros((BLOCK, LANES), tl.float32), tl.zeros((BLOCK, LANES), tl.float32)
    d_sums = tl.zeros((BLOCK,), tl.float32)
    biased += first * 2 * WIDTH + channel
    for other in range(0, frames, BLOCK):
        times = other + steps
        content = load_tile(biased, times, times < frames, lanes, HEAD, 2 * WIDTH)
        position = load_tile(biased + WIDTH, times, times < frames, lanes, HEAD, 2 * WIDTH)
        scores = _scores(content, position, key, real, distances + channel, start - other, frames, lanes, HEAD, WIDTH)
        d_attended = load_tile(d_output + first * WIDTH + channel, times, times < frames, lanes, HEAD, WIDTH)
        log_sum = tl.load(log_sums + statistic + times, times < frames, float("inf"))
        mean = tl.load(means + statistic + times, times < frames, 0.0)
        kept, d_scores = _through_softmax(scores, log_sum, mean, d_attended, value, seed, statistic + times, own, RATE)
        d_value += product(tl.trans(kept.to(key.dtype)), d_attended)
        d_key += product(tl.trans(d_scores.to(key.dtype)), content)
        if d_content_bias is not None:
            d_sums += tl.sum(d_scores, 0)
    if d_content_bias is not None:
        share = tl.sum(d_sums[:, None] * key, 0) * HEAD**-0.5
        tl.atomic_add(d_content_bias + channel + lanes, share, lanes < HEAD, sem="relaxed")
    d_projected += first * 3 * WIDTH + channel
    store_tile(d_projected + WIDTH, own, own < frames, lanes, HEAD, 3 * WIDTH, d_key * HEAD**-0.5)
    store_tile(d_projected + 2 * WIDTH, own, own < frames, lanes, HEAD, 3 * WIDTH, d_value)


def _plan(projected: Tensor, distances: Tensor, backward: bool) -> tuple[tuple[int, int], tuple[int, ...], int]:
    """The grid, the kernels' last four constants, and their pipeline stages.

    On some cards, larger blocks would spill kilobytes a thread, and more stages would not fit in shared memory.
    """
    batch, frames, _ = projected.shape
    _, heads, head_width = distances.shape
    lanes = max(16, triton.next_power_of_2(head_width))
    block = 16 if projected.itemsize == 4 else 32 if backward else 64
    stages = 2 if block * lanes * projected.itemsize <= 8192 else 1
    return (batch * triton.cdiv(frames, block), heads), (heads * head_width, head_width, lanes, block), stages


@torch.library.custom_op("speechconf::relative_attention", mutates_args=())
def relative_attention(
    projected: Tensor, distances: Tensor, content_bias: Tensor, position_bias: Tensor, mask: Tensor | None,
    seed: Tensor | None, rate: float,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    """`SelfAttention.attend`, and the log of each softmax's sum. `distances` is `(2 * time, heads, head width)`."""
    output, log_sums = _outputs(projected, distances)
    inputs = map(dense, (projected, distances, content_bias, position_bias, mask, seed))
    grid, sizes, stages = _plan(projected, distances, backward=False)
    with torch.cuda.device_of(projected):
        _forward[grid](*inputs, output, log_sums, projected.shape[1], rate, *sizes, num_stages=stages)
    return output, log_sums


@relative_attention.register_fake
def _outputs(projected: Tensor, distances: Tensor, *_: object) -> tuple[Tensor, Tensor]:
    batch, frames, triple = projected.shape
    log_sums = projected.new_empty(batch, distances.shape[1], frames, dtype=torch.float32)
    return projected.new_empty(batch, frames, triple // 3), log_sums


@torch.library.custom_op("speechconf::relative_attention_backward", mutates_args=())
def _gradients(
    projected: Tensor, distances: Tensor, content_bias: Tensor, position_bias: Tensor, mask: Tensor | None,
    seed: Tensor | None, log_sums: Tensor, means: Tensor, d_output: Tensor, rate: float,
    distances_wanted: bool, biases_wanted: bool,
) -> tuple[Tensor, Tensor, Tensor]:  # fmt: skip
    d_projected, d_distances, d_content_bias = _blank_gradients(projected, distances)
    batch, frames, triple = projected.shape
    biased = projected.new_empty(batch, frames, triple // 3 * 2)
    shared = [*map(dense, (projected, distances, mask, seed, log_sums, means, d_output)), biased, d_projected]
    for_queries = dense(content_bias), dense(position_bias), d_distances if distances_wanted else None
    for_keys = d_content_bias if biases_wanted else None
    grid, sizes, stages = _plan(projected, distances, backward=True)
    with torch.cuda.device_of(projected):
        _backward_queries[grid](*shared, *for_queries, frames, rate, *sizes, num_stages=stages)
        _backward_keys[grid](*shared, for_keys, frames, rate, *sizes, num_stages=stages)
    return d_projected, d_distances, d_content_bias


@_gradients.register_fake
def _blank_gradients(projected: Tensor, distances: Tensor, *_: object) -> tuple[Tensor, Tensor, Tensor]:
    d_distances = distances.new_zeros(distances.shape, dtype=torch.float32)
    return projected.new_empty(projected.shape), d_distances, d_distances.new_zeros(distances.shape[1:])


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    *tensors, ctx.rate = inputs
    ctx.save_for_backward(*tensors, *output)


def _backward(ctx: Any, d_output: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
    *inputs, output, log_sums = ctx.saved_tensors
    # The mean gradient of a query's weights, under those weights.
    means = (d_output.float() * output).unflatten(-1, (log_sums.shape[1], -1)).sum(-1).mT
    wanted = ctx.needs_input_grad[1], any(ctx.needs_input_grad[2:4])
    d_projected, d_distances, d_content = _gradients(*inputs, log_sums, means, d_output, ctx.rate, *wanted)
    if not wanted[1]:
        return d_projected, d_distances, None, None, None, None, None
    # A query's gradient is the sum of the two that the biases get.
    d_both = d_projected[..., : output.shape[-1]].sum((0, 1), dtype=torch.float32).view_as(d_content)
    return d_projected, d_distances, d_content[:, None], (d_both - d_content)[:, None], None, None, None


relative_attention.register_autograd(_backward, setup_context=_save)
