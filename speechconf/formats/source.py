"""What the writers are told of a recording, and how they all write names and times."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

# What would end a field or a line, and the stand-ins for a file name's bytes that are not UTF-8.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")


@dataclass(frozen=True, slots=True)
class Source:
    """The recording's name, its channel counted from 1, and whether a line of txt starts with them."""

    name: str
    channel: int | None = None
    labelled: bool = False
    channel_speakers: tuple[str, ...] = ()
    """For a dialogue of channels, the speaker of each."""

    def __post_init__(self) -> None:
        if self.channel is not None and self.channel < 1:
            raise ValueError("Channels in output count from 1")

    def channel_of(self, speaker: str | None) -> int | None:
        return 1 + self.channel_speakers.index(speaker) if speaker in self.channel_speakers else self.channel


def with_heading(heading: str, pieces: Iterator[str]) -> Iterator[str]:
    """The heading waits for the first piece, so that an unreadable file leaves no trace."""
    yield heading + next(pieces, "")
    yield from pieces


def json_line(record: Mapping[str, object]) -> str:
    return _UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", json.dumps(record, ensure_ascii=False)) + "\n"


def printable(name: str) -> str:
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], name)


def rounded(seconds: float) -> float:
    return round(float(seconds), 3)
