"""Matches a known text with recognised words, allowing for misrecognised words and for missing passages."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

from rapidfuzz import process
from rapidfuzz.distance import Indel

from speechconf.alignment.anchors import anchors

# How many words of each side may stand for each other, as "to morrow" does for "tomorrow".
_SHAPES = ((1, 1), (1, 2), (2, 1), (1, 3), (3, 1))
_MIN_SIMILARITY = 0.55
# In letters. It keeps a chance "the" from splitting a passage that does not match.
_GAP_COST = 4.0
# Of a long stretch with no anchor, only this many words at each end are searched.
_EDGE_WORDS = 60

# A score, and matches as the start and stop of each side with their similarity.
_Chain = tuple[float, tuple[tuple[int, int, int, int, float], ...]]


@dataclass(frozen=True, slots=True)
class Match:
    written: range
    recognized: range
    similarity: float


def matches(written: Sequence[str], recognized: Sequence[str]) -> Iterator[Match]:
    """Matches between two lists of normalised words, in rising order on both sides."""
    i = j = 0
    for row, column in anchors(written, recognized):
        yield from _fuzzy(written, recognized, range(i, row), range(j, column))
        yield Match(range(row, i := row + 1), range(column, j := column + 1), 1.0)
    yield from _fuzzy(written, recognized, range(i, len(written)), range(j, len(recognized)))


def _fuzzy(written: Sequence[str], recognized: Sequence[str], left: range, right: range) -> list[Match]:
    """The best matches within two stretches. Each earns its equal letters, and each gap costs the same."""
    if not (left and right):
        return []
    (rows, ours), (columns, theirs) = _edges(written, left), _edges(recognized, right)
    # For each pair of prefixes, the best chain that ends in a match, and that ends anyhow.
    closed: dict[tuple[int, int], _Chain] = {(0, 0): (0.0, ())}
    best = [[closed[0, 0]] * (len(columns) + 1)]

    def reach(row: int, column: int) -> _Chain:
        score, chain = best[row][column]
        return _better((score - _GAP_COST, chain), closed.get((row, column), (-1e9, ())))

    for row, last in enumerate(rows, start=1):
        here = best[-1].copy()
        for down, across in _SHAPES:
            a, others = ours[down].get(row, ""), theirs[across]
            similar = process.extract_iter(a, others, scorer=Indel.normalized_similarity, score_cutoff=_MIN_SIMILARITY)
            for b, similarity, column in similar if a else ():
                (score, chain), stop = reach(row - down, column - across), columns[column - 1] + 1
                link = last + 1 - down, last + 1, stop - across, stop, similarity
                option = score + (len(a) + len(b)) * (similarity - 0.5), (*chain, link)
                closed[row, column] = _better(option, closed.get((row, column), option))
                here[column] = _better(best[-1][column], closed[row, column])
        best.append(list(accumulate(here, _better)))
    return [Match(range(a, b), range(c, d), similarity) for a, b, c, d, similarity in reach(len(rows), len(columns))[1]]


def _better(rival: _Chain, holder: _Chain) -> _Chain:
    """Ties are common, and go to the simpler shape."""
    return rival if rival[0] > holder[0] else holder


def _edges(words: Sequence[str], stretch: range) -> tuple[Sequence[int], dict[int, dict[int, str]]]:
    """The places to search. And for 1 to 3 words in a row: their letters, by how many places they reach to."""
    places = stretch if len(stretch) <= 2 * _EDGE_WORDS else [*stretch[:_EDGE_WORDS], *stretch[-_EDGE_WORDS:]]
    phrases: dict[int, dict[int, str]] = {1: {}, 2: {}, 3: {}}
    for count, by_end in phrases.items():
        for end, (first, last) in enumerate(zip(places, places[count - 1 :], strict=False), start=count):
            if last - first < count:
                by_end[end] = "".join(words[first : last + 1])
    return places, phrases
