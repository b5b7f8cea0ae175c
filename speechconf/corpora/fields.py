"""The ids, times and names that layouts have in common. Errors give the cause: the caller adds the place."""

import json
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from speechconf.audio import Excerpt
from speechconf.corpora.utterance import Utterance
from speechconf.errors import DataError

_MAX_SECONDS = 1e9
_TIME = re.compile(r"(?:(?:(\d+):)?(\d+):)?((?:\d+(?:[.,]\d*)?|[.,]\d+)(?:e[-+]?\d+)?)", re.IGNORECASE)
_MAYBE_THOUSANDS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")


class Ids:
    """Keeps the ids of one file's lines unique."""

    def __init__(self) -> None:
        self._lines: dict[str, int] = {}

    def given(self, name: str, line: int) -> str:
        if name in self._lines:
            raise DataError(f"the id {name!r} is also that of line {self._lines[name]}. Give each line its own id.")
        self._lines[name] = line
        return name

    def default(self, stem: str, line: int) -> str:
        """Excerpts of one file, and files of one name in different folders, need ids of their own."""
        return self.given(f"{stem}:{line}" if stem in self._lines else stem, line)


def tidied(utterance: Utterance) -> Utterance:
    """With single spaces and composed accents, so that what looks the same is the same word, label or speaker."""
    text, speaker, label = utterance.text, utterance.speaker, utterance.label
    # No white space but the plain space is printable. This is faster than splitting every text.
    spaced = "  " not in text and text.isprintable() and text == text.strip()
    if spaced and unicodedata.is_normalized("NFC", f"{text} {speaker} {label}"):
        return utterance
    text, speaker, label = (unicodedata.normalize("NFC", part or "") for part in (text, speaker, label))
    return replace(utterance, text=" ".join(text.split()), speaker=speaker or None, label=label or None)


def json_name(entry: dict[str, Any], key: str) -> str | None:
    """An optional id or label, which tables often export as a number."""
    if (value := entry.get(key)) is None or type(value) is str:
        return value or None
    if type(value) in (int, float):
        return str(value).removesuffix(".0")  # pandas makes floats of a column that has a gap.
    raise DataError(f'"{key}" is {json.dumps(value)}. Write it as a string, in double quotes.')


def json_seconds(entry: dict[str, Any], key: str) -> float | None:
    if (value := entry.get(key)) is None:
        return None
    if type(value) not in (int, float) or not 0 <= value < _MAX_SECONDS:
        raise DataError(f'"{key}" is {json.dumps(value)}. Write seconds from 0 up, unquoted, such as 1.5.')
    return float(value)


class Times:
    """Reads the times of one file: 1.5, 1,5 or 0:01.5. All of them, `written`, tell what 1,500 means there."""

    def __init__(self, written: Iterable[str] = ()) -> None:
        plain = (time for time in written if "," in time and not _MAYBE_THOUSANDS.fullmatch(time))
        self._thousands = "." if any(re.fullmatch(r"\d*,\d+", time) for time in plain) else ","

    def seconds(self, time: str, what: str) -> float:
        if self._thousands in time and _MAYBE_THOUSANDS.fullmatch(time):
            whole, part = time.split(self._thousands)
            raise DataError(
                f"the {what} {time!r} could be about {whole} or {whole}{part}. "
                "Write all times with a decimal point and no thousands separator."
            )
        if found := _TIME.fullmatch(time):
            seconds = float(found[1] or 0) * 3600 + float(found[2] or 0) * 60 + float(found[3].replace(",", "."))
            if seconds < _MAX_SECONDS:
                return seconds
        raise DataError(f"the {what} is {time!r}. Write seconds from 0 up, such as 1.5 or 0:01.5.")


def between(path: Path, start_seconds: float, end_seconds: float) -> Excerpt:
    if end_seconds <= start_seconds:
        raise DataError(f"the end, {end_seconds:g} s, is not after the start, {start_seconds:g} s. Correct the times.")
    return Excerpt(path, start_seconds, round(end_seconds - start_seconds, 7))
