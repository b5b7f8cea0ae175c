"""The ARPA format. A file may have many millions of lines, so it is read in blocks, with no step for each line."""

import gzip
import os
import re
import zlib
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import IO, Any

import numpy as np

from speechconf.decoding.ngrams.model import NgramModel, Table, search_key
from speechconf.errors import DataError

_BLOCK_BYTES = 2**20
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
    ids: dict[bytes, int] = {}
    keys: list[str] = []
    tables: list[Table] = []
    codes: list[np.ndarray] = []  # For each order, context row * vocabulary size + word: sorted, to find rows by.
    for order, group in groupby(_blocks(file, number + 1, len(counts)), itemgetter(0)):
        columns: list[list[np.ndarray]] = [[], [], [], []]
        for _, block in group:
            lines, words, probs, backoffs = _fields(block, order)
            number = int(lines[-1]) if len(lines) else block[0]
            found = words[0] if order == 1 else _codes(lines, words, ids, codes)
            for column, values in zip(columns, (lines, found, probs, backoffs), strict=True):
                column.append(values)
        lines, found, probs, backoffs = (np.concatenate(columns.pop(0)) for _ in range(4))
        if len(lines) != counts[order - 1]:
            raise _LineError(
                number, f"{len(lines):,} {order}-grams end here, and the header says {counts[order - 1]:,}."
            )
        if order == 1:
            named = sorted((search_key(word.decode(errors="replace")), word) for word in set(found))
            keys, ids = [key for key, _ in named], {word: id for id, (_, word) in enumerate(named)}
            found = _converted(ids.__getitem__, found, np.int64, lines, "")
        rows = np.argsort(found, kind="stable")
        codes.append(found := found[rows])
        if len(repeats := np.flatnonzero(found[1:] == found[:-1])):
            raise _LineError(lines[rows[repeats[0] + 1]], f"line {lines[rows[repeats[0]]]} has the same {order}-gram.")
        contexts, last_words = (part.astype(np.int32) for part in (found // len(ids), found % len(ids)))
        tables.append(Table(contexts, last_words, probs[rows], backoffs[rows if order < len(counts) else rows[:0]]))
    return NgramModel(keys, tables)


def _header(file: IO[bytes]) -> tuple[list[int], int]:
    """The count of each order, and the number of the line that opens the 1-grams."""
    counts: list[int] | None = None
    for number in range(1, _HEADER_LINES):
        if not (raw := file.readline(_BLOCK_BYTES)):
            break
        line = raw.decode("utf-8-sig", errors="replace").strip().lower()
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


def _fields(block: _Block, order: int) -> tuple[np.ndarray, list[np.ndarray], np.ndarray, np.ndarray]:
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
    probs, backoffs = _converted(float, fields[firsts], np.float32, lines, "a number"), np.zeros(len(rows), np.float32)
    full = sizes == order + 2
    backoffs[full] = _converted(float, fields[firsts[full] + order + 1], np.float32, lines[full], "a number")
    if len(odd := lines[~((probs <= 1e-3) & (backoffs < 99))]):
        raise _LineError(odd[0], "expected logarithms: a probability's is 0 or less, and a back-off's is finite.")
    return lines, [fields[firsts + 1 + k] for k in range(order)], probs.clip(-99), backoffs.clip(-99)


def _codes(lines: np.ndarray, words: list[np.ndarray], ids: dict[bytes, int], codes: list[np.ndarray]) -> np.ndarray:
    found, *others = (_converted(ids.__getitem__, column, np.int64, lines, "among the 1-grams") for column in words)
    for order, column in enumerate(others):
        if order:
            rows = np.empty_like(found)
            ascending = np.argsort(found)  # In this order the search stays within the cache.
            rows[ascending] = np.searchsorted(codes[order], found[ascending])
            present = rows < len(codes[order])
            present[present] = codes[order][rows[present]] == found[present]
            if not present.all():
                raise _LineError(
                    lines[~present][0], f"its first {order + 1} words are not among the {order + 1}-grams."
                )
            found = rows
        found = found * len(ids) + column
    return found


def _converted(convert: Callable[[bytes], Any], fields: np.ndarray, dtype: type, lines: np.ndarray, kind: str) -> Any:
    rest = iter(fields.tolist())
    try:
        with np.errstate(over="ignore"):
            return np.fromiter(map(convert, rest), dtype, len(fields))
    except (ValueError, KeyError):
        row = len(fields) - len(list(rest)) - 1
        raise _LineError(lines[row], f"{fields[row][:40].decode(errors='replace')!r} is not {kind}.") from None
