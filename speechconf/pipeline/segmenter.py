"""Cuts a recording of any length into windows that a model can take whole, in bounded memory."""

import mmap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from speechconf.audio import SAMPLE_RATE
from speechconf.pipeline import activity
from speechconf.pipeline.activity import FRAME_SAMPLES, frames
from speechconf.pipeline.settings import DEFAULTS, Settings
from speechconf.search.languages import LanguageBias

# Audio is analysed this much at a time, so that the cuts do not depend on the sizes in which it arrives.
BUFFER_SAMPLES = 50 * SAMPLE_RATE
# Whether a pause in this last part of the buffer is a silence or a change of voice depends on what follows.
_UNCERTAIN_FRAMES = frames(4)
_SHORTEST_SAMPLES = SAMPLE_RATE // 20
NO_SAMPLES = np.empty(0, np.float32)


@dataclass(frozen=True, slots=True)
class Window:
    """Samples from `start` in a recording. With no samples, it says only that reading has reached `start`."""

    start: int
    samples: np.ndarray
    overlaps_next: bool = False
    cut: tuple[bool, bool] = False, False
    """Whether its start, and its end, may lie within a sentence."""
    powers: np.ndarray | None = None
    """The `activity.band_powers` of its samples, where cutting has found them already."""
    is_retry: bool = False
    padding: int = 0
    """How many times `padding_seconds` of zeros the model gets on each side of it."""
    bias: LanguageBias | None = None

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
        return Window(self.start + first, self.samples[first:last], cut=cut, is_retry=True, bias=self.bias)


class _Span(NamedTuple):
    """The frames of a window. `is_cut` if it ends only because the speech is long."""

    start: int
    end: int
    overlaps_next: bool = False
    is_cut: bool = False


class Segmenter:
    """Takes 16 kHz samples in blocks of any size, and gives the windows that may hold speech, in order."""

    def __init__(self, settings: Settings = DEFAULTS) -> None:
        self._settings = settings
        self._blocks: list[np.ndarray] = []
        self._held = self._offset = 0
        self._powers: np.ndarray | None = None  # Of what the last buffer has left over.
        self._follows_cut = self._is_whole = False

    def push(self, samples: np.ndarray) -> list[Window]:
        """The windows that no later audio can change. `samples` is copied."""
        windows: list[Window] = []
        while len(samples) > (room := BUFFER_SAMPLES - self._held):
            self._blocks.append(samples[:room])
            samples = samples[room:]
            windows += self._cut(np.concatenate(self._blocks, dtype=np.float32), final=False)
        self._blocks.append(np.array(samples, np.float32))
        self._held += len(samples)
        return windows

    def finish(self) -> list[Window]:
        """The other windows. The last has no samples, and starts where the recording ends."""
        if not self._held:
            return [Window(self._offset, NO_SAMPLES)]
        if self._is_whole:
            return [Window(0, self._buffer(), powers=self._powers), Window(self._held, NO_SAMPLES)]
        return self._cut(self._buffer(), final=True)

    @staticmethod
    def analyse_together(segmenters: Sequence["Segmenter"]) -> None:
        """Do most of the work of `finish` for those that hold a clip. They have one `Settings`, and all their audio."""
        settings = segmenters[0]._settings
        shortest, longest = settings.steady_seconds * SAMPLE_RATE, settings.whole_seconds * SAMPLE_RATE
        if clips := [one for one in segmenters if not one._offset and shortest <= one._held <= longest]:
            powers, are_whole = activity.whole_clips([one._buffer() for one in clips], settings)
            for one, own, is_whole in zip(clips, powers, are_whole.tolist(), strict=True):
                one._powers, one._is_whole = own.copy(), is_whole

    def _buffer(self) -> np.ndarray:
        self._blocks = [np.concatenate(self._blocks)] if len(self._blocks) > 1 else self._blocks
        return self._blocks[0]

    def _cut(self, buffer: np.ndarray, final: bool) -> list[Window]:
        known = [] if self._powers is None else [self._powers]
        new = buffer[sum(powers.shape[1] for powers in known) * FRAME_SAMPLES :]
        powers = np.concatenate([*known, activity.band_powers(new)] if len(new) else known, 1)
        spans, resume = self._spans(activity.decibels(powers), final)
        windows = list(self._windows(buffer, powers, spans, is_clip=final and not self._offset))
        done = len(buffer) if final else resume * FRAME_SAMPLES
        self._blocks, self._held, self._powers = [buffer[done:].copy()], len(buffer) - done, powers[:, resume:]
        self._offset += done
        return [*windows, Window(self._offset, NO_SAMPLES)]

    def _spans(self, levels: np.ndarray, final: bool) -> tuple[list[_Span], int]:
        """The spans that more audio would not change, and the frame from which to go on once it has come."""
        settings, total = self._settings, levels.shape[1]
        certain = total if final else total - _UNCERTAIN_FRAMES
        spans: list[_Span] = []
        for start, end in self._turns(levels):
            known_end = min(end, certain)
            if known_end - start > frames(settings.whole_seconds) or (self._follows_cut and not start):
                while known_end - start > frames(settings.earliest_cut_seconds + settings.latest_cut_seconds):
                    cut, overlap = self._next_cut(levels, start)
                    spans.append(_Span(start, cut + overlap, overlaps_next=overlap > 0, is_cut=True))
                    start = cut - overlap
            if end > certain:
                return spans, start
            spans.append(_Span(start, end))
        return spans, total - frames(settings.long_silence_seconds + settings.margin_seconds)

    def _turns(self, levels: np.ndarray) -> Iterator[tuple[int, int]]:
        """The stretches between long silences and changes of voice."""
        settings, total = self._settings, levels.shape[1]
        kept, margin = np.ones(total, bool), frames(settings.margin_seconds)
        for start, end in activity.runs(activity.silent(levels, settings)):
            if end - start >= min(frames(settings.long_silence_seconds), total):
                kept[start + margin * (start > 0) : end - margin * (end < total)] = False
        for start, end in activity.runs(kept):
            changes = activity.voice_changes(levels[:, start:end], settings)
            yield from pairwise([start, *(start + frame for frame in changes), end])

    def _next_cut(self, levels: np.ndarray, start: int) -> tuple[int, int]:
        """Its frame, and how far the windows reach across it."""
        settings = self._settings
        earliest, latest = start + frames(settings.earliest_cut_seconds), start + frames(settings.latest_cut_seconds)
        cut, is_pause = activity.best_cut(levels[:, earliest:latest], settings)
        if is_pause:
            return earliest + cut, 0
        earliest = (earliest + latest) // 2  # Late, since each overlap is audio that is decoded twice.
        return earliest + activity.best_cut(levels[:, earliest:latest], settings)[0], frames(settings.overlap_seconds)

    def _windows(self, buffer: np.ndarray, powers: np.ndarray, spans: list[_Span], is_clip: bool) -> Iterator[Window]:
        for span in spans:
            start = span.start * FRAME_SAMPLES
            original = buffer[start : span.end * FRAME_SAMPLES]
            samples, skipped = without_digital_silence(original, self._settings)
            if len(samples) >= _SHORTEST_SAMPLES:
                known = powers[:, span.start : span.end] if samples is original else None
                if not is_clip or 2 * len(samples) < len(buffer):  # A small part would keep the whole in memory.
                    samples = _copied(samples)
                cut, self._follows_cut = (self._follows_cut, span.is_cut), span.is_cut
                yield Window(self._offset + start + skipped, samples, span.overlaps_next, cut, known)


def _copied(samples: np.ndarray) -> np.ndarray:
    """A copy in pages of its own. In the heap, windows of every length leave holes that add up over hours."""
    copy = np.frombuffer(mmap.mmap(-1, samples.nbytes, access=mmap.ACCESS_COPY), samples.dtype)
    copy[:] = samples
    return copy


def without_digital_silence(samples: np.ndarray, settings: Settings) -> tuple[np.ndarray, int]:
    """The samples without digital silence, and the number that were taken from their start.

    The frontend normalises each window by its mean and spread. Digital silence lies so far below any room that a
    little of it skews both for the speech. So it is cut down to a margin at the ends, and filled with faint noise.
    """
    silences = activity.digital_silences(samples, round(settings.digital_silence_seconds * SAMPLE_RATE))
    if not silences:
        return samples, 0
    start = silences[0][1] if silences[0][0] == 0 else 0
    end = silences[-1][0] if silences[-1][1] == len(samples) else len(samples)
    if end - start < settings.lone_word_seconds * SAMPLE_RATE:
        return samples[start:end], start  # The assembler gives it its margins.
    holes = np.concatenate([np.arange(*silence) for silence in silences])
    # Half the level of the quietest real frames, measured on differences as the frontend's pre-emphasis sees it.
    steps = np.diff(np.delete(samples, holes))
    spreads = np.resize(steps, (1 + len(steps) // FRAME_SAMPLES, FRAME_SAMPLES)).std(1)
    filled = samples.copy()
    filled[holes] = np.random.default_rng(0).normal(0, np.percentile(spreads, 5) / 2**1.5, len(holes))
    # An end that has a pause of its own needs no margin.
    bursts = activity.sounds(activity.band_powers(samples[start:end]), settings)
    margin = frames(settings.margin_seconds) * FRAME_SAMPLES
    onset, offset = (round(s * SAMPLE_RATE) for s in (bursts[0][0], bursts[-1][1])) if bursts else (0, end - start)
    start, end = max(0, start - margin * (onset < margin // 2)), end + margin * (end - start - offset < margin // 2)
    return filled[start:end], start
