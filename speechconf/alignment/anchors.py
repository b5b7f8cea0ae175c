"""Finds the runs of three equal words, which hardly occur by chance, that two texts have in the same order."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise

from rapidfuzz.distance import LCSseq

_RUN_WORDS = 3
# The search holds a bit for each pair of places, so it takes no more than the square of this at once.
_MOST_PLACES = 30_000
# In a whole book, any few words do occur by chance. So fewer runs than this, which are out of step with those on both
# sides by more words than that, are no anchor.
_SURE_RUNS, _OUTLIER_WORDS = 4, 60

# A place in the one text, and in the other.
_Pair = tuple[int, int]


def anchors(ours: Sequence[str], theirs: Sequence[str]) -> Iterator[_Pair]:
    """The words of those runs, in rising order on both sides."""
    last = -1, -1
    for i, j in _without_outliers(list(_common(_runs(ours), _runs(theirs)))):
        for step in range(_RUN_WORDS):
            if i + step > last[0] and j + step > last[1]:
                yield (last := (i + step, j + step))


def _runs(words: Sequence[str]) -> list[str]:
    return [" ".join(words[i : i + _RUN_WORDS]) for i in range(len(words) - _RUN_WORDS + 1)]


def _common(ours: list[str], theirs: list[str]) -> Iterator[_Pair]:
    """The longest common subsequence, or for long texts nearly that."""
    if len(ours) * len(theirs) <= _MOST_PLACES**2:
        for block in LCSseq.editops(ours, theirs).as_matching_blocks():
            yield from ((block.a + step, block.b + step) for step in range(block.size))
        return
    cuts = _cut_points(ours, theirs) or [(len(ours) // 2, len(theirs) // 2)]
    for (i, j), (next_i, next_j) in pairwise([(0, 0), *cuts, (len(ours), len(theirs))]):
        yield from ((i + a, j + b) for a, b in _common(ours[i:next_i], theirs[j:next_j]))


def _cut_points(ours: list[str], theirs: list[str]) -> list[_Pair]:
    """Places to cut both texts: a sample of the runs that each has once, as far as they are in the same order."""
    counts, their_counts = Counter(ours), Counter(theirs)
    unique = [run for run in ours[1:] if counts[run] == their_counts[run] == 1]  # A cut at 0 would gain nothing.
    sample = set(unique[:: 1 + len(unique) // _MOST_PLACES])
    rows, columns = ([i for i, run in enumerate(runs) if run in sample] for runs in (ours, theirs))
    return [(rows[a], columns[b]) for a, b in _common([ours[i] for i in rows], [theirs[j] for j in columns])]


def _without_outliers(pairs: list[_Pair]) -> list[_Pair]:
    groups = [(shift, list(group)) for shift, group in groupby(pairs, lambda pair: pair[0] - pair[1])]
    near = [False, *(abs(a - b) <= _OUTLIER_WORDS for (a, _), (b, _) in pairwise(groups)), False]
    kept = [group for n, (_, group) in enumerate(groups) if len(group) >= _SURE_RUNS or near[n] or near[n + 1]]
    return [pair for group in kept for pair in group] or pairs
