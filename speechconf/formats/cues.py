"""Group timed words into subtitle cues.

Filling each cue in turn would strand last words and cut phrases, so the breaks of a few cues at a time
are chosen together, at the least total cost.
"""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from itertools import accumulate, groupby, pairwise
from typing import NamedTuple

from speechconf.results import Transcript, Word
from speechconf.results.breaks import SILENCE_SECONDS, boundary

MAX_LINE_CHARACTERS = 42
MAX_CUE_MS = 7000
# A briefer cue stays on screen this long if nothing follows at once.
_MIN_CUE_MS = 1000
_MAX_CUE_CHARACTERS = 2 * MAX_LINE_CHARACTERS + 1
# Words further ahead than this hardly ever move a break.
_WINDOW_CHARACTERS = 4 * _MAX_CUE_CHARACTERS
_WINDOW_MS = 4 * MAX_CUE_MS
_UNSETTLED_CUES = 2
_FASTEST_WORD_SECONDS = 0.12


class Cue(NamedTuple):
    """One or two lines of text, or a single word on its way into them."""

    text: str
    start_ms: int
    end_ms: int


def cues(parts: Iterable[Transcript]) -> Iterator[Cue]:
    """Cues in order and without overlap, each as soon as later words can no longer change it."""
    pending: list[Cue] = []
    shown_ms = duration_ms = 0

    def settle(next_start_ms: int, *, hold_back: int) -> Iterator[Cue]:
        nonlocal shown_ms
        groups = _group(pending)
        for count, text in groups[: max(0, len(groups) - hold_back)]:
            start_ms, spoken_end_ms = max(pending[0].start_ms, shown_ms), pending[count - 1].end_ms
            del pending[:count]
            limit_ms = min(pending[0].start_ms if pending else next_start_ms, start_ms + MAX_CUE_MS)
            end_ms = min(max(spoken_end_ms, start_ms + _MIN_CUE_MS), limit_ms)
            # Players drop a cue of no length, and `align` gives none to words that it did not hear.
            shown_ms = min(max(end_ms, start_ms + 1), duration_ms)
            yield Cue(text, start_ms, shown_ms)

    for part in parts:
        duration_ms = max(duration_ms, math.floor(part.duration * 1000 + 1e-6))
        for word in _words(part, duration_ms):
            if pending and word.start_ms - pending[-1].end_ms >= 1000 * SILENCE_SECONDS:
                yield from settle(word.start_ms, hold_back=0)
            elif pending and _fills_window(pending):
                yield from settle(word.start_ms, hold_back=_UNSETTLED_CUES)
            pending.append(word)
    yield from settle(duration_ms, hold_back=0)


def _words(part: Transcript, duration_ms: int) -> Iterator[Cue]:
    """The words within the recording. One too long for a line is cut into pieces that share its time."""
    for word in _with_time_to_be_read(part.words):
        text = " ".join(word.text.split())
        start_ms = max(0, min(round(word.start * 1000), duration_ms - 1))
        length_ms = max(0, min(round(word.end * 1000), duration_ms) - start_ms)
        count = math.ceil(len(text) / MAX_LINE_CHARACTERS)
        for piece in range(count):
            yield Cue(
                text[len(text) * piece // count : len(text) * (piece + 1) // count].strip(),
                start_ms + length_ms * piece // count,
                start_ms + length_ms * (piece + 1) // count,
            )


def _with_time_to_be_read(words: Iterable[Word]) -> Iterator[Word]:
    """All but the passages that `align` did not hear, and had to squeeze in between their neighbours."""
    for matched, group in groupby(words, lambda word: word.matched):
        run = list(group)
        if matched or len(run) < 3 or run[-1].end - run[0].start >= _FASTEST_WORD_SECONDS * len(run):
            yield from run


def _fills_window(words: list[Cue]) -> bool:
    characters = len(words) + sum([len(word.text) for word in words])
    return characters > _WINDOW_CHARACTERS or words[-1].end_ms - words[0].start_ms > _WINDOW_MS


def _group(words: list[Cue]) -> list[tuple[int, str]]:
    """The number of words and the text of each cue, by dynamic programming over where cues end."""
    between = [boundary(a.text, b.text, (b.start_ms - a.end_ms) / 1000) for a, b in pairwise(words)]
    # Position i is the place before word i.
    break_costs = [0.0, *(place.break_cost for place in between), 0.0]
    joins = [0.0, *accumulate(place.join_cost for place in between)]
    columns = [0, *accumulate(len(word.text) + 1 for word in words)]

    # For each position: the least cost up to it, and where its last cue and that cue's last line begin.
    best = [(0.0, 0, 0)]
    for end in range(1, len(words) + 1):
        options = []
        for start in reversed(range(end)):
            count, characters = end - start, columns[end] - columns[start] - 1
            too_slow = count > 1 and words[end - 1].end_ms - words[start].start_ms > MAX_CUE_MS
            if too_slow or characters > _MAX_CUE_CHARACTERS:
                break
            wrap_cost, wrap = _wrap(columns, break_costs, start, end)
            cost = _cue_cost(count, characters) + wrap_cost / 3 + joins[end - 1] - joins[start]
            options.append((best[start][0] + cost + break_costs[end], start, wrap))
        best.append(min(options))

    groups = []
    end = len(words)
    while end:
        _, start, wrap = best[end]
        lines = (" ".join(word.text for word in line) for line in (words[start:wrap], words[wrap:end]) if line)
        groups.append((end - start, "\n".join(lines)))
        end = start
    return groups[::-1]


def _cue_cost(words: int, characters: int) -> float:
    """The square evens out the lengths of neighbours; a lone word or a scrap flashes by."""
    return 1 + (characters / _MAX_CUE_CHARACTERS) ** 2 + 3 * (words == 1) + max(0, 20 - characters) / 10


def _wrap(columns: list[int], break_costs: list[float], start: int, end: int) -> tuple[float, int]:
    """The cost and position of the best line break: `start` if none is needed, infinite if none fits."""
    if columns[end] - columns[start] - 1 <= MAX_LINE_CHARACTERS:
        return 0.0, start
    first = bisect_left(columns, columns[end] - 1 - MAX_LINE_CHARACTERS, start + 1)
    stop = bisect_right(columns, columns[start] + 1 + MAX_LINE_CHARACTERS, hi=end)
    middle, best = (columns[start] + columns[end]) / 2, (math.inf, start)
    for wrap in range(first, stop):
        if (cost := break_costs[wrap] + ((columns[wrap] - middle) / 6) ** 2) < best[0]:
            best = cost, wrap
    return best
