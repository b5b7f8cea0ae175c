"""Chooses where subtitles and their lines break.

Filling each cue in turn would strand last words and cut phrases, so the breaks of a few cues at a time
are chosen together, at the least total cost.
"""

import math
from bisect import bisect_left, bisect_right
from itertools import accumulate, pairwise
from typing import NamedTuple

from speechconf.results.breaks import Boundary, boundary

MAX_CUE_MS = 7000
# It starts each speaker's line in a cue that has several.
DASH = "- "
_CHANGE_OF_SPEAKER = Boundary(break_cost=0.0, join_cost=3.0)


class Piece(NamedTuple):
    """A word, or a part of one that is longer than a line."""

    text: str
    start_ms: int
    end_ms: int
    speaker: str | None


class Size(NamedTuple):
    line_characters: int
    lines: int

    @property
    def characters(self) -> int:
        return self.lines * (self.line_characters + 1) - 1


def group(pieces: list[Piece], size: Size) -> list[list[list[Piece]]]:
    """The lines of each cue, by dynamic programming over where cues end. Position i is the place before piece i."""
    between = [
        boundary(a.text, b.text, (b.start_ms - a.end_ms) / 1000) if a.speaker == b.speaker else _CHANGE_OF_SPEAKER
        for a, b in pairwise(pieces)
    ]
    break_costs = [0.0, *(place.break_cost for place in between), 0.0]
    joins = [0.0, *accumulate(place.join_cost for place in between)]
    columns = [0, *accumulate(len(piece.text) + 1 for piece in pieces)]
    width, most = size.line_characters, size.characters

    def wrap(start: int, end: int, lines: int) -> tuple[float, tuple[int, ...]]:
        """The cost and the positions of the best line breaks. The cost is infinite if none fit."""
        if (length := columns[end] - columns[start]) <= width + 1:
            return 0.0, ()
        best: tuple[float, tuple[int, ...]] = math.inf, ()
        even = columns[start] + length / math.ceil(length / (width + 1))
        first = bisect_left(columns, columns[end] - (lines - 1) * (width + 1), start + 1)
        for place in range(first, bisect_right(columns, columns[start] + 1 + width, hi=end)):
            if (cost := break_costs[place] + ((columns[place] - even) / 6) ** 2) < best[0]:
                rest_cost, rest = wrap(place, end, lines - 1) if lines > 2 else (0.0, ())
                best = min(best, (cost + rest_cost, (place, *rest)))
        return best

    # For each position: the least cost up to it, and where the lines of its last cue begin.
    best: list[tuple[float, tuple[int, ...]]] = [(0.0, ())]
    for end in range(1, len(pieces) + 1):
        options, changes, end_ms = [], list[int](), 0
        for start in reversed(range(end)):
            count, characters = end - start, columns[end] - columns[start] - 1
            end_ms = max(end_ms, pieces[start].end_ms)
            if count > 1 and pieces[start].speaker != pieces[start + 1].speaker:
                changes.insert(0, start + 1)
            too_slow = count > 1 and end_ms - pieces[start].start_ms > MAX_CUE_MS
            if too_slow or characters > most or len(changes) >= size.lines:
                break
            if not changes:
                wrap_cost, wraps = wrap(start, end, size.lines)
            elif all(columns[b] - columns[a] - 1 + len(DASH) <= width for a, b in pairwise([start, *changes, end])):
                wrap_cost, wraps = 0.0, tuple(changes)
            else:
                break
            cost = _cue_cost(count, characters, most) + wrap_cost / 3 + joins[end - 1] - joins[start]
            if end < len(pieces) and pieces[end].start_ms < end_ms:
                cost += (end_ms - pieces[end].start_ms) / 250  # Those who speak at once are best shown together.
            options.append((best[start][0] + cost + break_costs[end], (start, *wraps)))
        best.append(min(options))

    groups = []
    end = len(pieces)
    while end:
        starts = best[end][1]
        groups.append([pieces[a:b] for a, b in pairwise([*starts, end])])
        end = starts[0]
    return groups[::-1]


def _cue_cost(words: int, characters: int, most: int) -> float:
    """The square evens out the lengths of neighbours; a lone word or a scrap flashes by."""
    return 1 + (characters / most) ** 2 + 3 * (words == 1) + max(0, 20 - characters) / 10
