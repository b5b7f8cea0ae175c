# mypy: disable-error-code=no-untyped-def
"""The CTC loss with its lengths on the device. torch's own copies them to the host, and so waits for all before it.

A target of n tokens has 2n + 1 states, of which the even ones are blanks. The backward recursion is the forward one
with the frames and the states mirrored, so one kernel runs both, side by side.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from speechconf.nn.kernels.tiles import dense

_TILE = 512
# Not minus infinity, whose differences are NaN.
_NEVER = tl.constexpr(-1e30)


@triton.jit
def _extent(frame_counts, id_counts, row, frames, tokens):
    """A row's frames and its last state. A wrong length never leads outside the tensors."""
    count, length = tl.load(frame_counts + row).to(tl.int32), tl.load(id_counts + row).to(tl.int32)
    return tl.minimum(count, frames), 2 * tl.minimum(length, tokens)


@triton.jit
def _labels(ids, states, real, BLANK: tl.constexpr):
    return tl.load(ids + states // 2, real & (states % 2 == 1), BLANK)


@triton.jit
def _arriving(before, step, states, real, skips):
    """The log-probability of the paths into each state, from the scores of the step before or from the start."""
    step += tl.zeros_like(states)  # Triton's interpreter cannot broadcast the comparison of a scalar.
    stored = real & (step > 0)
    stay = tl.load(before + states, stored, tl.where(states == 0, 0.0, _NEVER))
    move = tl.load(before + states - 1, stored & (states > 0), tl.where((states == 1) & (step == 0), 0.0, _NEVER))
    skip = tl.load(before + states - 2, stored & skips, _NEVER)
    top = tl.maximum(tl.maximum(stay, move), skip)
    return top + tl.log(tl.exp(stay - top) + tl.exp(move - top) + tl.exp(skip - top))


@triton.jit(do_not_specialize=["frames", "tokens"])
def _recursions(
    log_probs, frame_counts, ids, id_counts, losses, lattice, frames, tokens, OUTPUTS: tl.constexpr, TILE: tl.constexpr
):
    row, mirrored, width = tl.program_id(0).to(tl.int64), tl.program_id(1), 2 * tokens + 1
    count, last = _extent(frame_counts, id_counts, row, frames, tokens)
    way = 1 - 2 * mirrored
    # A tile needs only itself and the one before, so it can go through all frames before the next starts.
    for start in range(0, last + 1, TILE):
        states = start + tl.arange(0, TILE)
        real, places = states <= last, mirrored * last + way * states
        labels = _labels(ids + row * tokens, places, real, OUTPUTS - 1)
        skips = real & (states >= 2)
        skips &= labels != _labels(ids + row * tokens, places - 2 * way, skips, OUTPUTS - 1)
        emissions = log_probs + (row * frames + mirrored * (count - 1)) * OUTPUTS
        scores = lattice + (2 * row + mirrored) * frames * width
        for step in range(count):
            emitted = tl.load(emissions + labels)
            tl.store(scores + states, _arriving(scores - width, step, states, real, skips) + emitted, real)
            tl.debug_barrier()  # The next step reads what other threads have just written.
            emissions += way * OUTPUTS
            scores += width
        # The paths that end are those that one more frame would take into the last blank.
        total = _arriving(scores - width, count, states, real, skips)
        loss = tl.where(total < _NEVER / 2, float("inf"), -total)
        tl.store(losses + row + tl.zeros_like(states), loss, (states == last) & (mirrored + tl.zeros_like(states) == 0))


@triton.jit(do_not_specialize=["frames", "tokens"])
def _occupancies(
    log_probs, frame_counts, ids, id_counts, losses, lattice, d_losses, d_log_probs, frames, tokens,
    OUTPUTS: tl.constexpr, TILE: tl.constexpr,
):  # fmt: skip
    """For one frame, each label's gradient: minus the share of the probability that passes through its states."""
    place, width = tl.program_id(0).to(tl.int64), 2 * tokens + 1
    row, frame = place // frames, place % frames
    count, last = _extent(frame_counts, id_counts, row, frames, tokens)
    if frame < count:
        forward = lattice + (2 * row * frames + frame) * width
        backward = lattice + ((2 * row + 1) * frames + count - 1 - frame) * width + last
        loss, scale, blanks = tl.load(losses + row), -tl.load(d_losses + row), tl.zeros((TILE,), tl.float32)
        for start in range(0, last + 1, TILE):
            states = start + tl.arange(0, TILE)
            real, is_token = states <= last, states % 2 == 1
            labels = place * OUTPUTS + _labels(ids + row * tokens, states, real, OUTPUTS - 1)
            # Both recursions have counted this frame.
            through = tl.load(forward + states, real, _NEVER) + tl.load(backward - states, real, _NEVER)
            slopes = scale * tl.exp(through + loss - tl.load(log_probs + labels))
            tl.atomic_add(d_log_probs + labels, slopes, real & is_token, sem="relaxed")
            blanks += tl.where(real & ~is_token, slopes, 0.0)
        tl.store(d_log_probs + (place + 1) * OUTPUTS - 1, tl.sum(blanks))


@torch.library.custom_op("speechconf::ctc_loss", mutates_args=())
def ctc_loss(log_probs: Tensor, frames: Tensor, ids: Tensor, id_counts: Tensor) -> tuple[Tensor, Tensor]:
    """`CtcHead.loss`, and the `(batch, 2, time, states)` scores of both recursions."""
    losses, lattice = _outputs(log_probs, frames, ids, id_counts)
    batch, time, outputs = log_probs.shape
    tensors = map(dense, (log_probs, frames, ids, id_counts, losses, lattice))
    with torch.cuda.device_of(log_probs):
        # One stage: no load may be moved ahead of the store that it reads.
        _recursions[batch, 2](*tensors, time, ids.shape[1], outputs, _TILE, num_warps=8, num_stages=1)
    return losses, lattice


@ctc_loss.register_fake
def _outputs(log_probs: Tensor, frames: Tensor, ids: Tensor, id_counts: Tensor) -> tuple[Tensor, Tensor]:
    batch, time, _ = log_probs.shape
    return log_probs.new_empty(batch), log_probs.new_empty(batch, 2, time, 2 * ids.shape[1] + 1)


@torch.library.custom_op("speechconf::ctc_loss_backward", mutates_args=())
def _gradient(
    log_probs: Tensor, frames: Tensor, ids: Tensor, id_counts: Tensor, losses: Tensor, lattice: Tensor, d_losses: Tensor
) -> Tensor:
    d_log_probs, (batch, time, outputs) = _zeros(log_probs), log_probs.shape
    tensors = map(dense, (log_probs, frames, ids, id_counts, losses, lattice, d_losses, d_log_probs))
    with torch.cuda.device_of(log_probs):
        _occupancies[(batch * time,)](*tensors, time, ids.shape[1], outputs, _TILE)
    return d_log_probs


@_gradient.register_fake
def _zeros(log_probs: Tensor, *_: object) -> Tensor:
    return log_probs.new_zeros(log_probs.shape)


def _save(ctx: Any, inputs: tuple[Tensor, ...], output: tuple[Tensor, Tensor]) -> None:
    ctx.save_for_backward(*inputs, *output)
    ctx.mark_non_differentiable(output[1])
    ctx.set_materialize_grads(False)  # The lattice's would be as many zeros.


def _backward(ctx: Any, d_losses: Tensor, _: None) -> tuple[Tensor | None, ...]:
    return _gradient(*ctx.saved_tensors, d_losses), None, None, None


ctc_loss.register_autograd(_backward, setup_context=_save)
