"""Listens again wherever a window holds sound but no words.

Given a window in which the speaker, the room or the level changes, a model often transcribes one part and stays
blank for the rest, or mumbles, though it hears that part well by itself.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise, product

from rapidfuzz import fuzz

from speechconf.pipeline import activity
from speechconf.pipeline.windows import Window
from speechconf.results import Hypothesis, Word
from speechconf.text.normalize import normalize_text

_SURE = 0.8
_BLANK_SECONDS = 1.3
# Longer, because a name or two is doubtful however often it is heard.
_DOUBTFUL_SECONDS = 2.5
_SOUND_SECONDS = 0.6
_EDGE_SECONDS = 0.3
_LISTENINGS = 3

Decode = Callable[[Sequence[Window]], list[list[Hypothesis]]]


def hear_fully(decode: Decode, batch: Sequence[Window], listenings: int = _LISTENINGS) -> list[list[Hypothesis]]:
    """The hypotheses for each window, best first, where `decode` gives those of a single listening."""
    heard = decode(batch)
    if listenings == 1:
        return heard
    gaps = [(row, gap) for row, window in enumerate(batch) for gap in _gaps(window, heard[row][0].words)]
    if gaps:
        for (row, gap), found in zip(gaps, hear_fully(decode, [gap for _, gap in gaps], listenings - 1), strict=True):
            if _merged(heard[row][0].words, found[0].words, *gap.seconds) is not heard[row][0].words:
                heard[row] = [
                    Hypothesis(_merged(old.words, new.words, *gap.seconds), old.score + new.score)
                    for old, new in [*product(heard[row], found[:1]), *product(heard[row][:1], found[1:])]
                ]
    return heard


def _gaps(window: Window, words: Sequence[Word]) -> Iterator[Window]:
    """The stretches between the window's sure words that hold enough sound to be speech."""
    first, last = window.seconds
    sure = [(word.start, word.end) for word in words if word.confidence >= _SURE]
    for (_, start), (end, _) in pairwise([(first, first), *sure, (last, last)]):
        if end - start < _BLANK_SECONDS:
            continue
        if end - start < _DOUBTFUL_SECONDS and any(start <= word.start < end for word in words):
            continue
        gap = window.part(start, end)
        if sum(offset - onset for onset, offset in activity.sounds(gap.samples)) < _SOUND_SECONDS:
            continue
        if sure:
            yield gap
        elif end - start > 2 * _DOUBTFUL_SECONDS:  # The whole window would give the same again, so try its halves.
            levels = activity.band_levels(gap.samples)
            quarter = levels.shape[1] // 4
            middle = start + (quarter + activity.best_cut(levels[:, quarter:-quarter])[0]) / activity.frames(1)
            yield from (window.part(start, middle), window.part(middle, end))


def _merged(words: tuple[Word, ...], found: Sequence[Word], start: float, end: float) -> tuple[Word, ...]:
    """`words`, with those between the two times replaced by `found` if that is clearly the better hearing."""
    before = [word for word in words if word.end <= start + 1e-3]
    after = [word for word in words[len(before) :] if word.start >= end - 1e-3]
    doubtful = words[len(before) : len(words) - len(after)]
    if found and before and found[0].start < start + _EDGE_SECONDS and _is_echo(found[0], before[-1]):
        found = found[1:]
    if found and after and found[-1].end > end - _EDGE_SECONDS and _is_echo(found[-1], after[0]):
        found = found[:-1]
    # It must gain a sure word's worth: given a cough or a door by itself, a model makes up a doubtful one.
    gain = sum(word.confidence for word in found) - sum(word.confidence for word in doubtful)
    return (*before, *found, *after) if gain > 0.9 else words


def _is_echo(word: Word, neighbour: Word) -> bool:
    """Word times are not exact, so a gap may take in part of the word beside it."""
    return word.confidence < 0.3 or fuzz.ratio(word.text, neighbour.text, processor=normalize_text) > 75
