"""The ARPA format. A file may have many millions of lines, so it is read in blocks, with no step for each line."""

import gzip
import os
import re
import zlib
from array import array
from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import IO

import numpy as np

from speechconf.decoding.ngrams.model import NgramModel, Table, search_key
from speechconf.errors import DataError

_BLOCK_BYTES = 2**19
_HEADER_LINES = 1000
_IS_SPACE = np.isin(np.arange(256), list(b" \t\n\r\v\f"))
# The number of the first line, and whole lines.
_Block = tuple[int, bytes]


class _LineError(Exception):
    """Its arguments are a line's number and what is wrong there."""


def read_arpa(path: str | os.PathLike[str]) -> NgramModel:
    """Load a word n-gram model from an ARPA file, which may be gzipped, to pass as `lm=`."""
    try:
        with Path(path).open("rb") as file:
            return _parse(gzip.open(file) if file.peek(2)[:2] == b"\x1f\x8b" else file)  # type: ignore[arg-type]
    except _LineError as error:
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
    counts, number = _header(file)
    spellings: list[bytes] = []
    tables: list[Table] = []
    codes: list[np.ndarray] = []  # For each order, context row * vocabulary size + word: sorted, to find rows by.
    vocabulary = _Vocabulary([])
    for order, group in groupby(_blocks(file, number + 1, len(counts)), itemgetter(0)):
        # These grow in place. Thousands of small arrays would leave the heap twice the size of the model.
        columns: list[array] = [array("I"), array("q"), array("f"), array("f")]
        for _, block in group:
            lines, words, probs, backoffs = _fields(block, order)
            number = int(lines[-1]) if len(lines) else block[0]
            if order == 1:
                spellings += words[0]
            found = _hashes(words[0]) if order == 1 else _codes(lines, words, vocabulary, codes)
            for column, values in zip(columns, (lines, found, probs, backoffs), strict=True):
                column.frombytes(values.tobytes())
        lines, found, probs, backoffs = (np.asarray(columns.pop(0)) for _ in range(4))
        if len(lines) != (stated := counts[order - 1]):
            raise _LineError(number, f"{len(lines):,} {order}-grams end here, and the header says {stated:,}.")
        if order == 1:
            vocabulary = _Vocabulary(spellings)
            found = vocabulary.ids(spellings, lines)
        rows = np.argsort(found)
        codes.append(found := found[rows])
        if len(repeats := np.flatnonzero(found[1:] == found[:-1])):
            first, second = sorted(lines[rows[repeats[0] : repeats[0] + 2]])
            raise _LineError(second, f"line {first} has the same {order}-gram.")
        contexts, last_words = (divide(found, counts[0]).astype(np.int32) for divide in (np.floor_divide, np.mod))
        tables.append(Table(contexts, last_words, probs[rows], backoffs[rows if order < len(counts) else rows[:0]]))
    return NgramModel(vocabulary.keys, tables)


class _Vocabulary:
    """Numbers words in the order of their keys. It finds them by hash: a large dict misses the cache for each."""

    def __init__(self, words: list[bytes]) -> None:
        named = sorted((search_key(word.decode(errors="replace")), word) for word in words)
        self.keys = [key for key, _ in named]
        self._hashes, self._ids = np.unique(_hashes([word for _, word in named]), return_index=True)

    def ids(self, words: list[bytes], lines: np.ndarray) -> np.ndarray:
        rows = _rows(self._hashes, _hashes(words))
        if len(absent := np.flatnonzero(rows < 0)):
            raise _LineError(lines[absent[0]], f"{_shown(words[absent[0]])} is not among the 1-grams.")
        return self._ids[rows]


def _header(file: IO[bytes]) -> tuple[list[int], int]:
    """The count of each order, and the number of the line that opens the 1-grams."""
    counts: list[int] | None = None
    for number in range(1, _HEADER_LINES):
        if not (raw := file.readline(_BLOCK_BYTES)):
            break
        line = raw.decode("utf-8-sig", errors="replace").strip().lower()
        if line == "iarpa":  # It has the look of ARPA, with other numbers.
            raise _LineError(number, "this is IRSTLM's own format. Convert it with `compile-lm --text=yes`.")
        if counts is None:
            counts = [] if line == "\\data\\" else None
        elif line == "\\1-grams:" and counts and counts[0]:
            return counts, number
        elif found := re.fullmatch(rf"ngram\s+{len(counts) + 1}\s*=\s*(\d{{1,9}})", line):
            counts.append(int(found[1]))
        elif line:
            raise _LineError(number, f"expected 'ngram {len(counts) + 1}=COUNT', or 1-grams, but found {line[:40]!r}.")
    if counts is not None:
        raise _LineError(number, "the file ends within its header. Copy or build it again.")
    raise _LineError(
        1,
        "there is no \\data\\ line, so this is not an ARPA file in UTF-8. KenLM's binary files are not read. "
        "To make a model from text, run `speechconf lm`.",
    )


def _blocks(file: IO[bytes], number: int, orders: int) -> Iterator[tuple[int, _Block]]:
    """Each order, with at least one block of its lines."""
    order = 1
    while block := file.read(_BLOCK_BYTES) + file.readline(_BLOCK_BYTES):
        while b"\\" in block and (heading := re.search(rb"(?m)^[ \t]*(\\.*)\n?", block)):
            yield order, (number, block[: heading.start()])
            number += block.count(b"\n", 0, heading.start())
            order += 1
            expected = f"\\{order}-grams:" if order <= orders else "\\end\\"
            if (found := heading[1].decode(errors="replace").strip()).lower() != expected:
                raise _LineError(number, f"expected {expected} but found {found[:40]}.")
            if order > orders:
                return
            number, block = number + 1, block[heading.end() :]
        yield order, (number, block)
        number += block.count(b"\n")
    raise _LineError(number, "the file ends without \\end\\. Copy or build it again.")


def _fields(block: _Block, order: int) -> tuple[np.ndarray, list[list[bytes]], np.ndarray, np.ndarray]:
    """For the lines that are not blank: their numbers, each column of words, the probabilities and the back-offs."""
    number, text = block
    characters = np.frombuffer(b" " + text + b"\n", np.uint8)
    spaces = _IS_SPACE[characters]
    ends = np.searchsorted(np.flatnonzero(spaces[:-1] > spaces[1:]), np.flatnonzero(characters == ord("\n")))
    sizes = np.diff(ends, prepend=0)
    rows = np.flatnonzero(sizes)
    lines, firsts, sizes = (number + rows).astype(np.uint32), (ends - sizes)[rows], sizes[rows]
    if len(odd := lines[(sizes <= order) | (sizes > order + 2)]):
        raise _LineError(odd[0], f"expected a log-probability, {order} word{'s' * (order > 1)} and perhaps a back-off.")
    fields = np.fromiter(text.split(), object, ends[-1])
    probs, backoffs = _numbers(fields[firsts], lines), np.zeros(len(rows), np.float32)
    full = sizes == order + 2
    backoffs[full] = _numbers(fields[firsts[full] + order + 1], lines[full])
    if len(odd := lines[~((probs <= 1e-3) & (backoffs < 99))]):
        raise _LineError(odd[0], "expected logarithms: a probability's is 0 or less, and a back-off's is finite.")
    return lines, [fields[firsts + 1 + k].tolist() for k in range(order)], probs, backoffs


def _numbers(fields: np.ndarray, lines: np.ndarray) -> np.ndarray:
    rest = iter(fields.tolist())
    try:
        return np.fromiter(map(float, rest), np.float64, len(fields)).clip(-99, 99).astype(np.float32)
    except ValueError:
        row = len(fields) - len(list(rest)) - 1
        raise _LineError(lines[row], f"{_shown(fields[row])} is not a number.") from None


def _codes(lines: np.ndarray, words: list[list[bytes]], vocabulary: _Vocabulary, codes: list[np.ndarray]) -> np.ndarray:
    found, *others = (vocabulary.ids(column, lines) for column in words)
    for known, ids in enumerate(others, start=1):
        if known > 1 and len(absent := lines[(found := _rows(codes[known - 1], found)) < 0]):
            raise _LineError(absent[0], f"its first {known} words are not among the {known}-grams.")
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


def _hashes(words: list[bytes]) -> np.ndarray:
    return np.fromiter(map(hash, words), np.int64, len(words))


def _shown(field: bytes) -> str:
    return repr(field[:40].decode(errors="replace"))
