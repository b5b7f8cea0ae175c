"""A back-off n-gram model, as a trie in flat arrays."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import pairwise

import numpy as np

from speechconf.search.letters import plain_words, starting_with

START, END, UNKNOWN = "<s>", "</s>", "<unk>"
# The rows of the last word, the last two and so on, each in the table of its order. -1 is for one that is not there.
Context = tuple[int, ...]
_LN_10 = math.log(10)
# ARPA files give what cannot happen -99. A search must be able to outweigh even that.
_LEAST_LOG10 = -10.0


@dataclass(frozen=True, slots=True)
class Table:
    """The n-grams of one order, sorted. `contexts` has the row of each one's other words in the order below."""

    contexts: np.ndarray
    words: np.ndarray
    log10_probs: np.ndarray
    log10_backoffs: np.ndarray


def search_key(word: str) -> str:
    """What a search must spell to mean this word. Marks such as `<s>` and `[noise]` get a key that none can."""
    is_mark = word[0] + word[-1] in ("<>", "[]")
    return f" {word.lower()}" if is_mark else " ".join(plain_words(word))


class NgramModel:
    """See `speechconf.load_lm`. Word ids follow the sorted `keys`, so the words with a prefix are a range of ids.

    Scores are natural logarithms. Of several words with one key, such as "Bill" and "bill", the likeliest counts.
    """

    def __init__(self, keys: list[str], tables: Sequence[Table]) -> None:
        self.order, self._keys = len(tables), keys
        self._prob_arrays = [table.log10_probs for table in tables]
        # Single items are read several times as fast through a memoryview.
        self._words = [table.words.data for table in tables]
        self._probs = [table.log10_probs.data for table in tables]
        self._backoffs = [table.log10_backoffs.data for table in tables[:-1]]
        self._firsts = [
            np.searchsorted(table.contexts, np.arange(len(lower.words) + 1, dtype=np.int32)).astype(np.int32).data
            for lower, table in pairwise(tables)
        ]
        start, self._end, self._unknown = (self._ids(search_key(mark)) for mark in (START, END, UNKNOWN))
        self.start: Context = tuple(start[:1])[: self.order - 1]
        self._rarest = float(np.min(tables[0].log10_probs, where=tables[0].log10_probs > -90, initial=0)) * _LN_10
        self._range = lru_cache(2**16)(self._range_of)
        self.unknown = lru_cache(2**12)(self._unknown_word)

    @cached_property
    def commonest(self) -> list[str]:
        """The keys of some hundreds of words, without the marks."""
        keys = (self._keys[id] for id in np.argsort(-self._prob_arrays[0], kind="stable")[:500])
        return [key for key in keys if key[:1].strip()]

    def word(self, context: Context, key: str) -> tuple[Context, float] | None:
        """The context after a word, and its log-probability. `None` says that the model lacks it."""
        return max((self._score(context, id) for id in self._ids(key)), key=lambda found: found[1], default=None)

    def end(self, context: Context) -> float:
        return max(self._score(context, self._end[0])[1], _LEAST_LOG10 * _LN_10) if self._end else 0.0

    def best(self, context: Context, prefix: str) -> float:
        """No word that starts with `prefix` has a higher log-probability."""
        first, last, best = self._range(prefix)
        for order, row in enumerate(context if first < last else (), start=1):
            if row >= 0:
                words, firsts = self._words[order], self._firsts[order - 1]
                low = bisect_left(words, first, firsts[row], firsts[row + 1])
                high = bisect_left(words, last, low, firsts[row + 1])
                best += self._backoffs[order - 1][row]
                if high - low > 64:
                    best = max(best, float(self._prob_arrays[order][low:high].max()))
                elif low < high:
                    best = max(best, *self._probs[order][low:high])
        return best * _LN_10

    def _unknown_word(self, context: Context) -> tuple[Context, float]:
        if self._unknown and self._probs[0][self._unknown[0]] > -90:
            return self._score(context, self._unknown[0])
        return (), self._rarest  # A closed vocabulary.

    def _ids(self, key: str) -> range:
        first = bisect_left(self._keys, key)
        return range(first, bisect_right(self._keys, key, first))

    def _range_of(self, prefix: str) -> tuple[int, int, float]:
        first, last = starting_with(self._keys, prefix)
        return first, last, float(self._prob_arrays[0][first:last].max()) if first < last else -math.inf

    def _score(self, context: Context, id: int) -> tuple[Context, float]:
        rows, log10_prob = [id], self._probs[0][id]
        for order, row in enumerate(context, start=1):
            rows.append(-1)
            if row >= 0:
                words, last = self._words[order], self._firsts[order - 1][row + 1]
                found = bisect_left(words, id, self._firsts[order - 1][row], last)
                if found < last and words[found] == id:
                    rows[-1], log10_prob = found, self._probs[order][found]
                else:
                    log10_prob += self._backoffs[order - 1][row]
        del rows[self.order - 1 :]
        while rows and rows[-1] < 0:  # So that contexts which predict alike are equal.
            rows.pop()
        return tuple(rows), log10_prob * _LN_10
