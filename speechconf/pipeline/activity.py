"""Finds silences and pauses in a waveform.

Silence is told by being steady, not by being quiet. Speech, however faint, rises and falls in some band several
times a second, while hiss, hum and digital zeros do not. So there is no level below which a speaker is lost.

On a clip, NumPy spends longer in Python than on the numbers. That holds the GIL and keeps a GPU waiting, so
`whole_clips` analyses many clips in each call.
"""

from collections.abc import Sequence

import numpy as np

from speechconf.audio import SAMPLE_RATE
from speechconf.pipeline.settings import DEFAULTS, Settings

FRAME_SAMPLES = 320
# A transform's scratch memory is twice its input, and the allocator would keep it for each thread.
_FFT_BLOCK_SAMPLES = 1200 * FRAME_SAMPLES
_HANN = (FRAME_SAMPLES * np.hanning(FRAME_SAMPLES)).astype(np.float32)
_NO_SOUND = np.zeros(FRAME_SAMPLES, np.float32)
_BAND_EDGES_HZ = (150, 550, 1000, 1600, 2500, 4000, 7000)
_BAND_EDGES = np.array(_BAND_EDGES_HZ) * FRAME_SAMPLES // SAMPLE_RATE
_BAND_BINS = np.diff(_BAND_EDGES).astype(np.float32)[:, None]
_SMOOTHING_FRAMES = 7
_TONE_SAMPLES = 800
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
    if missing := -len(samples) % FRAME_SAMPLES:
        samples = np.concatenate((samples, _NO_SOUND[:missing]))
    framed = samples.reshape(-1, FRAME_SAMPLES) * _HANN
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
    changes = [0]
    while levels.shape[1] - changes[-1] >= 2 * frames(settings.shortest_turn_seconds):
        if not len(found := _changes(levels, np.array(changes[-1:]), np.array(levels.shape[1:]), settings)):
            break
        changes.append(int(found[0]))
    return changes[1:]


def _changes(levels: np.ndarray, starts: np.ndarray, ends: np.ndarray, settings: Settings) -> np.ndarray:
    """The frames, within those turns, at which a turn's voice would change if it had not done so earlier."""
    shortest, context = frames(settings.shortest_turn_seconds), frames(settings.voice_seconds)
    loudness, ceilings = _stretches(levels.max(0), settings)
    dips = (loudness == _around(loudness, frames(1.6) + 1).min(0)).nonzero()[0]
    turns = starts.searchsorted(dips, "right") - 1
    is_within = (dips - starts[turns] >= shortest) & (ends[turns] - dips >= shortest)
    dips, turns = dips[is_within], turns[is_within]
    edges = np.stack([np.maximum(starts[turns], dips - context), dips, np.minimum(ends[turns], dips + context)], 1)
    peaks = np.maximum.reduceat(np.concatenate((levels, levels[:, :1]), 1), edges.ravel(), 1)
    before, after = peaks[:, ::3], peaks[:, 1::3]
    differs = np.abs(before - after).sum(0) > settings.change_db * len(levels)
    return dips[differs & (ceilings[dips] < np.minimum(before.max(0), after.max(0)) - settings.pause_db)]


def whole_clips(clips: Sequence[np.ndarray], settings: Settings) -> tuple[list[np.ndarray], np.ndarray]:
    """Each clip's `band_powers`, and whether it surely has no long or digital silence and no change of voice."""
    samples = np.concatenate([part for clip in clips for part in (clip, _NO_SOUND[: -len(clip) % FRAME_SAMPLES])])
    counts = np.array([-(-len(clip) // FRAME_SAMPLES) for clip in clips])
    firsts, joined = counts.cumsum() - counts, band_powers(samples)
    powers = [joined[:, first : first + count] for first, count in zip(firsts.tolist(), counts.tolist(), strict=True)]
    # Each is mirrored at its ends, as it would be if it were smoothed alone.
    half = _SMOOTHING_FRAMES // 2
    mirrored = [part for own in powers for part in (own[:, half - 1 :: -1], own, own[:, : -half - 1 : -1])]
    levels, starts = decibels(np.concatenate(mirrored, 1)), firsts + half * (1 + 2 * np.arange(len(clips)))
    is_whole = counts >= frames(settings.steady_seconds)
    is_whole[starts.searchsorted(_changes(levels, starts, starts + counts, settings), "right") - 1] = False
    for start, end in runs(silent(levels, settings)):
        shared = np.minimum(starts + counts, end) - np.maximum(starts, start)
        is_whole &= shared < np.minimum(frames(settings.long_silence_seconds), counts)
    return powers, is_whole & ~np.logical_or.reduceat(_starts_silent(samples, FRAME_SAMPLES), firsts)


def _stretches(strongest: np.ndarray, settings: Settings) -> tuple[np.ndarray, np.ndarray]:
    """For a pause-long stretch around each frame: a loudness that is lowest in mid-pause, and the highest level."""
    stretches = _around(strongest, frames(settings.pause_seconds) | 1)
    ceilings = stretches.max(0)
    return ceilings + stretches.sum(0) / len(stretches), ceilings


def sounds(powers: np.ndarray, settings: Settings = DEFAULTS) -> list[tuple[float, float]]:
    """The start and end, in seconds, of each burst that stands above the noise and is not far below its neighbours."""
    levels = decibels(powers, smoothing_frames=1)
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
    """The share of the power above a voice's pitch that is at two frequencies, as in ringing or dialling.

    It is the median of short frames, weighted by their power, so the clicks at a beep's ends do not count.
    """
    samples = np.pad(samples, (0, max(0, _TONE_SAMPLES - len(samples))))
    framed = _shifted(samples, _TONE_SAMPLES).T[:: _TONE_SAMPLES // 4] * np.hanning(_TONE_SAMPLES)
    power = np.abs(np.fft.rfft(framed)[:, 300 * _TONE_SAMPLES // SAMPLE_RATE :]) ** 2
    totals, bins = power.sum(1) + 1e-30, np.arange(power.shape[1])
    rest = power
    for _ in range(2):
        rest = rest * (np.abs(bins - rest.argmax(1)[:, None]) > 2)  # The window's main lobe.
    return float(np.quantile((power - rest).sum(1) / totals, 0.5, weights=totals, method="inverted_cdf"))


def digital_silences(samples: np.ndarray, min_samples: int) -> list[tuple[int, int]]:
    """The stretches, of at least that length, that hold no signal at all, not even a room's noise."""
    # Any such stretch covers a whole block of half its length, so a glance at each block clears most recordings.
    if not _starts_silent(samples, min_samples // 2).any():
        return []
    # Relative to the peak as well, so that a float recording at a very low gain is not taken for nothing.
    magnitudes = np.abs(samples)
    floor = min(_FLOOR_AMPLITUDE, float(magnitudes.max(initial=0)) / 1000)
    edges = _edges(magnitudes <= floor).reshape(-1, 2)
    return [(start, end) for start, end in edges[edges[:, 1] - edges[:, 0] >= min_samples].tolist()]


def _starts_silent(samples: np.ndarray, block: int) -> np.ndarray:
    return (np.abs(samples[: len(samples) // block * block].reshape(-1, block)[:, :8]) <= _FLOOR_AMPLITUDE).all(1)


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
