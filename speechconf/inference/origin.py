"""Marks a result with the audio that it came from, so that `tue/rec.wav` is not taken as done by `mon/rec.wav`.

The mark is an extended attribute, which appears and goes with the result and leaves the output tree clean.
"""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

_ATTRIBUTE = "user.speechconf.audio"
_SAMPLE_BYTES = 1 << 16


def record(result_descriptor: int, audio: Path) -> None:
    with suppress(OSError, AttributeError):  # Not every file system or platform has such attributes.
        os.setxattr(result_descriptor, _ATTRIBUTE, _fingerprint(audio))


def is_from_another(result: Path, audio: Path) -> bool:
    try:
        return os.getxattr(result, _ATTRIBUTE) != _fingerprint(audio)
    except (OSError, AttributeError):
        return False


def _fingerprint(audio: Path) -> bytes:
    """The size and a sample of the content, which survive a move and are quick to read."""
    size = audio.stat().st_size
    with audio.open("rb") as file:
        file.seek(size // 2)
        return f"{size} {hashlib.sha256(file.read(_SAMPLE_BYTES)).hexdigest()[:16]}".encode()
