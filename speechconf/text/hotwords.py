"""Lists of hotwords, as a file, a manifest or a caller gives them."""

import logging
import os
import re
import unicodedata
from collections.abc import Iterable, Mapping
from itertools import islice
from numbers import Real
from pathlib import Path
from typing import NamedTuple

from speechconf.errors import DataError
from speechconf.text.files import read_lines
from speechconf.text.tables import Rows, filled_lines, plain_name, possible_headers, split_rows

logger = logging.getLogger(__name__)

MAX_WEIGHT = 10
MAX_CHARACTERS = 200
MAX_HOTWORDS = 250_000

_NUMBER = r"[-+]?(?!0\d)(?:\d+(?:[.,]\d*)?|\.\d+)(?:[eE][-+]?\d+)?|nan|inf"
_WEIGHTED = re.compile(rf"(.*?)([\t:：,;] *)[\"“]?({_NUMBER})[\"”]?")
# The end of "John 3:16", which is a weight only in a file whose other weights follow the same sign.
_TWO_NUMBERS = re.compile(r"(?<!\S)\d+[:,]\d+$")
_NOT_ONE_PHRASE = re.compile(r'^"[^"]*$|[\t;|]|\s:\S|,.*,|,[^\s\d]|:\s*[-+]?\d+\.\S*$')
_LIST_NUMBER = re.compile(r"^\d+[.)]\s+")
_TOTAL = re.compile(r"(?:grand |sub-?)?(?:totals?|totale|sum|summe|gesamt|somme|итого|合计|合計):?", re.IGNORECASE)
_CURLY_QUOTED = re.compile(r"[“„‘‚«]\s?(.+?)\s?[”“’‘»]")
_WORD_COLUMN = re.compile(r"(?:hot|key)?(?:word|phrase|term|text|name)s?")
_WEIGHT_COLUMN = re.compile(r"(?:weight|boost|score)s?")

GivenHotwords = os.PathLike[str] | Mapping[str, float] | Iterable[str | tuple[str, float]]


class Hotword(NamedTuple):
    """A word or a phrase as it is to be written, and how strongly the search favours it."""

    text: str
    weight: float = 1.0


def hotword_list(given: object) -> tuple[Hotword, ...]:
    """Check any of `GivenHotwords`."""
    if isinstance(given, os.PathLike):
        return _read(Path(given))
    if isinstance(given, str | bytes) or not isinstance(given, Iterable):
        raise DataError(
            f'the hotwords are {given!r}. Give a list, such as ["Javert"], or in Python the Path of a file.'
        )
    items = list(given.items() if isinstance(given, Mapping) else given)
    if len(items) > MAX_HOTWORDS:
        raise DataError(f"there are more than {MAX_HOTWORDS:,} hotwords. Keep those that are likely to be said.")
    return tuple(_checked(*i) if isinstance(i, tuple | list) and len(i) == 2 else _checked(i) for i in items)


def _checked(text: object, weight: object = 1.0) -> Hotword:
    if not isinstance(text, str) or not any(map(str.isalnum, text)):
        raise DataError(f"the hotword {text!r} is not a word or a phrase. Correct it, or remove it.")
    if len(text) > MAX_CHARACTERS:
        raise DataError(f"the hotword {text[:40]!r}... has over {MAX_CHARACTERS} characters. List each phrase apart.")
    if not isinstance(weight, float | Real) or not -MAX_WEIGHT <= float(weight) <= MAX_WEIGHT:
        raise DataError(
            f"the weight of {text!r} is {weight!r}. Give a number from -{MAX_WEIGHT} to {MAX_WEIGHT}: "
            "1 is the usual bonus, and 2 is for a word that is still missed."
        )
    return Hotword(unicodedata.normalize("NFC", " ".join(text.split())), float(weight))


def _read(path: Path) -> tuple[Hotword, ...]:
    lines = list(islice(filled_lines(read_lines(path)), MAX_HOTWORDS + 1))
    if len(lines) > MAX_HOTWORDS:
        raise DataError(f"{path} has more than {MAX_HOTWORDS:,} hotwords. Keep those that are likely to be said.")
    lines = [(number, line) for number, line in lines if not re.match(r"\s*#+(\s|$)", line)]
    rows = _table_rows(path, lines)
    hotwords = []
    is_table, rows = rows is not None, _list_rows(path, lines) if rows is None else rows
    # In a plain list, "Total" may be a name.
    if rows[1:] and _TOTAL.fullmatch(rows[-1][1][0]) and (is_table or rows[-1][1][1]):
        logger.warning(
            "%s, line %d: taking the last row for a total. If it is a hotword, move it up.", path, rows.pop()[0]
        )
    for number, (text, weight) in rows:
        text = found[1] if (found := _CURLY_QUOTED.fullmatch(text)) else text
        try:
            is_number = re.fullmatch(_NUMBER, weight := weight.strip("“”"))
            hotwords.append(_checked(text, float(weight.replace(",", ".")) if is_number else weight or 1.0))
        except DataError as error:
            raise DataError(f"{path}, line {number}: {error}") from None
    if not hotwords:
        logger.warning("%s has no hotwords.", path)
    return tuple(hotwords)


def _table_rows(path: Path, lines: list[tuple[int, str]]) -> Rows | None:
    """The word and the weight of each row, if a header names their columns."""
    for number, delimiter, names in possible_headers(lines):
        if all(any(map(kind.fullmatch, names)) for kind in (_WORD_COLUMN, _WEIGHT_COLUMN)):
            (_, header), *rows = split_rows(path, [line for line in lines if line[0] >= number], delimiter)
            places = [
                next((index for index, name in enumerate(header) if kind.fullmatch(plain_name(name))), len(header))
                for kind in (_WORD_COLUMN, _WEIGHT_COLUMN)
            ]
            return [(at, ["".join(cells[i : i + 1]) for i in places]) for at, cells in rows if cells != header]
    return None


def _list_rows(path: Path, lines: list[tuple[int, str]]) -> Rows:
    # A spreadsheet saves its empty cells.
    lines = [(number, line.strip(" \xa0\t,;")[: 2 * MAX_CHARACTERS]) for number, line in lines]
    if lines[1:] and all(_LIST_NUMBER.match(line) for _, line in lines):
        lines = [(number, _LIST_NUMBER.sub("", line)) for number, line in lines]
    if lines[1:] and _WORD_COLUMN.fullmatch(plain_name(lines[0][1])):
        logger.warning(
            "%s, line %d: taking %r for a heading. If it is a hotword, give it a weight.", path, *lines.pop(0)
        )
    weighted = [_WEIGHTED.fullmatch(line) for _, line in lines]
    signs = {found[2] for found in weighted if found and not _TWO_NUMBERS.search(found[0])}
    rows, unclear = [], []
    for (number, line), found in zip(lines, weighted, strict=True):
        text, weight = (found[1].strip(), found[3]) if found and found[2] in signs else (line, "")
        if not weight and re.fullmatch(_NUMBER, line) and line[-1].isdigit():
            raise DataError(f"{path}, line {number}: {line} has no word. If it is a hotword, write '{line}: 1'.")
        if len(text) > 2 and text[0] == text[-1] == '"':
            text = text[1:-1].replace('""', '"')
        elif _NOT_ONE_PHRASE.search(text) and not _CURLY_QUOTED.fullmatch(text):
            advice = "Write one word or phrase a line, with any weight as in 'Javert: 1.5'."
            raise DataError(f"{path}, line {number}: cannot read {line!r}. {advice}")
        if not weight and (found or re.search(r" [-+]?\d[\d.,]*$", line)):
            unclear.append((number, line))
        rows.append((number, [text, weight]))
    if unclear:
        others = f", and {len(unclear) - 1:,} more lines that end in a number" if unclear[1:] else ""
        advice = "To leave no doubt, put a weight after a colon, as in 'Apollo 11: 1'."
        logger.warning("%s, line %d: taking all of %r for a phrase%s. %s", path, *unclear[0], others, advice)
    return rows
