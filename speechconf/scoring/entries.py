"""What the readers of transcripts return."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

Role = Literal["reference", "hypothesis"]
Lines = Sequence[tuple[int, str]]


class Entry(NamedTuple):
    """An utterance or document at `line` of `path`, with an id, an audio path, both or neither."""

    text: str
    path: Path
    line: int = 1
    id: str = ""
    audio: str = ""
    channel: int = 1
    offset_seconds: float = 0.0

    @property
    def place(self) -> str:
        return f"{self.path}, line {self.line}"


class Transcripts(NamedTuple):
    """One side of a comparison.

    `records` are utterances whose format says what is an id. `lines` are a text file's lines, blank ones
    too, which may or may not start with ids. A `document` is the text of one whole recording.
    `omits_empty` marks a format that cannot list a recording in which there are no words.
    """

    path: Path
    kind: Literal["records", "lines", "document"]
    entries: list[Entry]
    omits_empty: bool = False

    @property
    def named(self) -> bool:
        return bool(self.entries) and all(entry.id or entry.audio for entry in self.entries)
