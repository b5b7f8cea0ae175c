"""Tell a truncated file by the sizes that its container declares.

Both decoding libraries read such a file up to the cut and report success, which would pass half a
transcript off as a whole one. FLAC declares no size in bytes, so its decoder does the telling.
"""

import re
from typing import BinaryIO, Literal

# A writer that cannot seek back leaves 0 or about the largest signed or unsigned number for the length.
_PLACEHOLDERS = (range(1), range(2**31 - 2**25, 2**31 + 1), range(2**32 - 2**16, 2**32))
# Some writers miscount by the size of a header. That loses no word.
_SLACK_BYTES = 64
_MAX_CHUNKS = 1000
_MAX_OGG_PAGE_BYTES = 65_307


def is_cut_short(file: BinaryIO, size: int) -> bool:
    return _declared_bytes(file, size) > size + _SLACK_BYTES


def outruns_header(file: BinaryIO, size: int) -> bool:
    """Whether this is a WAV from a pipe, with more samples than the stand-in for its length allows."""
    head = _read(file, 0, 12)
    if head[:4] != b"RIFF" or head[8:] != b"WAVE":
        return False
    start, length = _find_chunk(file, b"data", "little")
    if length == 0 and int.from_bytes(head[4:8], "little") + 8 == size:
        return False  # A finished file with no samples; what follows is tags.
    return _is_placeholder(length) and 0 < start < size - length


def _declared_bytes(file: BinaryIO, size: int) -> int:
    """The least size that the whole file has, or 0 where the format does not say."""
    head = _read(file, 0, 1024)
    match head[:4]:
        case b"RIFF" | b"RIFX" | b"FORM":
            name = b"SSND" if head[:4] == b"FORM" else b"data"
            start, length = _find_chunk(file, name, "little" if head[:4] == b"RIFF" else "big")
            return 0 if _is_placeholder(length) else start + length
        case b"RF64":
            return int.from_bytes(head[20:28], "little", signed=True)  # -1 from a pipe.
        case b"riff":  # Wave64.
            length = int.from_bytes(head[16:24], "little", signed=True)
            return 0 if length == 2**63 - 1 else length
        case b"NIST":
            return _sphere_bytes(head)
        case b"OggS":
            return _ogg_bytes(file, size)
        case b"\x1a\x45\xdf\xa3":
            return _matroska_bytes(head)
    return _mp4_bytes(file, size) if head[4:8] == b"ftyp" else _mp3_bytes(file, head)


def _read(file: BinaryIO, start: int, count: int) -> bytes:
    file.seek(start)
    return file.read(count)


def _is_placeholder(length: int) -> bool:
    return any(length in placeholders for placeholders in _PLACEHOLDERS)


def _find_chunk(file: BinaryIO, name: bytes, order: Literal["little", "big"]) -> tuple[int, int]:
    """The start and declared length of a WAV or AIFF chunk's contents, or zeros."""
    position = 12
    for _ in range(_MAX_CHUNKS):
        if len(header := _read(file, position, 8)) < 8:
            break
        length = int.from_bytes(header[4:], order)
        if header[:4] == name:
            return position + 8, length
        position += 8 + length + length % 2
    return 0, 0


def _sphere_bytes(head: bytes) -> int:
    if b"embedded" in head:  # Compressed.
        return 0
    fields = {name: int(value) for name, value in re.findall(rb"(\w+) -(?:i|s1) (\d+)", head)}
    sample_bytes = fields.get(b"channel_count", 1) * fields.get(b"sample_n_bytes", 1)
    return len(head) + fields.get(b"sample_count", 0) * sample_bytes


def _ogg_bytes(file: BinaryIO, size: int) -> int:
    """The end of the last page. The end-of-stream flag is no guide, since many recorders never set it."""
    start = max(0, size - _MAX_OGG_PAGE_BYTES)
    tail = _read(file, start, _MAX_OGG_PAGE_BYTES)
    if (page := tail.rfind(b"OggS\0")) < 0:
        return 0
    table = page + 27
    segments = tail[table - 1] if table <= len(tail) else 255
    return start + table + segments + sum(tail[table : table + segments])


def _matroska_bytes(head: bytes) -> int:
    """The end of the segment. Its length has a variable width, and is all ones in a live recording."""
    before, _, rest = head.partition(b"\x18\x53\x80\x67")
    if not rest:
        return 0
    width = 9 - rest[0].bit_length()
    unknown = 2 ** (7 * width) - 1
    length = int.from_bytes(rest[:width]) & unknown
    return 0 if length == unknown else len(before) + 4 + width + length


def _mp4_bytes(file: BinaryIO, size: int) -> int:
    """The end of the last box that holds sound or its index. Phones append data of their own after them."""
    position = end = 0
    while position + 8 <= size:
        header = _read(file, position, 16)
        length = int.from_bytes(header[:4])
        if length == 1:
            length = int.from_bytes(header[8:])
        if length < 8:
            break
        position += length
        if header[4:8] in (b"mdat", b"moov", b"moof"):
            end = position
    return end


def _mp3_bytes(file: BinaryIO, head: bytes) -> int:
    """The size in the Xing or Info header that most encoders put in the first frame, after any ID3 tag."""
    tag_bytes = 0
    if head.startswith(b"ID3"):
        tag_bytes = 10 + sum(byte << shift for byte, shift in zip(head[6:10], (21, 14, 7, 0), strict=False))
    frame = _read(file, tag_bytes, 64)
    if not (found := re.match(rb"\xff.{12,37}(?:Xing|Info)\0\0\0(.).{4}(.{4})", frame, re.DOTALL)):
        return tag_bytes
    has_frames_and_bytes = found[1][0] & 3 == 3
    # Encoders disagree on whether the count includes the tag, so it is not added.
    return int.from_bytes(found[2]) if has_frames_and_bytes else tag_bytes
