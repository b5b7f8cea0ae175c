"""cpWER: the errors when each speaker's words are joined, under the matching of speakers that gives the fewest."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import product

from speechconf.scoring.alignment import Batch
from speechconf.scoring.score import Score, align, total
from speechconf.text.normalize import Normalization

type Turns = Iterable[tuple[str | None, str]]


def cpwer(
    references: Sequence[Turns],
    hypotheses: Sequence[Turns],
    *,
    normalize: Normalization = "basic",
    cer: bool = False,
    keep_markup: bool = False,
) -> Score:
    """Each side has an item a recording, which is its turns in order of time, each as a speaker and a text.

    The words of a speaker who is left over count as deletions or insertions.
    """
    chosen = []
    for reference, hypothesis in zip(references, hypotheses, strict=True):
        ours, theirs = _by_speaker(reference), _by_speaker(hypothesis)
        pairs = list(dict.fromkeys(product([*ours, ""], [*theirs, ""])))
        batches, _ = align([a for a, _ in pairs], [b for _, b in pairs], normalize, cer, keep_markup)
        aligned = dict(zip(pairs, (one for batch in batches for one in batch.alignments()), strict=True))
        if len(ours) > len(theirs):  # The side with fewer speakers chooses, so the time grows with its square only.
            ours, theirs, aligned = theirs, ours, {(b, a): one for (a, b), one in aligned.items()}
        columns = _assignment([[len(aligned[a, b].edits) - len(aligned["", b].edits) for b in theirs] for a in ours])
        partners = dict(zip(columns, ours, strict=True))
        chosen += [aligned[partners.get(column, ""), text] for column, text in enumerate(theirs or [""])]
    return total([Batch.of(chosen)], normalize, cer, Counter())


def _by_speaker(turns: Turns) -> list[str]:
    texts = defaultdict(list)
    for speaker, text in turns:
        texts[speaker].append(text)
    return ["\n".join(own) for own in texts.values()]


def _assignment(costs: Sequence[Sequence[int]]) -> list[int]:
    """A column for each row, at the least total cost, by the Hungarian method. There must be enough columns."""
    size = len(costs[0]) if costs else 0
    row_of: dict[int, int] = {}
    prices = [0.0] * size
    for row in range(len(costs)):
        # The cheapest chain of reassignments that frees a column for this row, by Dijkstra's search.
        distance, before, unseen = [math.inf] * size, [-1] * size, set(range(size))
        column, current, offset = -1, row, 0.0
        while True:
            for other in unseen:
                if (length := offset + costs[current][other] + prices[other]) < distance[other]:
                    distance[other], before[other] = length, column
            unseen.remove(column := min(unseen, key=distance.__getitem__))
            if column not in row_of:
                break
            current = row_of[column]
            offset = distance[column] - costs[current][column] - prices[column]
        for seen in set(range(size)) - unseen:
            prices[seen] += distance[column] - distance[seen]
        while column >= 0:
            row_of[column], column = row_of.get(before[column], row), before[column]
    return sorted(row_of, key=row_of.__getitem__)
