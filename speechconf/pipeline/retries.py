"""Decodes again wherever a window holds sound but no words.

Given a window in which the speaker, the room or the level changes, a model often transcribes one part and stays
blank for the rest, though it decodes that part well by itself.
"""

from collections.abc import Generator, Iterator, Sequence
from itertools import pairwise, product

from rapidfuzz import fuzz

from speechconf.pipeline import activity
from speechconf.pipeline.segmenter import Window
from speechconf.pipeline.settings import Settings
from speechconf.results import Hypothesis, Word
from speechconf.text.normalize import normalize_text

# Yields windows to decode, is sent the hypotheses of each, best first, and returns its result.
type Attempts[Result] = Generator[Sequence[Window], list[list[Hypothesis]], Result]


def retry_gaps(windows: Sequence[Window], settings: Settings, attempt: int = 1) -> Attempts[list[list[Hypothesis]]]:
    """The hypotheses for each window."""
    decoded = yield windows
    if attempt == settings.attempts:
        return decoded
    gaps = [(row, gap) for row, window in enumerate(windows) for gap in _gaps(window, decoded[row][0].words, settings)]
    retried = (yield from retry_gaps([gap for _, gap in gaps], settings, attempt + 1)) if gaps else []
    for (row, gap), found in zip(gaps, retried, strict=True):
        if _merged(decoded[row][0].words, found[0].words, gap, settings) is not decoded[row][0].words:
            decoded[row] = [
                Hypothesis(_merged(old.words, new.words, gap, settings), old.score + new.score)
                for old, new in [*product(decoded[row], found[:1]), *product(decoded[row][:1], found[1:])]
            ]
    return decoded


def _gaps(window: Window, words: Sequence[Word], settings: Settings) -> Iterator[Window]:
    """The stretches between the window's sure words that hold enough sound to be speech."""
    first, last = window.seconds
    sure = [(word.start, word.end) for word in words if word.confidence >= settings.sure_confidence]
    for (_, start), (end, _) in pairwise([(first, first), *sure, (last, last)]):
        if end - start < settings.blank_gap_seconds:
            continue
        if end - start < settings.doubtful_gap_seconds and any(start <= word.start < end for word in words):
            continue
        gap = window.part(start, end)
        bursts = activity.sounds(gap.samples, None, settings)
        if sum(offset - onset for onset, offset in bursts) < settings.gap_sound_seconds:
            continue
        if sure:
            yield gap
        elif end - start > 2 * settings.doubtful_gap_seconds:  # The whole would give the same again, so try its halves.
            levels = activity.band_levels(gap.samples)
            quarter = levels.shape[1] // 4
            cut, _ = activity.best_cut(levels[:, quarter:-quarter], settings)
            middle = start + (quarter + cut) / activity.frames(1)
            yield from (window.part(start, middle), window.part(middle, end))


def _merged(words: tuple[Word, ...], found: Sequence[Word], gap: Window, settings: Settings) -> tuple[Word, ...]:
    """`words`, with those in the gap replaced by `found` if that is clearly better."""
    start, end = gap.seconds
    before = [word for word in words if word.end <= start + 1e-3]
    after = [word for word in words[len(before) :] if word.start >= end - 1e-3]
    doubtful = words[len(before) : len(words) - len(after)]
    if found and before and found[0].start < start + settings.edge_seconds and _is_part_of(found[0], before[-1]):
        found = found[1:]
    if found and after and found[-1].end > end - settings.edge_seconds and _is_part_of(found[-1], after[0]):
        found = found[:-1]
    gain = sum(word.confidence for word in found) - sum(word.confidence for word in doubtful)
    return (*before, *found, *after) if gain > settings.least_gain else words


def _is_part_of(word: Word, neighbour: Word) -> bool:
    return word.confidence < 0.3 or fuzz.ratio(word.text, neighbour.text, processor=normalize_text) > 75
