"""Tells one recording from several, where a caller may have mixed them up, and how several may be read."""

import os

import numpy as np

from speechconf.errors import UsageError


def require_one(audio: object, method: str) -> None:
    if isinstance(audio, list | tuple) and any(isinstance(item, str | os.PathLike) for item in audio[:1]):
        raise UsageError(f"{method} takes one recording. For several, call {method}_many.")


def require_several(audios: object, method: str) -> None:
    if isinstance(audios, str | bytes | os.PathLike) or hasattr(audios, "read") or _is_waveform(audios):
        raise UsageError(f"{method}_many takes a list of recordings. For a single one, call {method}.")


def are_independent(audios: object) -> bool:
    """Whether several may be read at once. A generator may refill or close each for the next, and files may be one."""
    return isinstance(audios, list | tuple) and not any(hasattr(audio, "read") for audio in audios)


def _is_waveform(audios: object) -> bool:
    """A two-dimensional array could be channels as well as recordings, so recordings must come as a list."""
    return hasattr(audios, "ndim") and np.asarray(audios).dtype.kind in "fiu"
