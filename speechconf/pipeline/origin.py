"""Marks a result with the audio that it came from, so that `tue/rec.wav` is not taken as done by `mon/rec.wav`.

The mark is an extended attribute, which appears and goes with the result and leaves the output tree clean.
"""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from speechconf.errors import DataError

_ATTRIBUTE = "user.speechconf.audio"
_SAMPLE_BYTES = 1 << 16


def record(result_descriptor: int, audio: Path) -> None:
    with suppress(OSError, AttributeError):  # Not every file system or platform has such attributes.
        os.setxattr(result_descriptor, _ATTRIBUTE, _fingerprint(audio))


def check(result: Path, audio: Path, name: str) -> None:
    with suppress(OSError, AttributeError):
        if os.getxattr(result, _ATTRIBUTE) != _fingerprint(audio):
            raise DataError(
                f"{result} is the result of another recording than {name}. Name another --output-dir, "
                "transcribe a folder that holds both, or add --overwrite to replace it."
            )


def _fingerprint(audio: Path) -> bytes:
    """The size and a sample of the content, which survive a move and are quick to read."""
    size = audio.stat().st_size
    with audio.open("rb") as file:
        file.seek(size // 2)
        return f"{size} {hashlib.sha256(file.read(_SAMPLE_BYTES)).hexdigest()[:16]}".encode()
