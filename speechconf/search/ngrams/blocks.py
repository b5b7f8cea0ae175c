"""The lines of an ARPA file. There may be many millions, so they come in blocks, with no step for each line."""

import re
from collections.abc import Iterator
from typing import IO

import numpy as np

from speechconf.search.ngrams.fields import Fields

MAX_NGRAMS = 500_000_000
_BLOCK_BYTES = 2**19
_HEADER_LINES = 1000


class LineError(Exception):
    """Its arguments are a line's number and what is wrong there."""


class Block:
    """Lines of one order. Of those that are not blank, `lines` has the numbers, and `firsts` the first fields."""

    def __init__(self, order: int, first_line: int, text: bytes) -> None:
        self.order, self.first_line, self.fields = order, first_line, Fields(text)
        sizes = np.diff(self.fields.line_ends, prepend=0)
        rows = np.flatnonzero(sizes)
        self.lines, self.firsts = (first_line + rows).astype(np.uint32), (self.fields.line_ends - sizes)[rows]
        self._extras = sizes[rows] - order - 1
        words = f"{order} word{'s' * (order > 1)}"
        self.require(np.isin(self._extras, (0, 1)), f"expected a log-probability, {words} and perhaps a back-off.")

    def require(self, is_right: np.ndarray, message: str, column: int = 0) -> None:
        """`{}` in the message is the field in `column` of the first wrong line."""
        if not is_right.all():
            field = self.fields[int(self.firsts[row := is_right.argmin()]) + column]
            raise LineError(self.lines[row], message.format(repr(field[:40].decode(errors="replace"))))

    def word_hashes(self, place: int) -> np.ndarray:
        return self.fields.hashes(self.firsts + 1 + place).view(np.int64)

    def logarithms(self) -> tuple[np.ndarray, np.ndarray]:
        probs, backoffs = self._numbers(0, self._extras >= 0), self._numbers(self.order + 1, self._extras > 0)
        message = "expected logarithms: a probability's is 0 or less, and a back-off's is finite."
        self.require((probs <= 1e-3) & (backoffs < 99), message)
        return probs, backoffs

    def _numbers(self, column: int, has_it: np.ndarray) -> np.ndarray:
        numbers = np.zeros(len(has_it), np.float32)
        numbers[has_it] = self.fields.numbers(self.firsts[has_it] + column).clip(-99, 99)
        self.require(~np.isnan(numbers), "{} is not a number.", column)
        return numbers


def read_header(file: IO[bytes]) -> tuple[list[int], int]:
    """The count of each order, and the number of the line that opens the 1-grams."""
    counts: list[int] | None = None
    for number in range(1, _HEADER_LINES):
        if not (raw := file.readline(_BLOCK_BYTES)):
            break
        line = raw.decode("utf-8-sig", errors="replace").strip().lower()
        if line == "iarpa":  # It has the look of ARPA, with other numbers.
            raise LineError(number, "this is IRSTLM's own format. Convert it with `compile-lm --text=yes`.")
        if counts is None:
            counts = [] if line == "\\data\\" else None
        elif line == "\\1-grams:" and counts and counts[0]:
            return counts, number
        elif found := re.fullmatch(rf"ngram\s+{len(counts) + 1}\s*=\s*(\d{{1,18}})", line):
            counts.append(int(found[1]))
            if sum(counts) > MAX_NGRAMS:
                raise LineError(number, f"the model has over {MAX_NGRAMS:,} n-grams. Prune it.")
        elif line:
            raise LineError(number, f"expected 'ngram {len(counts) + 1}=COUNT', or 1-grams, but found {line[:40]!r}.")
    if counts is not None:
        raise LineError(number, "the file ends within its header. Copy or build it again.")
    raise LineError(
        1,
        "there is no \\data\\ line, so this is not an ARPA file in UTF-8. KenLM's binary files are not read. "
        "To make a model from text, run `speechconf lm`.",
    )


def read_blocks(file: IO[bytes], number: int, orders: int) -> Iterator[Block]:
    """At least one for each order."""
    order = 1
    while block := file.read(_BLOCK_BYTES) + file.readline(_BLOCK_BYTES):
        while b"\\" in block and (heading := re.search(rb"(?m)^[ \t]*(\\.*)\n?", block)):
            yield Block(order, number, block[: heading.start()])
            number += block.count(b"\n", 0, heading.start())
            order += 1
            expected = f"\\{order}-grams:" if order <= orders else "\\end\\"
            if (found := heading[1].decode(errors="replace").strip()).lower() != expected:
                raise LineError(number, f"expected {expected} but found {found[:40]}.")
            if order > orders:
                return
            number, block = number + 1, block[heading.end() :]
        yield (last := Block(order, number, block))
        number += len(last.fields.line_ends) - 1
    raise LineError(number, "the file ends without \\end\\. Copy or build it again.")
