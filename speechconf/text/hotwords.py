"""Lists of hotwords, as a file, a manifest or a caller gives them."""

import logging
import os
import re
import unicodedata
from collections.abc import Iterable, Mapping
from numbers import Real
from pathlib import Path
from typing import NamedTuple

from speechconf.errors import DataError
from speechconf.text.files import read_lines

logger = logging.getLogger(__name__)

MAX_WEIGHT = 10
MAX_CHARACTERS = 200
MAX_HOTWORDS = 250_000

_NUMBER = r"[-+−]?(?:\d+[.,]?\d*|\.\d+)(?:e[-+]?\d+)?|[-+]?(?:nan|inf)"
_WEIGHTED = re.compile(rf"(.*?)\s*[\t:,;|=]\s*[\"']?({_NUMBER})[\"']?", re.IGNORECASE)
_LAST_NUMBER = re.compile(r"(.*\S) +([-+]?\d+(?:[.,:]\d+)*)")
_HEADER = re.compile(r"\W*(hot ?|key ?)?(word|phrase|term|text|name)s?\W*[\t:,;|]\W*(weight|boost|score)s?\W*", re.I)
_HEADER_LINES = 10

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
    lines: list[tuple[int, str]] = []
    for number, line in read_lines(path):
        line = line.strip("\ufeff \xa0\t,;|")  # A spreadsheet saves its empty cells.
        if number <= _HEADER_LINES and _HEADER.fullmatch(line):
            lines.clear()
        elif line and not re.match(r"#+(\s|$)", line):
            lines.append((number, line))
        if len(lines) > MAX_HOTWORDS:
            raise DataError(f"{path} has more than {MAX_HOTWORDS:,} hotwords. Keep those that are likely to be said.")
    hotwords, doubts = [], []
    for number, line in lines:
        try:
            hotword, is_clear = _parsed(line)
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


def _parsed(line: str) -> tuple[Hotword, bool]:
    """A line's hotword, and whether the line can mean nothing else."""
    if len(line) > 2 * MAX_CHARACTERS:
        return _checked(line), True
    if re.fullmatch(_NUMBER, line) and line[-1].isdigit():
        raise DataError(f"{line} could be a weight that has lost its word. If it is a hotword, write '{line}: 1'.")
    weighted, last = _WEIGHTED.fullmatch(line), _LAST_NUMBER.fullmatch(line)
    text, weight, is_clear = line, "1", True
    if weighted and not (last and weighted.end(1) > last.start(2)):  # Not "John 3:16".
        text, weight = weighted.groups()
    elif last:
        is_clear = False
        if re.fullmatch(r"[-+]?\d[.,]\d+", last[2]):
            text, weight = last.groups()
    if len(text) > 2 and text[0] == text[-1] == '"':
        text = text[1:-1].replace('""', '"')
    elif re.search(r"[\t;|]|\s:\S|,.*,|,[^\s\d]|:\s*[-+]?\d+\.\S*$", text):
        raise DataError(f"cannot read {line!r}. Write one word or phrase a line, with any weight as in 'Javert: 1.5'.")
    return _checked(text, float(weight.replace(",", ".").replace("−", "-"))), is_clear
