"""What the readers of transcripts return."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

Role = Literal["reference", "hypothesis"]
Lines = Sequence[tuple[int, str]]

# Control characters, the marks that reorder or break a line, and halves of surrogate pairs.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


class Entry(NamedTuple):
    """An utterance or document at `line` of `path`, with an id, an audio path, both or neither."""

    text: str
    path: Path
    line: int = 1
    id: str = ""
    audio: str = ""
    channel: int = 1
    offset_seconds: float = 0.0
    speaker: str | None = None

    @property
    def place(self) -> str:
        """A corpus's utterances have no line, which is given as 0."""
        return f"{self.path}, line {self.line}" if self.line else str(self.path)

    @property
    def name(self) -> str:
        name = self.id or self.audio or f"line {self.line}"
        name += f"#{self.channel}" if self.channel != 1 else ""
        return f"{name} from {self.offset_seconds:g} s" if self.offset_seconds and not self.id else name


class Transcripts(NamedTuple):
    """One side of a comparison.

    `records` are utterances whose format says what is an id. `lines` are a text file's lines, blank ones
    too, which may or may not start with ids. A `document` is the text of one whole recording.
    `omits_empty` marks a format that cannot list a recording in which there are no words.
    `is_optional` tells whether the other side may lack a reference, which is then left out.
    """

    path: Path
    kind: Literal["records", "lines", "document"]
    entries: list[Entry]
    omits_empty: bool = False
    is_optional: Callable[[Entry], bool] = lambda _: False

    @property
    def named(self) -> bool:
        return bool(self.entries) and all(entry.id or entry.audio for entry in self.entries)

    def first_words(self) -> list[str]:
        return [words[0] for entry in self.entries if (words := entry.text.split(maxsplit=1))]


def printable(text: str, longest: int = 1000) -> str:
    """A user's text cut to length, with an escape for each character that a terminal would act on."""
    text = text if len(text) <= longest else f"{text[: longest - 1]}…"
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)
