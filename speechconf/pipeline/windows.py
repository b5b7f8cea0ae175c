"""Cuts a recording of any length into windows that a model can hear whole, in bounded memory."""

import mmap
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice, pairwise

import numpy as np

from speechconf.audio import SAMPLE_RATE
from speechconf.pipeline import activity
from speechconf.pipeline.activity import FRAME_SAMPLES, frames
from speechconf.pipeline.search import Search

# A window shorter than this is left bare, and the recogniser puts zeros around it.
LONE_WORD_SAMPLES = SAMPLE_RATE
_BUFFER_SAMPLES = 120 * SAMPLE_RATE
_LONG_SILENCE_FRAMES = frames(2.0)
_MARGIN_FRAMES = frames(0.4)
# A stretch up to this long is an utterance, as the models knew them in training, and is heard whole.
_WHOLE_FRAMES = frames(36)
# A longer one is cut within this range of its start. Attention costs more a frame the longer the window.
_CUT_FRAMES = frames(6), frames(18)
_OVERLAP_FRAMES = frames(1.5)
_DIGITAL_SILENCE_SAMPLES = SAMPLE_RATE // 20
_SHORTEST_SAMPLES = SAMPLE_RATE // 20
_NOTHING = np.empty(0, np.float32)


@dataclass(frozen=True, slots=True)
class Window:
    """Samples from `start` in a recording. With no samples, it says only that reading has reached `start`."""

    start: int
    samples: np.ndarray
    overlaps_next: bool = False
    cut: tuple[bool, bool] = False, False
    """Whether its start, and its end, may lie within a sentence."""
    search: Search | None = None
    """How to decode it, if not greedily."""
    powers: np.ndarray | None = None
    """The `activity.band_powers` of its samples, where cutting has found them already."""

    @property
    def end(self) -> int:
        return self.start + len(self.samples)

    @property
    def seconds(self) -> tuple[float, float]:
        return self.start / SAMPLE_RATE, self.end / SAMPLE_RATE

    def part(self, start_seconds: float, end_seconds: float) -> "Window":
        """The samples between two times of the recording."""
        first, last = (round(seconds * SAMPLE_RATE) - self.start for seconds in (start_seconds, end_seconds))
        cut = self.cut[0] or first > 0, self.cut[1] or last < len(self.samples)
        return Window(self.start + first, self.samples[first:last], cut=cut, search=self.search)


def windows(blocks: Iterable[np.ndarray], search: Search | None = None, borrow: bool = False) -> Iterator[Window]:
    """The windows that may hold speech, in order. The last has no samples, and starts where the recording ends.

    With `borrow`, a window may share a block's memory, which must then stay as it is.
    """
    follows_cut = False
    for window in _borrowed(iter(blocks)) if borrow else _windows(blocks):
        yield replace(window, cut=(follows_cut, window.cut[1]), search=search)
        follows_cut = window.cut[1] if len(window.samples) else follows_cut


def _borrowed(blocks: Iterator[np.ndarray]) -> Iterator[Window]:
    """A clip that comes as one block is cut where it lies: filling fresh memory would cost as much as the cutting."""
    first = list(islice(blocks, 2))
    if len(first) == 1 and len(first[0]) <= _BUFFER_SAMPLES:
        return _last_windows(np.ascontiguousarray(first[0], np.float32), 0, borrow=True)
    return _windows(chain(first, blocks))


def _windows(blocks: Iterable[np.ndarray]) -> Iterator[Window]:
    # The buffer has a fixed size, so that the cuts do not depend on the size of the decoder's blocks.
    buffer, held, offset = np.empty(_BUFFER_SAMPLES, np.float32), 0, 0
    for block in blocks:
        rest = block
        while len(rest) > (room := len(buffer) - held):
            buffer[held:], rest = rest[:room], rest[room:]
            powers = activity.band_powers(buffer)
            spans, resume = _spans(powers, final=False)
            yield from _cut_out(buffer, powers, offset, spans)
            done = resume * FRAME_SAMPLES
            held, offset = len(buffer) - done, offset + done
            buffer[:held] = buffer[done:]
            yield Window(offset, _NOTHING)
        buffer[held : held + len(rest)] = rest
        held += len(rest)
    yield from _last_windows(buffer[:held], offset)


def _last_windows(buffer: np.ndarray, offset: int, borrow: bool = False) -> Iterator[Window]:
    if len(buffer):
        powers = activity.band_powers(buffer)
        yield from _cut_out(buffer, powers, offset, _spans(powers, final=True)[0], borrow)
    yield Window(offset + len(buffer), _NOTHING)


# The start and end in frames, whether the next span overlaps it, and whether it ends only because it is long.
_Span = tuple[int, int, bool, bool]


def _spans(powers: np.ndarray, final: bool) -> tuple[list[_Span], int]:
    """The spans that more audio would not change, and the frame from which to go on once it has come."""
    levels = activity.decibels(powers)
    total = levels.shape[1]
    kept = np.ones(total, bool)
    for start, end in activity.runs(activity.silent(levels)):
        if end - start >= min(_LONG_SILENCE_FRAMES, total):
            kept[start + _MARGIN_FRAMES * (start > 0) : end - _MARGIN_FRAMES * (end < total)] = False

    turns: list[tuple[int, int]] = []
    for start, end in activity.runs(kept):
        turns += pairwise([start, *(start + frame for frame in activity.voice_changes(levels[:, start:end])), end])

    spans: list[_Span] = []
    for start, end in turns:
        unfinished = end == total and not final
        longest = _WHOLE_FRAMES if end - start <= _WHOLE_FRAMES or unfinished else _CUT_FRAMES[1] + _CUT_FRAMES[0]
        while end - start > longest:
            earliest, latest = start + _CUT_FRAMES[0], start + _CUT_FRAMES[1]
            cut, is_pause = activity.best_cut(levels[:, earliest:latest])
            # Without a pause, cut late: each overlap is audio that is heard twice.
            if not is_pause:
                earliest = (earliest + latest) // 2
                cut, _ = activity.best_cut(levels[:, earliest:latest])
            overlap = 0 if is_pause else _OVERLAP_FRAMES
            spans.append((start, earliest + cut + overlap, not is_pause, True))
            start = earliest + cut - overlap
        if unfinished:
            return spans, start
        spans.append((start, end, False, False))
    return spans, total - _LONG_SILENCE_FRAMES + _MARGIN_FRAMES


def _cut_out(
    buffer: np.ndarray, powers: np.ndarray, offset: int, spans: Iterable[_Span], borrow: bool = False
) -> Iterator[Window]:
    for first, last, overlaps_next, is_cut in spans:
        start = first * FRAME_SAMPLES
        samples, skipped = _without_digital_silence(original := buffer[start : last * FRAME_SAMPLES])
        if len(samples) >= _SHORTEST_SAMPLES:
            known = powers[:, first:last] if samples is original else None
            if not borrow or 2 * len(samples) < len(buffer):  # A small part would keep the whole in memory.
                samples = _copied(samples)
            yield Window(offset + start + skipped, samples, overlaps_next, (False, is_cut), powers=known)


def _copied(samples: np.ndarray) -> np.ndarray:
    """A copy in pages of its own. In the heap, windows of every length leave holes that add up over hours."""
    copy = np.frombuffer(mmap.mmap(-1, samples.nbytes, access=mmap.ACCESS_COPY), samples.dtype)
    copy[:] = samples
    return copy


def _without_digital_silence(samples: np.ndarray) -> tuple[np.ndarray, int]:
    """The samples without digital silence, and the number that were taken from their start.

    The frontend normalises each window by its mean and spread. Digital silence lies so far below any room that a
    little of it skews both for the speech. So it is cut down to a margin at the ends, and filled with faint noise.
    Without the margin, a transducer takes the speech for unfinished and adds an "and".
    """
    silences = activity.digital_silences(samples, _DIGITAL_SILENCE_SAMPLES)
    if not silences:
        return samples, 0
    start = silences[0][1] if silences[0][0] == 0 else 0
    end = silences[-1][0] if silences[-1][1] == len(samples) else len(samples)
    if end - start < LONE_WORD_SAMPLES:
        return samples[start:end], start
    holes = np.concatenate([np.arange(*silence) for silence in silences])
    # Half the level of the quietest real frames, measured on differences as the frontend's pre-emphasis sees it.
    steps = np.diff(np.delete(samples, holes))
    spreads = np.resize(steps, (1 + len(steps) // FRAME_SAMPLES, FRAME_SAMPLES)).std(1)
    filled = samples.copy()
    filled[holes] = np.random.default_rng(0).normal(0, np.percentile(spreads, 5) / 2**1.5, len(holes))
    # An end that has a pause of its own needs no margin.
    bursts, margin = activity.sounds(samples[start:end]), _MARGIN_FRAMES * FRAME_SAMPLES
    onset, offset = (round(s * SAMPLE_RATE) for s in (bursts[0][0], bursts[-1][1])) if bursts else (0, end - start)
    start, end = max(0, start - margin * (onset < margin // 2)), end + margin * (end - start - offset < margin // 2)
    return filled[start:end], start
