"""Takes out of each channel what its microphone has picked up of the other speakers.

An echo is found by its delay. The part of it that a filter can predict is subtracted, which clears overlapping speech.
Where no more is left than a room's reverberation explains, the channel is replaced by its own noise, which the
segmenter skips. A channel with no echo is not touched, however quiet its speaker.
"""

from collections.abc import Iterable, Iterator
from itertools import permutations

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from speechconf.audio import SAMPLE_RATE

_HOP = 512
_WINDOW = np.sin(np.pi * np.arange(2 * _HOP) / (2 * _HOP)).astype(np.float32)
# Each chunk is cleaned by itself, with context on both sides. Together they are 16 s.
_CHUNK, _CONTEXT, _FFT = 440 * _HOP, 30 * _HOP, 2**18
_MAX_DELAY = SAMPLE_RATE // 2
# A call may have one from the room and one from the line.
_ECHOES = 2
_BAND_EDGES_HZ = np.array([150, 400, 700, 1100, 1600, 2300, 3400, 7000])
# The correlation at the delay, in standard deviations. Unrelated speech stays under 6.
_LEAST_PEAK = 8.0
# Ratios of power.
_SOURCE_LEAD = 2.0  # A speaker is at least this much louder in their own channel.
_OWN_SPEECH_MARGIN = 8.0  # Over the echo and the noise that are expected.
_DECAY_PER_FRAME = 0.55  # A room with a reverberation time of 0.75 s.
# In frames of 32 ms. Speech is kept with this margin, since its first and last sounds are faint.
_TAIL_FRAMES, _KEPT_FRAMES, _SHORTEST_FRAMES = 12, 7, 3


def without_echo(blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """Blocks are `(samples, channels)`, of any size."""
    held: list[np.ndarray] = []
    before = count = 0
    for block in blocks:
        held.append(block)
        count += len(block)
        while count >= before + _CHUNK + _CONTEXT:
            samples, end = np.concatenate(held), before + _CHUNK
            yield _cleaned(samples[: end + _CONTEXT])[before:end]
            held, before = [samples[end - _CONTEXT :]], _CONTEXT
            count = len(held[0])
    if count > before:
        yield _cleaned(np.concatenate(held))[before:]


def _cleaned(samples: np.ndarray) -> np.ndarray:
    recorded, cleaned = samples.T, samples.T.copy()
    if len(samples) < _TAIL_FRAMES * _HOP:
        return samples
    for target, source in permutations(range(len(recorded)), 2):
        if source < target and _is_copy(recorded[target], recorded[source]):
            cleaned[target] = 0
            continue
        for _ in range(_ECHOES):
            if (delay := _delay(cleaned[target], recorded[source])) is None or delay >= len(samples):
                break
            cleaned[target] = _suppressed(cleaned[target], np.pad(recorded[source], (delay, 0))[: len(samples)])
    return cleaned.T


def _is_copy(ours: np.ndarray, theirs: np.ndarray) -> bool:
    """As when a mono recording is saved as stereo. Neither is the echo, and the words must still come only once."""
    return bool(min(np.square(ours - theirs).sum(), np.square(ours + theirs).sum()) < 0.1 * np.square(theirs).sum())


def _delay(target: np.ndarray, source: np.ndarray) -> int | None:
    """The samples by which the target follows the source, if it does. The method is GCC-PHAT."""
    ours, theirs = (samples[: len(samples) // _HOP * _HOP].reshape(-1, _HOP) for samples in (target, source))
    # The target's own speech would drown a faint echo, so its level is evened out, and its turns are left out.
    our_level, their_level = (frames.std(1, keepdims=True) + 1e-12 for frames in (ours, theirs))
    if (their_level > our_level).sum() < _SHORTEST_FRAMES:
        return None
    ours, theirs = ours / our_level, theirs * (their_level > our_level) / their_level.max()
    ours, theirs = (np.fft.rfft(frames.ravel(), _FFT, norm="ortho") for frames in (ours, theirs))
    band = slice(*(_BAND_EDGES_HZ[[0, -2]] * _FFT // SAMPLE_RATE))
    cross, phases = ours[band] * theirs[band].conj(), np.zeros_like(ours)
    phases[band] = cross / (np.abs(cross) + 1e-30)
    correlation = np.abs(np.fft.irfft(phases, norm="ortho")[:_MAX_DELAY])
    delay = int(correlation.argmax())
    return delay if correlation[delay] > _LEAST_PEAK * 1.48 * np.median(correlation) else None


def _suppressed(samples: np.ndarray, delayed_source: np.ndarray) -> np.ndarray:
    target, source = _stft(samples), _stft(delayed_source)
    source_bands = _band_powers(source)
    loudness = source_bands.sum(1)
    # The frames in which the source speaks, and is not itself the echo.
    leads = (loudness > _SOURCE_LEAD * _band_powers(target).sum(1)) & (loudness > 30 * np.percentile(loudness, 5))
    leads &= loudness > 0.003 * loudness[leads].max(initial=0)
    if leads.sum() < _SHORTEST_FRAMES:
        return samples
    rest = target - _response(target[leads], source[leads]) * source

    recent = sliding_window_view(np.pad(source_bands, ((_TAIL_FRAMES, 1), (0, 0))), _TAIL_FRAMES + 2, axis=0)
    ringing = (recent * np.minimum(1, _DECAY_PER_FRAME ** np.arange(_TAIL_FRAMES - 1, -3, -1))).max(2)
    bands = _band_powers(rest)
    noise = np.percentile(bands, 10, axis=0) + 1e-6 * bands.max(1, keepdims=True)
    # For each band, the share of the source that is left in the channel, measured where that band is strong.
    strong = ringing[leads] >= np.median(ringing[leads], axis=0)
    leak = np.nanmedian(np.where(strong, bands[leads] / (ringing[leads] + 1e-30), np.nan), axis=0)
    expected = np.minimum(leak, 1 / _SOURCE_LEAD) * ringing + noise
    is_own = _counts((bands > _OWN_SPEECH_MARGIN * expected).any(1), _SHORTEST_FRAMES) == _SHORTEST_FRAMES
    has_echo = _counts(leads, 2 * _TAIL_FRAMES + 1) > 0
    muted = has_echo & (_counts(is_own, 2 * _KEPT_FRAMES + 3) == 0)

    quiet = bands.sum(1) <= np.percentile(bands.sum(1), 25)
    floor = np.sqrt(np.square(np.abs(rest[quiet])).mean(0))
    random = np.random.default_rng(0).standard_normal((muted.sum(), 2 * len(floor)), np.float32)
    rest[muted] = floor * random.view(np.complex64)
    return _istft(rest)[: len(samples)]


def _response(target: np.ndarray, source: np.ndarray) -> np.ndarray:
    """The filter from source to target, by least squares in which frames with other speech count for less and less."""
    cross, power, response = target * source.conj(), np.square(np.abs(source)), np.zeros_like(target[0])
    for _ in range(3):
        errors = np.square(np.abs(target - response * source)).sum(1)
        weights = 1 / (errors / power.sum(1).mean() + 1e-7)
        response = (weights @ cross) / (weights @ power + 1e-30)
    return response / np.maximum(1, np.abs(response))


def _counts(marked: np.ndarray, frames: int) -> np.ndarray:
    """How many are marked, of that many frames around each."""
    return np.convolve(marked, np.ones(frames, int))[frames // 2 :][: len(marked)]


def _band_powers(frames: np.ndarray) -> np.ndarray:
    edges = _BAND_EDGES_HZ * len(_WINDOW) // SAMPLE_RATE
    return np.add.reduceat(np.square(np.abs(frames[:, : edges[-1]])), edges[:-1], axis=1)


def _stft(samples: np.ndarray) -> np.ndarray:
    padded = np.pad(samples, (_HOP, _HOP + -len(samples) % _HOP))
    return np.fft.rfft(sliding_window_view(padded, 2 * _HOP)[::_HOP] * _WINDOW, norm="ortho")


def _istft(frames: np.ndarray) -> np.ndarray:
    halves = np.fft.irfft(frames, norm="ortho") * _WINDOW
    return (halves[:-1, _HOP:] + halves[1:, :_HOP]).ravel()
