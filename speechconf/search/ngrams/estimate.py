"""Estimates an n-gram model with interpolated, modified Kneser-Ney smoothing (Chen and Goodman, 1998)."""

from array import array
from collections import defaultdict
from collections.abc import Iterable
from itertools import count

import numpy as np

from speechconf.errors import DataError
from speechconf.search.letters import composed, plain_words
from speechconf.search.ngrams.model import END, START, UNKNOWN, Table

MAX_WORDS = 50_000_000
_START, _END = 1, 2
# For counts of 0, 1, 2 and more, where a text is too small or too regular to estimate them from.
_USUAL_DISCOUNTS = np.array([0, 0.5, 1, 1.5])


def estimate(sentences: Iterable[str], order: int) -> tuple[list[str], list[Table]]:
    """The words, without case or punctuation, and the table of each order. Nothing is pruned."""
    ids = defaultdict(count(3).__next__, {UNKNOWN: 0, START: _START, END: _END})
    running = array("i")
    for sentence in sentences:
        for mark in START, END, UNKNOWN, UNKNOWN.upper():
            sentence = sentence.replace(mark, " ")
        if words := plain_words(sentence):
            running.extend([_START, *map(ids.__getitem__, words), _END])
        if len(running) > MAX_WORDS:
            raise DataError(f"The text has over {MAX_WORDS:,} words. Use less, or make the ARPA file with KenLM.")
    if not running:
        raise DataError("The text has no words to build a language model from.")
    levels, size = _levels(np.frombuffer(running, np.int32), len(ids), order), len(ids)

    tables: list[Table] = []
    lower = np.array([1 / (size - 1)])
    while levels:
        contexts, last_words, counts, suffixes = levels.pop(0)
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


def _levels(text: np.ndarray, size: int, order: int) -> list[tuple[np.ndarray, ...]]:
    """For each order: its n-grams' contexts, last words, counts, and rows one order down without the first word."""
    zeros = np.zeros(size, np.int32)
    counts = np.bincount(text[text != _START], minlength=size)
    levels: list[tuple[np.ndarray, ...]] = [(zeros, np.arange(size), counts, zeros)]
    opens = np.arange(size) == _START
    rows = text.copy()  # Of the n-gram that ends at each word, or -1.
    for _ in range(1, order):
        ends = np.append(False, (rows[:-1] >= 0) & (text[1:] != _START))
        codes = rows[:-1][ends[1:]].astype(np.int64) * size + text[ends]
        codes, inverse, counts = np.unique(codes, return_inverse=True, return_counts=True)
        suffixes = np.zeros(len(codes), np.int32)
        suffixes[inverse] = rows[ends]
        rows[ends], rows[~ends] = inverse, -1
        # A shorter n-gram counts by how many words come before it, if any can.
        levels[-1][2][~opens] = np.bincount(suffixes, minlength=len(opens))[~opens]
        contexts, last_words = (column.astype(np.int32) for column in np.divmod(codes, size))
        levels.append((contexts, last_words, counts, suffixes))
        opens = opens[contexts]
    return levels


def _discounts(counts: np.ndarray) -> np.ndarray:
    n = np.bincount(counts.clip(max=5), minlength=6)[1:5]
    if not n[:3].all():
        return _USUAL_DISCOUNTS
    k = np.arange(1, 4)
    discounts = k - (k + 1) * n[0] / (n[0] + 2 * n[1]) * n[1:] / n[:3]
    return np.append(0, discounts) if (discounts > 0).all() else _USUAL_DISCOUNTS
