"""What the decoders of arrays and files have in common."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np

from speechconf.errors import AudioError

MIN_RATE, MAX_RATE = 1_000, 768_000
MAX_CHANNELS = 64


class Surround(NamedTuple):
    """The indices of the centre channel and the low-frequency effects (LFE) channel."""

    centre: int
    lfe: int

    @classmethod
    def usual(cls, channels: int) -> "Surround | None":
        """Their places in 5.1, 6.1 and 7.1 sound as WAV, FLAC and FFmpeg order it."""
        return cls(2, 3) if 6 <= channels <= 8 else None


class Chunk(NamedTuple):
    """Float32 `samples` shaped (time, channels), which begin `start_seconds` into the recording.

    `surround` is the layout that the file declares, if any.
    """

    samples: np.ndarray
    rate: int
    start_seconds: float
    surround: Surround | None = None


class Decoder(Protocol):
    """An open recording. Its errors give the cause alone: the caller adds the recording's name."""

    rate: int
    channels: int
    duration_seconds: float | None
    tracks: int = 1
    track: int = 1
    keeps_index: bool = False
    """Whether seeking is cheaper the second time. If so, `chunks` may be called again for any span that starts late."""

    def chunks(self, start_seconds: float, end_seconds: float) -> Iterator[Chunk]:
        """Successive chunks that cover this span, or more. `end_seconds` may be infinite."""


def check_limits(rate: int, channels: int) -> None:
    """Refuse a damaged header before it can ask for gigabytes of resampled or mixed audio."""
    if not MIN_RATE <= rate <= MAX_RATE:
        raise AudioError(f"its sample rate is {rate} Hz; rates from {MIN_RATE} to {MAX_RATE} Hz are read")
    if not 1 <= channels <= MAX_CHANNELS:
        raise AudioError(f"it has {channels} channels; from 1 to {MAX_CHANNELS} are read")


def check_track(track: int | None, tracks: int) -> None:
    if track is not None and not 1 <= track <= tracks:
        raise AudioError(f"it has {tracks} audio track(s), counted from 1, so there is no track {track}")


def chunk_samples(rate: int, channels: int) -> int:
    """How many samples of each channel to take at once: 1 to 30 whole seconds, within 4 MB if possible."""
    return rate * max(1, min(30, 2**20 // (rate * channels)))
