"""Finds silences and pauses in a waveform.

Silence is told by being steady, not by being quiet. Speech, however faint, rises and falls in some band several
times a second, while hiss, hum and digital zeros do not. So there is no level below which a speaker is lost.
"""

from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from speechconf.audio import SAMPLE_RATE

FRAME_SAMPLES = 320
# A transform's scratch memory is seven times its input, and the allocator would keep it for each thread.
_FFT_BLOCK_SAMPLES = 200 * FRAME_SAMPLES
_HANN = np.hanning(FRAME_SAMPLES).astype(np.float32)
_BAND_EDGES_HZ = (150, 550, 1000, 1600, 2500, 4000, 7000)
_SMOOTHING_FRAMES = 7
_STEADY_FRAMES = 50
_STEADY_DB = 7.0
_PAUSE_FRAMES = 21
_PAUSE_DB = 12.0
_VOICE_FRAMES = 150
_SHORTEST_TURN_FRAMES = 100
_CHANGE_DB = 12.0
# Below about the last bit of 16-bit audio, the frontend's logarithm sees nothing but its own floor.
_FLOOR_AMPLITUDE = 2.0**-15


def frames(seconds: float) -> int:
    return round(seconds * SAMPLE_RATE / FRAME_SAMPLES)


def runs(mask: np.ndarray) -> list[tuple[int, int]]:
    """The start and end of each stretch of true values."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


def band_levels(samples: np.ndarray, smoothing_frames: int = _SMOOTHING_FRAMES) -> np.ndarray:
    """Smoothed decibels, `(bands, frames)`. A last part of a frame counts as one."""
    starts = range(0, len(samples), _FFT_BLOCK_SAMPLES)
    bands = np.concatenate([_band_powers(samples[start : start + _FFT_BLOCK_SAMPLES]) for start in starts], axis=1)
    return 10 * np.log10(_around(bands, smoothing_frames).mean(-1) + 1e-12)


def _band_powers(samples: np.ndarray) -> np.ndarray:
    if missing := -len(samples) % FRAME_SAMPLES:
        samples = np.pad(samples, (0, missing))
    spectrum = np.fft.rfft(samples.reshape(-1, FRAME_SAMPLES) * _HANN)
    power = spectrum.real**2 + spectrum.imag**2
    bins = [hz * FRAME_SAMPLES // SAMPLE_RATE for hz in _BAND_EDGES_HZ]
    return np.stack([power[:, low:high].mean(1) for low, high in pairwise(bins)])


def silent(levels: np.ndarray) -> np.ndarray:
    """Whether each frame is part of a second, or of a whole shorter clip, in which every band holds steady."""
    count = min(_STEADY_FRAMES, levels.shape[1])
    steady = (np.ptp(sliding_window_view(levels, count, axis=1), axis=-1) < _STEADY_DB).all(0)
    return np.convolve(steady, np.ones(count)) > 0


def best_cut(levels: np.ndarray) -> tuple[int, bool]:
    """The middle of the quietest stretch, and whether that is a true pause and not just a dip between sounds."""
    strongest = levels.max(0)
    loudness, ceilings = _stretches(strongest)
    frame = int(loudness.argmin())
    return frame, bool(ceilings[frame] < np.percentile(strongest, 75) - _PAUSE_DB)


def voice_changes(levels: np.ndarray) -> list[int]:
    """The pauses across which the speech changes greatly in level or colour, as from a near speaker to a far one."""
    loudness, ceilings = _stretches(levels.max(0))
    dips = np.flatnonzero(loudness == _around(loudness, frames(1.6) + 1).min(-1)).tolist()
    changes: list[int] = []
    for frame in dips:
        start = changes[-1] if changes else 0
        if min(frame - start, levels.shape[1] - frame) < _SHORTEST_TURN_FRAMES:
            continue
        before = levels[:, max(start, frame - _VOICE_FRAMES) : frame].max(1)
        after = levels[:, frame : frame + _VOICE_FRAMES].max(1)
        is_pause = ceilings[frame] < min(before.max(), after.max()) - _PAUSE_DB
        if is_pause and np.abs(before - after).mean() > _CHANGE_DB:
            changes.append(frame)
    return changes


def _stretches(strongest: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For a pause-long stretch around each frame: a loudness that is lowest in mid-pause, and the highest level."""
    stretches = _around(strongest, _PAUSE_FRAMES)
    ceilings = stretches.max(-1)
    return ceilings + stretches.mean(-1), ceilings


def sounds(samples: np.ndarray) -> list[tuple[float, float]]:
    """The start and end, in seconds, of each burst that stands above the noise and is not far below its neighbours."""
    levels = band_levels(samples, smoothing_frames=1)
    smooth = _around(levels, 3).mean(-1)
    above_noise = (smooth - np.percentile(smooth, 5, axis=1, keepdims=True)).max(0) > 10
    strongest = levels.max(0)
    audible = above_noise & (strongest > _around(strongest, frames(1.0) + 1).max(-1) - 35)
    for start, end in runs(~audible):
        if start > 0 and end < len(audible) and end - start < frames(0.12):  # The closure of a stop consonant.
            audible[start:end] = True
    seconds = FRAME_SAMPLES / SAMPLE_RATE
    return [(start * seconds, end * seconds) for start, end in runs(audible) if end - start >= frames(0.08)]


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
