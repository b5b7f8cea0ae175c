"""Where the samples of a WAV, RF64, Wave64, AIFF, CAF or AU file begin and end.

A recorder that crashed, or wrote to a pipe, leaves a length in the header that is too short.
Both decoding libraries stop there, so they are given the file with that one field corrected.
"""

import io
import os
import re
from dataclasses import dataclass
from typing import BinaryIO, Literal, NamedTuple

# Some writers miscount by the size of a header. That loses no word.
SLACK_BYTES = 64
# A writer that cannot seek back leaves about the largest signed or unsigned number for the length.
_PLACEHOLDERS = (range(2**31 - 2**25, 2**31 + 1), range(2**32 - 2**16, 2**32), range(2**63 - 2**16, 2**64))
_MAX_CHUNKS = 1000
_SEARCH_BYTES = 2**16
_ID3V1_BYTES = 128
_KNOWN_METADATA = re.compile(
    rb"LIST|list|id3 |ID3 |ID3[\2-\4]\0|APETAGEX|JUNK|bext|iXML|axml|_PMX|cue |smpl|info|free|ANNO|COMT|MARK|NAME|APPL"
)


class _Layout(NamedTuple):
    """How a format frames its chunks."""

    first_chunk: int
    samples_name: bytes
    order: Literal["little", "big"]
    name_bytes: int = 4
    length_bytes: int = 4
    alignment: int = 2
    counted_header_bytes: int = 0

    @property
    def header_bytes(self) -> int:
        return self.name_bytes + self.length_bytes

    def length(self, header: bytes) -> int:
        return max(
            0, int.from_bytes(header[self.name_bytes : self.header_bytes], self.order) - self.counted_header_bytes
        )


_WAV = _Layout(12, b"data", "little")
_AU = _Layout(0, b"", "big")
_LAYOUTS = {
    b"RIFF": _WAV,
    b"RF64": _WAV,
    b"RIFX": _Layout(12, b"data", "big"),
    b"FORM": _Layout(12, b"SSND", "big"),
    b"caff": _Layout(8, b"data", "big", length_bytes=8, alignment=1),
    b"riff": _Layout(40, b"data", "little", name_bytes=16, length_bytes=8, alignment=8, counted_header_bytes=24),
}


@dataclass(frozen=True, slots=True)
class DataChunk:
    """The samples as the header declares them, and the bytes of the file that hold their length."""

    start: int
    length: int
    field: range
    layout: _Layout

    @property
    def has_placeholder(self) -> bool:
        return any(self.length in lengths for lengths in _PLACEHOLDERS)

    def holds(self, length: int) -> bool:
        """Whether the header has room for so large a length."""
        return length < 256 ** len(self.field)


def read_at(file: BinaryIO, start: int, count: int) -> bytes:
    file.seek(start)
    return file.read(count)


def find_data(file: BinaryIO, size: int) -> DataChunk | None:
    head = read_at(file, 0, 36)
    if head[:4] == b".snd":
        return DataChunk(int.from_bytes(head[4:8]), int.from_bytes(head[8:12]), range(8, 12), _AU)
    layout = _LAYOUTS.get(head[:4])
    if not layout or not (found := _find_chunk(file, size, layout, layout.samples_name)):
        return None
    start, length = found
    if head[:4] == b"RF64" and head[12:16] == b"ds64":
        return DataChunk(start, int.from_bytes(head[28:36], "little"), range(28, 36), layout)
    return DataChunk(start, length, range(start - layout.length_bytes, start), layout)


def channel_mask(file: BinaryIO) -> int:
    """The loudspeakers that an extensible WAV header names, one a bit, or 0."""
    layout = _LAYOUTS.get(read_at(file, 0, 4))
    if not layout or not (found := _find_chunk(file, file.seek(0, os.SEEK_END), layout, b"fmt ")):
        return 0
    header = read_at(file, found[0], 24)
    return int.from_bytes(header[20:], "little") if header.startswith(b"\xfe\xff") else 0


def _find_chunk(file: BinaryIO, size: int, layout: _Layout, name: bytes) -> tuple[int, int] | None:
    """The start and declared length of a chunk's contents."""
    position = layout.first_chunk
    for _ in range(_MAX_CHUNKS):
        if (start := position + layout.header_bytes) > size:
            break
        header = read_at(file, position, layout.header_bytes)
        length = layout.length(header)
        if header.startswith(name):
            return start, length
        position = start + length + -length % layout.alignment
    return None


def corrected_length(file: BinaryIO, size: int, data: DataChunk) -> int | None:
    """The true length of the samples, if more sound follows those that the header declares."""
    end = data.start + data.length
    if size - end <= (SLACK_BYTES if data.length else 0):
        return None
    after = read_at(file, end, _SEARCH_BYTES)
    padding = len(after) - len(after.lstrip(b"\0"))
    if data.length and end + padding == size:
        return None
    # Writers disagree on whether, and with what, a chunk of odd length is padded.
    for skip in {0, -data.length % data.layout.alignment, padding}:
        if _KNOWN_METADATA.match(after, skip) or _is_metadata(file, end + skip, size, data.layout):
            return None
    # A tagger may have added to the file since.
    tail_start = max(end, size - _SEARCH_BYTES)
    tail = read_at(file, tail_start, _SEARCH_BYTES)
    starts = [*(tail_start + found.start() for found in _KNOWN_METADATA.finditer(tail)), max(end, size - _ID3V1_BYTES)]
    return next((start for start in starts if _is_metadata(file, start, size, data.layout)), size) - data.start


def _is_metadata(file: BinaryIO, position: int, size: int, layout: _Layout) -> bool:
    """Whether chunks and tags run from here to the end of the file, as samples would only by a rare chance."""
    for _ in range(_MAX_CHUNKS):
        header = read_at(file, position, 32)
        if header.startswith(b"APETAGEX") or re.match(rb"ID3[\2-\4]\0", header):
            return True
        if header.startswith(b"TAG") and size - position == _ID3V1_BYTES:
            return True
        if not re.match(rb"[ -~]{4}", header):
            return False
        length = layout.length(header)
        position += layout.header_bytes + length
        if position > size:
            return False
        position += -length % layout.alignment
        if size - position < layout.header_bytes:
            return True
    return False


class Corrected(io.RawIOBase):
    """A view of `file` whose header declares `length` bytes of samples, and which ends where they do."""

    def __init__(self, file: BinaryIO, data: DataChunk, length: int) -> None:
        self._file, self._field, self._size, self._position = file, data.field, data.start + length, 0
        declared = min(length + data.layout.counted_header_bytes, 256 ** len(data.field) - 1)
        self._declared = declared.to_bytes(len(data.field), data.layout.order)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._size)[whence])
        return self._position

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        start = min(self._position, self._size)
        content = bytearray(read_at(self._file, start, min(len(buffer), self._size - start)))
        for position, byte in zip(self._field, self._declared, strict=True):
            if 0 <= position - start < len(content):
                content[position - start] = byte
        buffer[: len(content)] = content
        self._position += len(content)
        return len(content)
