"""Tells whether a run's audio is still what it started with, wherever it has been moved."""

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path

from speechconf.audio import Excerpt

_SAMPLED_BYTES = 16_384


def selection(audio: Excerpt) -> str:
    """The member and the channel that `audio` picks from its file, as text to follow its path. Most pick neither."""
    member = "" if audio.member is None else f", member {audio.member.name}"
    return member + ("" if audio.channel is None else f", channel {audio.channel}")


def file_fingerprint(path: Path) -> str:
    """Of a file's size, start, middle and end, so it is cheap for any size and is the same in a copy."""
    with path.open("rb") as file:
        digest = hashlib.sha256(b"%d" % (size := file.seek(0, os.SEEK_END)))
        for start in 0, size // 2, max(0, size - _SAMPLED_BYTES):
            file.seek(start)
            digest.update(file.read(_SAMPLED_BYTES))
    return digest.hexdigest()


def fingerprint(items: Iterable[object]) -> str:
    digest = hashlib.sha256()
    for item in items:
        digest.update(ascii(item).encode())
    return digest.hexdigest()
