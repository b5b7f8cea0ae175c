"""Makes long and degraded recordings out of clips, for measurements and tests."""

from collections.abc import Sequence

import numpy as np

RATE = 16000


def join(clips: Sequence[np.ndarray], gaps_seconds: Sequence[float]) -> tuple[np.ndarray, list[tuple[float, float]]]:
    """The clips, each after its gap of zeros, and the start and end of each in seconds."""
    pieces, spans, position = [], [], 0
    for clip, gap in zip(clips, gaps_seconds, strict=True):
        pieces += [np.zeros(round(gap * RATE), np.float32), clip]
        position += len(pieces[-2]) + len(clip)
        spans.append(((position - len(clip)) / RATE, position / RATE))
    return np.concatenate(pieces), spans


def at_level(clip: np.ndarray, db: float) -> np.ndarray:
    """The clip with its RMS at `db` of full scale."""
    return clip * np.float32(10 ** (db / 20) / np.sqrt(np.mean(clip**2)))


def reverberate(clip: np.ndarray, rng: np.random.Generator, rt60_seconds: float = 0.5) -> np.ndarray:
    """The clip in a room whose echoes hold half as much energy as the direct sound."""
    time = np.arange(round(rt60_seconds * RATE)) / RATE
    response = rng.standard_normal(len(time)) * 10 ** (-3 * time / rt60_seconds) * (time > 0.005)
    response *= np.sqrt(0.5) / np.linalg.norm(response)
    response[0] = 1
    size = len(clip) + len(response)
    fft_size = 1 << size.bit_length()
    wet = np.fft.irfft(np.fft.rfft(clip, fft_size) * np.fft.rfft(response, fft_size))
    return wet[:size].astype(np.float32)


def room_noise(samples: int, db: float, rng: np.random.Generator) -> np.ndarray:
    """Pink noise above 50 Hz."""
    size = 1 << samples.bit_length()
    spectrum = np.fft.rfft(rng.standard_normal(size, np.float32))
    spectrum /= np.sqrt(np.fft.rfftfreq(size, 1 / RATE).clip(min=50))
    return at_level(np.fft.irfft(spectrum)[:samples].astype(np.float32), db)


def meeting(
    clips: Sequence[np.ndarray],
    gaps_seconds: Sequence[float],
    rng: np.random.Generator,
    quiet_snr_db: float = 10,
) -> tuple[np.ndarray, list[tuple[float, float]]]:
    """Like `join`, in a noisy and reverberant room, with every other clip 25 dB quieter."""
    levels = [-24 - 25 * (index % 2) for index in range(len(clips))]
    wet = [at_level(reverberate(clip, rng), level) for clip, level in zip(clips, levels, strict=True)]
    recording, spans = join(wet, gaps_seconds)
    return recording + room_noise(len(recording), -49 - quiet_snr_db, rng), spans
