"""Finds silences and pauses in a waveform.

Silence is told by being steady, not by being quiet. Speech, however faint, rises and falls in some band several
times a second, while hiss, hum and digital zeros do not. So there is no level below which a speaker is lost.
"""

from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from speechconf.audio import SAMPLE_RATE

FRAME_SAMPLES = 320
_BAND_EDGES_HZ = (150, 550, 1000, 1600, 2500, 4000, 7000)
_SMOOTHING_FRAMES = 7
_STEADY_FRAMES = 50
_STEADY_DB = 7.0
_PAUSE_FRAMES = 21
# Below about the last bit of 16-bit audio, the frontend's logarithm sees nothing but its own floor.
_FLOOR_AMPLITUDE = 2.0**-15


def frames(seconds: float) -> int:
    return round(seconds * SAMPLE_RATE / FRAME_SAMPLES)


def runs(mask: np.ndarray) -> list[tuple[int, int]]:
    """The start and end of each stretch of true values."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


def band_levels(samples: np.ndarray) -> np.ndarray:
    """Smoothed decibels, `(bands, frames)`. A last part of a frame counts as one."""
    framed = np.pad(samples, (0, -len(samples) % FRAME_SAMPLES)).reshape(-1, FRAME_SAMPLES)
    spectrum = np.fft.rfft(framed * np.hanning(FRAME_SAMPLES).astype(np.float32))
    power = spectrum.real**2 + spectrum.imag**2
    bins = [hz * FRAME_SAMPLES // SAMPLE_RATE for hz in _BAND_EDGES_HZ]
    bands = np.stack([power[:, low:high].mean(1) for low, high in pairwise(bins)])
    return 10 * np.log10(_around(bands, _SMOOTHING_FRAMES).mean(-1) + 1e-12)


def silent(levels: np.ndarray) -> np.ndarray:
    """Whether each frame is part of a second in which every band holds steady."""
    if levels.shape[1] < _STEADY_FRAMES:
        return np.zeros(levels.shape[1], bool)
    seconds = sliding_window_view(levels, _STEADY_FRAMES, axis=1)
    steady = (np.ptp(seconds, axis=-1) < _STEADY_DB).all(0)
    return np.convolve(steady, np.ones(_STEADY_FRAMES)) > 0


def best_cut(levels: np.ndarray) -> tuple[int, bool]:
    """The middle of the quietest stretch, and whether that is a true pause and not just a dip between sounds."""
    loudness = levels.mean(0)
    stretches = _around(loudness, _PAUSE_FRAMES)
    frame = int(stretches.mean(-1).argmin())
    strongest = levels.max(0)
    is_at_the_floor = stretches[frame].max() < loudness.min() + 12
    is_under_the_speech = _around(strongest, _PAUSE_FRAMES)[frame].max() < np.percentile(strongest, 75) - 10
    return frame, bool(is_at_the_floor and is_under_the_speech)


def digital_silences(samples: np.ndarray, min_samples: int) -> list[tuple[int, int]]:
    """The stretches, of at least that length, that hold no signal at all, not even a room's noise."""
    # Relative to the peak as well, so that a float recording at a very low gain is not taken for nothing.
    magnitudes = np.abs(samples)
    floor = min(_FLOOR_AMPLITUDE, float(magnitudes.max(initial=0)) / 1000)
    edges = np.flatnonzero(np.diff(magnitudes <= floor, prepend=False, append=False)).reshape(-1, 2)
    return [(start, end) for start, end in edges[edges[:, 1] - edges[:, 0] >= min_samples].tolist()]


def _around(values: np.ndarray, count: int) -> np.ndarray:
    """A view with a new last axis: the odd `count` of values centred on each one, mirrored at the ends."""
    padding = [(0, 0)] * (values.ndim - 1) + [(count // 2, count // 2)]
    return sliding_window_view(np.pad(values, padding, mode="symmetric"), count, axis=-1)
