"""Matches a known text with recognised words, allowing for misheard words and for missing passages."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rapidfuzz.distance import Indel, LCSseq

_ANCHOR_WORDS = 3
# How many words of each side may stand for each other, as "to morrow" does for "tomorrow".
_SHAPES = ((1, 1), (1, 2), (2, 1), (1, 3), (3, 1))
_MIN_SIMILARITY = 0.55
# In letters. It keeps a chance "the" from splitting a passage that does not match.
_GAP_COST = 4.0
# Of a long stretch with no anchor, only this many words at each end are searched.
_EDGE_WORDS = 60


@dataclass(frozen=True, slots=True)
class Match:
    written: range
    heard: range
    similarity: float


def matches(written: Sequence[str], heard: Sequence[str]) -> Iterator[Match]:
    """Matches between two lists of normalised words, in rising order on both sides.

    Runs of three equal words, which hardly occur by chance, anchor the whole. A slower search fills in between.
    """
    i = j = 0
    for block in LCSseq.editops(_grams(written), _grams(heard)).as_matching_blocks():
        # The last words of one run of trigrams may be the first of the next.
        skip = max(0, i - block.a, j - block.b)
        size = block.size + _ANCHOR_WORDS - 1
        if block.size and skip < size:
            yield from _fuzzy(written, heard, range(i, block.a + skip), range(j, block.b + skip))
            for k in range(skip, size):
                yield Match(range(block.a + k, block.a + k + 1), range(block.b + k, block.b + k + 1), 1.0)
            i, j = block.a + size, block.b + size
    yield from _fuzzy(written, heard, range(i, len(written)), range(j, len(heard)))


def _grams(words: Sequence[str]) -> list[str]:
    return [" ".join(words[i : i + _ANCHOR_WORDS]) for i in range(len(words) - _ANCHOR_WORDS + 1)]


def _fuzzy(written: Sequence[str], heard: Sequence[str], left: range, right: range) -> list[Match]:
    """The best matches within two stretches. Each earns its equal letters, and each gap costs the same."""
    rows, columns = _edges(left), _edges(right)
    # For each pair of prefixes, the best score and chain of matches that ends in a match, and that ends anyhow.
    closed: dict[tuple[int, int], tuple[float, tuple[Match, ...]]] = {(0, 0): (0.0, ())}
    best = dict(closed)

    def reach(cell: tuple[int, int]) -> tuple[float, tuple[Match, ...]]:
        score, chain = best[cell]
        return max(closed.get(cell, (-1e9, ())), (score - _GAP_COST, chain), key=lambda option: option[0])

    for row in range(len(rows) + 1):
        for column in range(len(columns) + 1):
            options = []
            for down, across in _SHAPES:
                if row < down or column < across:
                    continue
                ours, theirs = (
                    range(rows[row - down], rows[row - 1] + 1),
                    range(columns[column - across], columns[column - 1] + 1),
                )
                if (len(ours), len(theirs)) != (down, across):
                    continue
                a, b = "".join(written[ours.start : ours.stop]), "".join(heard[theirs.start : theirs.stop])
                if (similarity := Indel.normalized_similarity(a, b)) >= _MIN_SIMILARITY:
                    score, chain = reach((row - down, column - across))
                    gain = (len(a) + len(b)) * (similarity - 0.5)
                    options.append((score + gain, (*chain, Match(ours, theirs, similarity))))
            if options:
                closed[row, column] = max(options, key=lambda option: option[0])
            options += [best[cell] for cell in ((row - 1, column), (row, column - 1)) if cell in best]
            if options:
                best[row, column] = max(options, key=lambda option: option[0])
    return list(reach((len(rows), len(columns)))[1])


def _edges(stretch: range) -> Sequence[int]:
    return stretch if len(stretch) <= 2 * _EDGE_WORDS else [*stretch[:_EDGE_WORDS], *stretch[-_EDGE_WORDS:]]
