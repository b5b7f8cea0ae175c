"""Finds silences and pauses in a waveform.

Silence is told by being steady, not by being quiet. Speech, however faint, rises and falls in some band several
times a second, while hiss, hum and digital zeros do not. So there is no level below which a speaker is lost.

On a clip, NumPy's `pad`, `diff`, `percentile` and `sliding_window_view` spend longer in Python than on the numbers.
That holds the GIL and keeps a GPU waiting, so what every clip passes through does without them.
"""

import numpy as np

from speechconf.audio import SAMPLE_RATE
from speechconf.pipeline.settings import DEFAULTS, Settings

FRAME_SAMPLES = 320
# A transform's scratch memory is twice its input, and the allocator would keep it for each thread.
_FFT_BLOCK_SAMPLES = 600 * FRAME_SAMPLES
_HANN = (FRAME_SAMPLES * np.hanning(FRAME_SAMPLES)).astype(np.float32)
_BAND_EDGES_HZ = (150, 550, 1000, 1600, 2500, 4000, 7000)
_BAND_EDGES = np.array(_BAND_EDGES_HZ) * FRAME_SAMPLES // SAMPLE_RATE
_BAND_BINS = np.diff(_BAND_EDGES).astype(np.float32)[:, None]
_SMOOTHING_FRAMES = 7
# Below about the last bit of 16-bit audio, the frontend's logarithm sees nothing but its own floor.
_FLOOR_AMPLITUDE = 2.0**-15


def frames(seconds: float) -> int:
    return round(seconds * SAMPLE_RATE / FRAME_SAMPLES)


def runs(mask: np.ndarray) -> list[tuple[int, int]]:
    """The start and end of each stretch of true values."""
    edges = _edges(mask).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


def _edges(mask: np.ndarray) -> np.ndarray:
    closed = np.concatenate(([False], mask, [False]))
    return (closed[1:] != closed[:-1]).nonzero()[0]


def band_levels(samples: np.ndarray) -> np.ndarray:
    """Smoothed decibels, `(bands, frames)`."""
    return decibels(band_powers(samples))


def decibels(powers: np.ndarray, smoothing_frames: int = _SMOOTHING_FRAMES) -> np.ndarray:
    smooth = _around(powers, smoothing_frames).sum(0) / smoothing_frames if smoothing_frames > 1 else powers
    return 10 * np.log10(smooth + 1e-12)


def band_powers(samples: np.ndarray) -> np.ndarray:
    """`(bands, frames)`. A last part of a frame counts as one."""
    starts = range(0, len(samples), _FFT_BLOCK_SAMPLES)
    sums = np.concatenate([_band_sums(samples[start : start + _FFT_BLOCK_SAMPLES]) for start in starts])
    return np.ascontiguousarray(sums.T) / _BAND_BINS


def _band_sums(samples: np.ndarray) -> np.ndarray:
    framed = np.concatenate((samples, np.zeros(-len(samples) % FRAME_SAMPLES, np.float32))).reshape(-1, FRAME_SAMPLES)
    framed *= _HANN
    # The window undoes this norm. Without one, NumPy would work in float64, several times slower.
    parts = np.fft.rfft(framed, norm="forward").astype(np.complex64, copy=False).view(np.float32)
    parts *= parts  # Real and imaginary by turns, so that a bin is two columns.
    return np.add.reduceat(parts[:, : 2 * _BAND_EDGES[-1]], 2 * _BAND_EDGES[:-1], axis=1)


def silent(levels: np.ndarray, settings: Settings = DEFAULTS) -> np.ndarray:
    """Whether each frame is part of a second, or of a whole shorter clip, in which every band holds steady."""
    count = min(frames(settings.steady_seconds), levels.shape[1])
    seconds = _shifted(levels, count)
    steady = (seconds.max(0) - seconds.min(0)).max(0) < settings.steady_db
    return np.convolve(steady, np.ones(count)) > 0 if steady.any() else np.zeros(levels.shape[1], bool)


def best_cut(levels: np.ndarray, settings: Settings = DEFAULTS) -> tuple[int, bool]:
    """The middle of the quietest stretch, and whether that is a true pause and not just a dip between sounds."""
    strongest = levels.max(0)
    loudness, ceilings = _stretches(strongest, settings)
    frame = int(loudness.argmin())
    return frame, bool(ceilings[frame] < _percentile(strongest, 75) - settings.pause_db)


def voice_changes(levels: np.ndarray, settings: Settings = DEFAULTS) -> list[int]:
    """The pauses across which the speech changes greatly in level or colour, as from a near speaker to a far one."""
    shortest, context = frames(settings.shortest_turn_seconds), frames(settings.voice_seconds)
    if levels.shape[1] < 2 * shortest:
        return []
    loudness, ceilings = _stretches(levels.max(0), settings)
    dips = (loudness == _around(loudness, frames(1.6) + 1).min(0)).nonzero()[0].tolist()
    changes: list[int] = []
    for frame in dips:
        start = changes[-1] if changes else 0
        if min(frame - start, levels.shape[1] - frame) < shortest:
            continue
        before = levels[:, max(start, frame - context) : frame].max(1)
        after = levels[:, frame : frame + context].max(1)
        differs = np.abs(before - after).sum() > settings.change_db * len(levels)
        if differs and ceilings[frame] < min(before.max(), after.max()) - settings.pause_db:
            changes.append(frame)
    return changes


def _stretches(strongest: np.ndarray, settings: Settings) -> tuple[np.ndarray, np.ndarray]:
    """For a pause-long stretch around each frame: a loudness that is lowest in mid-pause, and the highest level."""
    stretches = _around(strongest, frames(settings.pause_seconds) | 1)
    ceilings = stretches.max(0)
    return ceilings + stretches.sum(0) / len(stretches), ceilings


def sounds(
    samples: np.ndarray, powers: np.ndarray | None = None, settings: Settings = DEFAULTS
) -> list[tuple[float, float]]:
    """The start and end, in seconds, of each burst that stands above the noise and is not far below its neighbours.

    `powers` are the samples' `band_powers`, if they are known.
    """
    levels = decibels(band_powers(samples) if powers is None else powers, smoothing_frames=1)
    smooth = _around(levels, 3).sum(0) / 3
    above_noise = (smooth - _percentile(smooth, 5)[:, None]).max(0) > settings.above_noise_db
    strongest = levels.max(0)
    audible = above_noise & (strongest > _around(strongest, frames(1.0) + 1).max(0) - settings.below_peak_db)
    bursts: list[tuple[int, int]] = []
    for start, end in runs(audible):
        is_closure = bursts and start - bursts[-1][1] < frames(settings.closure_seconds)
        bursts.append((bursts.pop()[0] if is_closure else start, end))
    seconds, shortest = FRAME_SAMPLES / SAMPLE_RATE, frames(settings.shortest_burst_seconds)
    return [(start * seconds, end * seconds) for start, end in bursts if end - start >= shortest]


def tone_share(samples: np.ndarray) -> float:
    """The share of the power above a voice's pitch that is at two fixed frequencies, as in ringing or dialling."""
    size = max(len(samples), SAMPLE_RATE // 4)
    power = np.abs(np.fft.rfft(samples * np.hanning(len(samples)), size)[300 * size // SAMPLE_RATE :]) ** 2
    total, reach = power.sum(), 30 * size // SAMPLE_RATE
    for _ in range(2):
        peak = int(power.argmax())
        power[max(0, peak - reach) : peak + reach + 1] = 0
    return float(1 - power.sum() / total) if total else 0.0


def digital_silences(samples: np.ndarray, min_samples: int) -> list[tuple[int, int]]:
    """The stretches, of at least that length, that hold no signal at all, not even a room's noise."""
    # Any such stretch covers a whole block of half its length, so a glance at each block clears most recordings.
    half = min_samples // 2
    glances = samples[: len(samples) // half * half].reshape(-1, half)[:, :8]
    if not (np.abs(glances) <= _FLOOR_AMPLITUDE).all(1).any():
        return []
    # Relative to the peak as well, so that a float recording at a very low gain is not taken for nothing.
    magnitudes = np.abs(samples)
    floor = min(_FLOOR_AMPLITUDE, float(magnitudes.max(initial=0)) / 1000)
    edges = _edges(magnitudes <= floor).reshape(-1, 2)
    return [(start, end) for start, end in edges[edges[:, 1] - edges[:, 0] >= min_samples].tolist()]


def _percentile(values: np.ndarray, percent: int) -> np.ndarray:
    """Along the last axis."""
    ordered, last = np.sort(values), values.shape[-1] - 1
    index, hundredths = divmod(last * percent, 100)
    return ordered[..., index] + (ordered[..., min(index + 1, last)] - ordered[..., index]) * (hundredths / 100)


def _around(values: np.ndarray, count: int) -> np.ndarray:
    """A view with a new first axis: the odd `count` of values centred on each one, mirrored at the ends."""
    half = count // 2
    if half > values.shape[-1]:
        return _shifted(np.pad(values, [(0, 0)] * (values.ndim - 1) + [(half, half)], mode="symmetric"), count)
    return _shifted(np.concatenate((values[..., :half][..., ::-1], values, values[..., ::-1][..., :half]), -1), count)


def _shifted(values: np.ndarray, count: int) -> np.ndarray:
    """Each `count` successive values of the last axis, along a new first one, over which NumPy reduces fastest."""
    values = np.ascontiguousarray(values)
    shape = count, *values.shape[:-1], values.shape[-1] - count + 1
    return np.ndarray(shape, values.dtype, values, strides=(values.itemsize, *values.strides))
