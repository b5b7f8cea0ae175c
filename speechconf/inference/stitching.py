"""Joins the words of successive windows, so that a word in an overlap appears once."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from speechconf.inference.windows import Window
from speechconf.results import Transcript, Word
from speechconf.text.normalize import normalize_text

_SAME_WORD_SECONDS = 0.25


def stitched(heard: Iterable[tuple[Window, Sequence[Word]]]) -> Iterator[Transcript]:
    """The parts of one recording's transcript, each with the duration that has been read so far."""
    held: Sequence[Word] = ()
    held_until = reached = 0.0
    for window, words in heard:
        start, end = window.seconds
        reached = max(reached, end)
        if not len(window.samples) and start < held_until:
            continue
        words = _joined(held, words, start, held_until) if start < held_until else [*held, *words]
        # The next window may still replace words of this one's second half.
        final = sum(word.start < (start + end) / 2 for word in words) if window.overlaps_next else len(words)
        held, held_until = words[final:], end if window.overlaps_next else 0.0
        yield Transcript(tuple(words[:final]), reached)


def _joined(left: Sequence[Word], right: Sequence[Word], start: float, end: float) -> list[Word]:
    """Pass from `left` to `right` in the middle of their overlap, where both have heard both sides.

    Near its edge, a window cuts words short and adds capitals and full stops. The seam is a word on which the two
    agree, since their times can differ enough for a cut by the clock to drop or double one.
    """
    middle = (start + end) / 2
    agreed = [
        (abs(ours.start - middle), i, j)
        for i, ours in enumerate(left)
        for j, theirs in enumerate(right)
        if abs(ours.start - theirs.start) < _SAME_WORD_SECONDS
        and normalize_text(ours.text) == normalize_text(theirs.text)
    ]
    if agreed:
        _, i, j = min(agreed)
        before, after = (left[: i + 1], right[j + 1 :]) if left[i].start < middle else (left[:i], right[j:])
    else:
        before = [word for word in left if word.start + word.end < 2 * middle]
        after = [word for word in right if word.start + word.end >= 2 * middle]
    limit = after[0].start if after else end
    return [*(replace(w, start=min(w.start, limit), end=min(w.end, limit)) for w in before), *after]
