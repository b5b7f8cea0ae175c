"""The beam that both heads' searches keep: which texts stay in it, and the best of them at the end."""

import heapq
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import count, pairwise
from operator import itemgetter

import numpy as np

from speechconf.results import Token
from speechconf.search.bias import BiasScorer, State

# Log-probabilities with their token ids, likeliest first.
Candidates = list[tuple[float, int]]
# For each place that a text's alignments have reached, their summed log-probability. A head defines its places.
Paths = dict[int, float]
# Token sequences, each with its score less the best one's, best first.
Ranking = Iterator[tuple[list[Token], float]]


@dataclass(slots=True, eq=False)
class Prefix:
    """A sequence of tokens, with the frames and the log-probability of its last one on its best alignment."""

    parent: "Prefix | None"
    key: int
    """The hash of its tokens."""
    tail: tuple[int, ...]
    """Its last few tokens."""
    frames: tuple[int, int]
    log_prob: float
    state: State
    settled: float
    bonus: float
    """All that the scorer adds for now: what is settled, and its estimate and lookahead for an unfinished word."""
    lookahead: float


class Beam:
    """At most `width` prefixes, which may be `slack` nats behind the best, and as much again for each doubling.

    A wider beam prunes less in every way, so a very wide one is exact.
    """

    def __init__(self, width: int, scorer: BiasScorer, slack: float) -> None:
        self.width, self._slack, self.margin = width, slack, slack * (1 + math.log2(width))
        self.root = Prefix(None, 0, (), (0, 0), 0.0, scorer.start, 0.0, 0.0, 0.0)
        self.entries: dict[int, tuple[Prefix, Paths]] = {0: (self.root, {0: 0.0})}
        self._scorer = scorer
        self._tail_tokens = max(2, width.bit_length() - 1)
        self._cutoff = -math.inf
        self._counted: list[float] = []
        self._tails: set[tuple[int, ...]] = set()
        # For a prefix, those that were merged into it for ending as it does, and by how much they were behind.
        self._merged: dict[int, dict[int, tuple[float, Prefix]]] = {}

    def restarted(self) -> "Beam":
        return Beam(self.width, self._scorer, self._slack)

    def candidates(self, log_probs: np.ndarray) -> list[Candidates]:
        """For each row of `(rows, vocabulary + 1)`, the tokens that may be of use. The blank is not among them."""
        log_probs = self._allowed(log_probs)
        floors = log_probs.max(1, keepdims=True) - self.margin - self._scorer.max_gain
        rows, ids = np.divmod(np.flatnonzero(log_probs[:, :-1] >= floors), log_probs.shape[1] - 1)
        values = log_probs[rows, ids]
        order = np.lexsort((-values, rows))
        pairs = list(zip(values[order].tolist(), ids[order].tolist(), strict=True))
        starts = np.searchsorted(rows, np.arange(len(log_probs) + 1)).tolist()
        return [pairs[start : min(end, start + 4 * self.width)] for start, end in pairwise(starts)]

    def candidates_after(
        self, prefixes: Sequence[Prefix], log_probs: Sequence[float], tokens: np.ndarray
    ) -> Iterator[tuple[int, Candidates]]:
        """`candidates` where each row follows a prefix of its own, for the rows that have any.

        A wide beam has thousands within its margin. So each row is held to the cutoff that those before it have left.
        """
        for prefix, paths in self.entries.values():
            self.count(prefix, max(paths.values()))
        tokens, gain = self._allowed(tokens), self._scorer.max_gain
        for row, peak in enumerate(tokens[:, :-1].max(1).tolist()):
            floor = max(self._cutoff - log_probs[row] - prefixes[row].bonus, peak - self.margin) - gain
            if peak >= floor:
                (ids,) = ((scores := tokens[row, :-1]) >= floor).nonzero()
                ids = ids[(-scores[ids]).argsort(kind="stable")[: 4 * self.width]]
                yield row, list(zip(scores[ids].tolist(), ids.tolist(), strict=True))

    def _allowed(self, log_probs: np.ndarray) -> np.ndarray:
        if banned := self._scorer.banned:
            log_probs = log_probs.copy()
            log_probs[:, banned] = -np.inf
        return log_probs

    def count(self, prefix: Prefix, log_prob: float) -> None:
        """Let `prefix` take up room until `prune`. Once the beam is full, what is behind all of it is cut off."""
        if prefix.tail not in self._tails:  # Those that end alike may be merged.
            self._tails.add(prefix.tail)
            heapq.heappush(self._counted, log_prob + prefix.bonus - prefix.lookahead)
            if len(self._counted) > self.width:
                self._cutoff = max(self._cutoff, heapq.heappop(self._counted))

    def admits(self, prefix: Prefix, log_prob: float) -> bool:
        return log_prob + prefix.bonus >= self._cutoff

    def add(self, prefix: Prefix, place: int, log_prob: float) -> None:
        """Count more alignments of `prefix`."""
        if (cutoff := log_prob + prefix.bonus - prefix.lookahead - self.margin) > self._cutoff:
            self._cutoff = cutoff
        if (entry := self.entries.get(prefix.key)) is None:
            self.entries[prefix.key] = prefix, {place: log_prob}
            return
        held, paths = entry
        if held is not prefix and log_prob > max(paths.values(), default=-math.inf):
            self.entries[prefix.key] = prefix, paths  # The same tokens, better timed.
        paths[place] = log_add(paths[place], log_prob) if place in paths else log_prob

    def extensions(
        self, prefix: Prefix, log_prob: float, candidates: Candidates, frames: tuple[int, int]
    ) -> Iterator[tuple[Prefix, float]]:
        """`prefix` with each token that may keep it in the beam, and the log-probability of that."""
        scorer, best_case = self._scorer, log_prob + prefix.bonus + self._scorer.max_gain
        for token_log_prob, token in candidates:
            if best_case + token_log_prob < self._cutoff:
                return
            state, settled, estimate, lookahead = scorer.step(prefix.state, token)
            settled += prefix.settled
            if log_prob + token_log_prob + (bonus := settled + estimate + lookahead) >= self._cutoff:
                key, tail = hash((prefix.key, token)), (*prefix.tail[1 - self._tail_tokens :], token)
                child = Prefix(prefix, key, tail, frames, token_log_prob, state, settled, bonus, lookahead)
                yield child, log_prob + token_log_prob

    def prune(self) -> None:
        """Keep the best, and of those that end alike only one, or the beam would fill up with old alternatives."""
        self._cutoff, self._counted, self._tails = -math.inf, [], set()
        if len(self.entries) == 1:
            return
        scored = [(total(paths) + prefix.bonus, prefix, paths) for prefix, paths in self.entries.values() if paths]
        scored.sort(key=itemgetter(0), reverse=True)
        # A lookahead bonus may be taken back, so the best without it sets the margin, and always stays.
        safe_score, safest, safe_paths = max(scored, key=lambda entry: entry[0] - entry[1].lookahead)
        cutoff = safe_score - safest.lookahead - self.margin
        ends: dict[object, tuple[float, Prefix]] = {}
        self.entries = {}
        for score, prefix, paths in scored:
            if score < cutoff or len(self.entries) == self.width:
                break
            end = prefix.state, prefix.tail, max(paths, key=paths.__getitem__)
            best_score, best = ends.setdefault(end, (score, prefix))
            if best is prefix:
                self.entries[prefix.key] = prefix, paths
            else:
                self._merged.setdefault(best.key, {}).setdefault(prefix.key, (best_score - score, prefix))
        self.entries.setdefault(safest.key, (safest, safe_paths))

    def ranking(self) -> Ranking:
        """What is in the beam, and what those would be with a merged prefix in the place of theirs."""
        order, seen = count(), set()
        heap: list[tuple[float, int, Prefix, list[Token]]] = [
            (-total(paths) - prefix.settled - self._scorer.finish(prefix.state), next(order), prefix, [])
            for prefix, paths in self.entries.values()
        ]
        heapq.heapify(heap)
        least = heap[0][0]
        while heap:
            cost, _, prefix, rest = heapq.heappop(heap)
            chain = []
            while prefix.parent:
                chain.append(prefix)
                prefix = prefix.parent
            chain.reverse()
            tokens = [Token(link.tail[-1], *link.frames, math.exp(link.log_prob)) for link in chain] + rest
            if (ids := tuple(token.id for token in tokens)) in seen:
                continue
            seen.add(ids)
            yield tokens, least - cost
            for length, link in enumerate(chain, start=1):
                rest = tokens[length:]
                for behind, other in self._merged.get(link.key, {}).values():
                    heapq.heappush(heap, (cost + behind, next(order), other, rest))


def total(paths: Paths) -> float:
    return reduce(log_add, paths.values())


def log_add(a: float, b: float) -> float:
    return a + math.log1p(math.exp(b - a)) if a > b else b + math.log1p(math.exp(a - b))
