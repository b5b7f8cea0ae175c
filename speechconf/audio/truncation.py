"""Tell a truncated file by the sizes that its container declares.

Both decoding libraries read such a file up to the cut and report success, which would pass half a
transcript off as a whole one. FLAC declares no size in bytes, so its decoder does the telling.
"""

import re
from typing import BinaryIO

from speechconf.audio.headers import SLACK_BYTES, DataChunk, read_at

_MAX_OGG_PAGE_BYTES = 65_307


def is_cut_short(file: BinaryIO, size: int, data: DataChunk | None) -> bool:
    if data:
        return not data.has_placeholder and data.start + data.length > size + SLACK_BYTES
    return _declared_bytes(file, size) > size + SLACK_BYTES


def _declared_bytes(file: BinaryIO, size: int) -> int:
    """The least size that the whole file has, or 0 where the format does not say."""
    head = read_at(file, 0, 1024)
    match head[:4]:
        case b"NIST":
            return _sphere_bytes(head)
        case b"OggS":
            return _ogg_bytes(file, size)
        case b"\x1a\x45\xdf\xa3":
            return _matroska_bytes(head)
    return _mp4_bytes(file, size) if head[4:8] == b"ftyp" else _mp3_bytes(file, head)


def _sphere_bytes(head: bytes) -> int:
    if b"embedded" in head:  # Compressed.
        return 0
    fields = {name: int(value) for name, value in re.findall(rb"(\w+) -(?:i|s1) (\d+)", head)}
    sample_bytes = fields.get(b"channel_count", 1) * fields.get(b"sample_n_bytes", 1)
    return len(head) + fields.get(b"sample_count", 0) * sample_bytes


def _ogg_bytes(file: BinaryIO, size: int) -> int:
    """The end of the last page. The end-of-stream flag is no guide, since many recorders never set it."""
    start = max(0, size - _MAX_OGG_PAGE_BYTES)
    tail = read_at(file, start, _MAX_OGG_PAGE_BYTES)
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
        header = read_at(file, position, 16)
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
    frame = read_at(file, tag_bytes, 64)
    if not (found := re.match(rb"\xff.{12,37}(?:Xing|Info)\0\0\0(.).{4}(.{4})", frame, re.DOTALL)):
        return tag_bytes
    has_frames_and_bytes = found[1][0] & 3 == 3
    # Encoders disagree on whether the count includes the tag, so it is not added.
    return int.from_bytes(found[2]) if has_frames_and_bytes else tag_bytes
