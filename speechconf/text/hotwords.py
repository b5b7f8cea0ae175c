"""Lists of hotwords, as a file, a manifest or a caller gives them."""

import csv
import logging
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from numbers import Real
from pathlib import Path
from typing import NamedTuple

from speechconf.errors import DataError
from speechconf.text.files import read_lines
from speechconf.text.tables import TITLE_ROWS

logger = logging.getLogger(__name__)

MAX_WEIGHT = 10
MAX_CHARACTERS = 200
MAX_HOTWORDS = 250_000

_NUMBER = r"[-+−]?(?!0\d)(?:\d+[.,．]?\d*|\.\d+)(?:e[-+]?\d+)?|[-+]?(?:nan|inf)"
_WEIGHTED = re.compile(rf"(.*?)(\s*[\t:：,;|=]\s*)[\"']?({_NUMBER})[\"']?", re.IGNORECASE)
_LAST_NUMBER = re.compile(r"(.*\S) +([-+]?\d+(?:[.,:]\d+)*)")
_SPACED_WEIGHT = re.compile(r".*\S +[-+]?(\d([.,]\d+)?|10(\.0)?)")
_LIST_NUMBER = re.compile(r"^\d+[.)]\s+")
_HEADING = re.compile(r"\W*(?:hot ?|key ?)?(?:word|phrase|term|text|name)s?\W*", re.IGNORECASE)
_WEIGHT_HEADING = re.compile(r"\W*(?:weight|boost|score)s?\W*", re.IGNORECASE)
_HEADER = re.compile(rf"{_HEADING.pattern}([\t:,;|]){_WEIGHT_HEADING.pattern}", re.IGNORECASE)

GivenHotwords = os.PathLike[str] | Mapping[str, float] | Iterable[str | tuple[str, float]]


class Hotword(NamedTuple):
    """A word or a phrase as it is to be written, and how hard to listen for it."""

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
    lines, separators = _lines(path)
    hotwords, doubts = [], []
    for number, line in lines:
        try:
            hotword, is_clear = _parsed(line, separators)
        except DataError as error:
            raise DataError(f"{path}, line {number}: {error}") from None
        hotwords.append(hotword)
        if not is_clear:
            doubts.append(f"{path}, line {number}: taking {line!r} for {hotword.text!r} with weight {hotword.weight:g}")
    if doubts:
        others = f", and {len(doubts) - 1:,} more lines end in a number" if doubts[1:] else ""
        logger.warning("%s%s. To leave no doubt, put a weight after a colon, as in 'Apollo 11: 1'.", doubts[0], others)
    if not hotwords:
        logger.warning("%s has no hotwords.", path)
    return tuple(hotwords)


def _lines(path: Path) -> tuple[list[tuple[int, str]], set[str]]:
    """The lines that hold a hotword, and what the file as a whole shows to stand before a weight."""
    lines: list[tuple[int, str]] = []
    separators: set[str] = set()
    for number, line in _two_columns(read_lines(path)):
        line = line.strip(" \xa0\t,;|")  # A spreadsheet saves its empty cells.
        if len(line) <= MAX_CHARACTERS and (header := _HEADER.fullmatch(line)):
            if number <= TITLE_ROWS and not separators:  # Below a title. A later one is of a file that was appended.
                lines.clear()
            separators.add(header[1])
        elif line and not re.match(r"#+(\s|$)", line):
            lines.append((number, line[: 2 * MAX_CHARACTERS]))
        if len(lines) > MAX_HOTWORDS:
            raise DataError(f"{path} has more than {MAX_HOTWORDS:,} hotwords. Keep those that are likely to be said.")
    if lines[1:] and not separators and _HEADING.fullmatch(lines[0][1]):
        number, line = lines.pop(0)
        logger.warning(
            "%s, line %d: taking %r for a heading. If it is a hotword, give it a weight.", path, number, line
        )
    if lines[1:] and all(_LIST_NUMBER.match(line) for _, line in lines):
        lines = [(number, _LIST_NUMBER.sub("", line)) for number, line in lines]
    weighted = filter(None, (_WEIGHTED.fullmatch(line) for _, line in lines))
    separators |= {found[2] for found in weighted if not _splits_number(found)}
    if len(lines) > 2 and not separators and all(_SPACED_WEIGHT.fullmatch(line) for _, line in lines):
        separators.add(" ")
    return lines, separators


def _two_columns(lines: Iterable[tuple[int, str]]) -> Iterator[tuple[int, str]]:
    """Of a table whose header has more columns than the word and its weight, or has them the other way round."""
    columns: list[int] = []
    for number, line in lines:
        if not columns and number <= TITLE_ROWS and not _HEADER.fullmatch(line[:MAX_CHARACTERS]):
            separator = max("\t;,", key=line.count)
            names = line[:MAX_CHARACTERS].split(separator)
            found = [
                [i for i, name in enumerate(names) if kind.fullmatch(name)] for kind in (_HEADING, _WEIGHT_HEADING)
            ]
            columns = [places[0] for places in found] if all(found) else []
        if columns:
            cells = next(csv.reader([line[: 20 * MAX_CHARACTERS]], delimiter=separator))
            line = "\t".join(cells[column] for column in columns if column < len(cells))
        yield number, line


def _splits_number(weighted: re.Match[str]) -> bool:
    """As "John 3:16" would be split, or "Boeing 747,2"."""
    return weighted[1][-1:].isdigit() and weighted[2] in (":", ",") and weighted[1].split()[-1][0] in "+-0123456789"


def _parsed(line: str, separators: set[str]) -> tuple[Hotword, bool]:
    """A line's hotword, and whether the line can mean nothing else."""
    if len(line) >= 2 * MAX_CHARACTERS:
        return _checked(line), True
    weighted, last = _WEIGHTED.fullmatch(line), _LAST_NUMBER.fullmatch(line)
    text, weight, is_clear = line, "1", True
    if weighted and weighted[2] in separators:
        text, weight = weighted.group(1, 3)
    elif re.fullmatch(_NUMBER, line) and line[-1].isdigit():
        raise DataError(f"{line} could be a weight that has lost its word. If it is a hotword, write '{line}: 1'.")
    elif last:
        is_clear = False
        if " " in separators or (not separators and re.fullmatch(r"[-+]?\d[.,]\d+|[-+]\d", last[2])):
            text, weight = last.groups()
    elif weighted:
        is_clear = False
    if len(text) > 2 and text[0] == text[-1] == '"':
        text = text[1:-1].replace('""', '"')
    elif re.search(r'^"[^"]*$|[\t;|]|\s:\S|,.*,|,[^\s\d]|:\s*[-+]?\d+\.\S*$', text):
        raise DataError(f"cannot read {line!r}. Write one word or phrase a line, with any weight as in 'Javert: 1.5'.")
    return _checked(text, float(re.sub("[,．]", ".", weight).replace("−", "-"))), is_clear
