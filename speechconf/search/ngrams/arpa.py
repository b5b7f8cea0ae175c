"""Writes an n-gram model in the ARPA format, and builds its tables from such a file."""

import gzip
import os
import zlib
from array import array
from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import IO

import numpy as np

from speechconf.errors import DataError
from speechconf.search.ngrams.blocks import Block, LineError, read_blocks, read_header
from speechconf.search.ngrams.model import NgramModel, Table, search_key


def read_arpa(path: str | os.PathLike[str]) -> NgramModel:
    """Load a word n-gram model from an ARPA file, which may be gzipped, to pass as `lm=`."""
    try:
        with Path(path).open("rb") as file:
            return _parse(gzip.open(file) if file.peek(2)[:2] == b"\x1f\x8b" else file)  # type: ignore[arg-type]
    except LineError as error:
        raise DataError(f"{path}, line {error.args[0]}: {error.args[1]}") from None
    except (OSError, EOFError, zlib.error) as error:
        raise DataError(
            f"Cannot read {path}: {getattr(error, 'strerror', 0) or error}. Give a whole ARPA file."
        ) from None


def arpa_text(words: Sequence[str], tables: Sequence[Table]) -> Iterator[str]:
    yield "\\data\\\n" + "".join(f"ngram {n}={len(table.words)}\n" for n, table in enumerate(tables, start=1))
    names = np.array(words, object)
    for order, table in enumerate(tables, start=1):
        yield f"\n\\{order}-grams:\n"
        line = "{:.7g}\t" + " ".join(["{}"] * order) + ("\t{:.7g}\n" if order < len(tables) else "\n")
        for first in range(0, len(table.words), 2**16):
            own = rows = np.arange(first, min(first + 2**16, len(table.words)))
            columns = [table.log10_backoffs[own].tolist()]
            for lower in tables[order - 1 :: -1]:
                columns.insert(0, names[lower.words[rows]])
                rows = lower.contexts[rows]
            yield "".join(map(line.format, table.log10_probs[own].tolist(), *columns))
    yield "\n\\end\\\n"


def _parse(file: IO[bytes]) -> NgramModel:
    counts, number = read_header(file)
    spellings: list[bytes] = []
    tables: list[Table] = []
    codes: list[np.ndarray] = []  # For each order, context row * vocabulary size + word: sorted, to find rows by.
    vocabulary = None
    for order, blocks in groupby(read_blocks(file, number + 1, len(counts)), attrgetter("order")):
        # These grow in place. Thousands of small arrays would leave the heap twice the size of the model.
        columns: list[array] = [array("I"), array("q"), array("f"), array("f")]
        for block in blocks:
            number = int(block.lines[-1]) if len(block.lines) else block.first_line
            if not vocabulary:
                spellings += map(block.fields.__getitem__, (block.firsts + 1).tolist())
            found = _codes(block, vocabulary, codes) if vocabulary else block.word_hashes(0)
            for column, values in zip(columns, (block.lines, found, *block.logarithms()), strict=True):
                column.frombytes(values.tobytes())
        lines, found, probs, backoffs = (np.asarray(columns.pop(0)) for _ in range(4))
        if len(lines) != (stated := counts[order - 1]):
            raise LineError(number, f"{len(lines):,} {order}-grams end here, and the header says {stated:,}.")
        if not vocabulary:
            vocabulary = _Vocabulary(spellings, found)
            found = vocabulary.ids(found)
        rows = np.argsort(found)
        codes.append(found := found[rows])
        if len(repeats := np.flatnonzero(found[1:] == found[:-1])):
            first, second = sorted(lines[rows[repeats[0] : repeats[0] + 2]])
            raise LineError(second, f"line {first} has the same {order}-gram.")
        contexts, last_words = (divide(found, counts[0]).astype(np.int32) for divide in (np.floor_divide, np.mod))
        tables.append(Table(contexts, last_words, probs[rows], backoffs[rows if order < len(counts) else rows[:0]]))
    assert vocabulary
    return NgramModel(vocabulary.keys, tables)


class _Vocabulary:
    """Numbers words in the order of their keys, and finds them by their hashes."""

    def __init__(self, words: list[bytes], hashes: np.ndarray) -> None:
        named = sorted((search_key(word.decode(errors="replace")), word, row) for row, word in enumerate(words))
        self.keys = [key for key, _, _ in named]
        self._hashes = hashes[[row for _, _, row in named]]
        self._ordered, self._ordered_ids = np.unique(self._hashes, return_index=True)
        # Most words have a slot to themselves, and need no search.
        self._slots = np.zeros(4 << len(words).bit_length(), np.int32)
        self._slots[self._ordered & len(self._slots) - 1] = self._ordered_ids

    def ids(self, hashes: np.ndarray) -> np.ndarray:
        """-1 stands for a word that is not there."""
        ids = self._slots[hashes & len(self._slots) - 1].astype(np.int64)
        others = np.flatnonzero(self._hashes[ids] != hashes)
        rows = _rows(self._ordered, hashes[others])
        ids[others] = np.where(rows < 0, -1, self._ordered_ids[rows])
        return ids


def _codes(block: Block, vocabulary: _Vocabulary, codes: list[np.ndarray]) -> np.ndarray:
    found = np.zeros(len(block.lines), np.int64)
    for place in range(block.order):
        if place > 1:
            found = _rows(codes[place - 1], found)
            block.require(found >= 0, f"its first {place} words are not among the {place}-grams.")
        ids = vocabulary.ids(block.word_hashes(place))
        block.require(ids >= 0, "{} is not among the 1-grams.", 1 + place)
        found = found * len(vocabulary.keys) + ids
    return found


def _rows(ordered: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The place of each value in a sorted array, or -1."""
    rows = np.full(len(values), -1)
    if len(ordered):
        ascending = np.argsort(values)  # In this order the search stays within the cache.
        places = np.searchsorted(ordered[:-1], values[ascending])
        rows[ascending] = np.where(ordered[places] == values[ascending], places, -1)
    return rows
