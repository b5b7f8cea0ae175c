"""Estimates an n-gram model with interpolated, modified Kneser-Ney smoothing (Chen and Goodman, 1998)."""

from array import array
from collections.abc import Iterable

import numpy as np

from speechconf.decoding.letters import composed, plain_words
from speechconf.decoding.ngrams.model import END, START, UNKNOWN, Table
from speechconf.errors import DataError

MAX_WORDS = 50_000_000
_START, _END = 1, 2
# For counts of 0, 1, 2 and more, where a text is too small or too regular to estimate them from.
_USUAL_DISCOUNTS = np.array([0, 0.5, 1, 1.5])


def estimate(sentences: Iterable[str], order: int) -> tuple[list[str], list[Table]]:
    """The words, without case or punctuation, and the table of each order. Nothing is pruned."""
    ids = {UNKNOWN: 0, START: _START, END: _END}
    running = array("i")
    for sentence in sentences:
        for mark in START, END, UNKNOWN, UNKNOWN.upper():
            sentence = sentence.replace(mark, " ")
        if words := plain_words(sentence):
            running.extend([_START, *(ids.setdefault(word, len(ids)) for word in words), _END])
        if len(running) > MAX_WORDS:
            raise DataError(f"The text has over {MAX_WORDS:,} words. Use less, or make the ARPA file with KenLM.")
    if not running:
        raise DataError("The text has no words to build a language model from.")
    text, size = np.frombuffer(running, np.int32), len(ids)

    # For each order: its n-grams' contexts, last words, counts, and rows without their first word in the order below.
    zeros = np.zeros(size, np.int64)
    levels = [(zeros, np.arange(size), np.bincount(text, minlength=size), zeros)]
    opens = [np.arange(size) == _START]
    rows = text.astype(np.int64)  # Of the n-gram that ends at each word, or -1.
    for _ in range(1, order):
        ends = 1 + np.flatnonzero((rows[:-1] >= 0) & (text[1:] != _START))
        codes, firsts, inverse, counts = np.unique(rows[ends - 1] * size + text[ends], True, True, True)
        levels.append((codes // size, codes % size, counts, rows[ends[firsts]]))
        opens.append(opens[-1][codes // size])
        rows = np.full(len(text), -1)
        rows[ends] = inverse

    tables: list[Table] = []
    lower = np.array([1 / (size - 1)])
    for n, (contexts, last_words, counts, suffixes) in enumerate(levels):
        if n + 1 < order:  # A shorter n-gram counts by how many words come before it, if any can.
            counts = np.where(opens[n], counts, np.bincount(levels[n + 1][3], minlength=len(counts)))
        if n == 0:
            counts[_START] = 0
        discounts = _discounts(counts)[counts.clip(max=3)]
        totals = np.bincount(contexts, counts, len(lower))
        backoffs = np.divide(
            np.bincount(contexts, discounts, len(lower)), totals, np.ones(len(lower)), where=totals > 0
        )
        lower = (counts - discounts) / totals[contexts] + backoffs[contexts] * lower[suffixes]
        if tables:
            tables[-1].log10_backoffs[:] = np.log10(backoffs)
        tables.append(Table(contexts, last_words, np.log10(lower), np.zeros(len(lower))))
    tables[0].log10_probs[_START] = -99
    return list(map(composed, ids)), tables


def _discounts(counts: np.ndarray) -> np.ndarray:
    n = np.bincount(counts.clip(max=5), minlength=6)[1:5]
    if not n[:3].all():
        return _USUAL_DISCOUNTS
    k = np.arange(1, 4)
    discounts = k - (k + 1) * n[0] / (n[0] + 2 * n[1]) * n[1:] / n[:3]
    return np.append(0, discounts) if (discounts > 0).all() else _USUAL_DISCOUNTS
