"""What every reader gives, and the names and times in it. Errors give the cause: the caller adds the place."""

import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from speechconf.errors import DataError

type Lines = Sequence[tuple[int, str]]

MAX_CHARACTERS = 200_000_000

_MAX_SECONDS = 1e9
_TIME = re.compile(r"(?:(?:(\d+):)?(\d+):)?((?:\d+(?:[.,]\d*)?|[.,]\d+)(?:e[-+]?\d+)?)", re.IGNORECASE)
_MAYBE_THOUSANDS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")


class Dialogue(str):
    """A text that knows who says each part of it. It goes through the pairing of transcripts as any other text."""

    turns: tuple[tuple[str | None, str], ...]

    @classmethod
    def of(cls, turns: Iterable[tuple[str | None, str]]) -> str:
        """The texts, a line each. Without any speaker, that is a plain string."""
        turns = tuple(turns)
        text = "\n".join([text for _, text in turns])
        if not any(speaker for speaker, _ in turns):
            return text
        dialogue = cls(text)
        dialogue.turns = turns
        return dialogue


def turns_of(text: str, speaker: str | None = None) -> tuple[tuple[str | None, str], ...]:
    return text.turns if isinstance(text, Dialogue) else ((speaker, text),)


def joined(records: "Iterable[Record]") -> str:
    return Dialogue.of(turn for record in records for turn in turns_of(record.text, record.speaker))


class Record(NamedTuple):
    """An utterance or document at `line` of `path`, with an id, the name of its audio, both or neither.

    `channel` counts from 1. Without an offset, the duration is that of a whole recording.
    """

    text: str
    path: Path
    line: int = 1
    id: str = ""
    audio: str = ""
    channel: int | None = None
    offset_seconds: float | None = None
    speaker: str | None = None
    duration_seconds: float | None = None
    label: str | None = None
    hotwords: object = None
    member: object = None
    """For audio in a shard: the member, its name, or the number of NeMo's shard."""

    @property
    def place(self) -> str:
        """A corpus's utterances have no line, which is given as 0."""
        return f"{self.path}, line {self.line}" if self.line else str(self.path)

    @property
    def span(self) -> tuple[float, float]:
        """The start and the end of a timed record."""
        return (start := self.offset_seconds or 0.0), start + (self.duration_seconds or 0)

    @property
    def name(self) -> str:
        name = self.id or self.audio or f"line {self.line}"
        if self.channel and self.channel != 1:
            name += f"#{self.channel}"
        return f"{name} from {self.offset_seconds:g} s" if self.offset_seconds and not self.id else name


def check_size(path: Path, lines: Lines) -> None:
    if sum(len(line) for _, line in lines) > MAX_CHARACTERS:
        raise DataError(f"{path} has over {MAX_CHARACTERS:,} characters. Divide it into several files.")


def parse_channel(value: object) -> int:
    """A channel's number, from 1. NIST's files call the two sides of a call A and B."""
    label = str(value).strip().upper()
    return max(int(label), 1) if label.isdecimal() and len(label) < 4 else {"B": 2}.get(label, 1)


def name_in(row: dict[str, Any], key: str) -> str:
    """An optional id or label, which tables often export as a number."""
    if type(value := row.get(key)) is str:
        return value.strip()
    if type(value) is dict:  # As Hugging Face datasets writes audio.
        value = value.get("path")
    if value is None or type(value) is str:
        return value.strip() if value else ""
    if type(value) in (int, float):
        return str(value).removesuffix(".0")  # pandas makes floats of a column that has a gap.
    raise DataError(f'"{key}" is {as_json(value)}. Write it as a string, in double quotes.')


def seconds_in(row: dict[str, Any], key: str) -> float | None:
    if (value := row.get(key)) is None:
        return None
    if type(value) not in (int, float) or not 0 <= value < _MAX_SECONDS:
        raise DataError(f'"{key}" is {as_json(value)}. Write seconds from 0 up, unquoted, such as 1.5.')
    return float(value)


def as_json(value: object) -> str:
    return json.dumps(value, default=repr)[:80]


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
        raise DataError(f"the {what} is {time[:80]!r}. Write seconds from 0 up, such as 1.5 or 0:01.5.")


def duration_between(start_seconds: float, end_seconds: float) -> float:
    if end_seconds <= start_seconds:
        raise DataError(f"the end, {end_seconds:g} s, is not after the start, {start_seconds:g} s. Correct the times.")
    return round(end_seconds - start_seconds, 7)
