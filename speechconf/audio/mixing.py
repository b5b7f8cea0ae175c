"""Mix channels into one without losing the speech that any of them holds."""

import numpy as np

from speechconf.audio.decoder import Surround

# Channels that agree at least this much, in phase or against it, carry the same speech.
_MIN_AGREEMENT = 0.5
_FADE_SECONDS = 0.02
# Correlations need no more samples than this, and no low-pass filter before they are picked.
_ANALYSIS_RATE = 2_000
# A frame is shorter than a syllable, and holds whole periods of 50 Hz and 60 Hz hum.
_FRAMES_PER_SECOND = 10
# The share of power that differencing leaves at the analysis rate: 0.14 at 120 Hz, and about 1 of speech.
_MAX_BASS_SHARE = 0.2
_SILENT_POWER_RATIO = 1e-4
# The gain of the other channels of surround sound while the centre is at least as active as they are.
_SURROUND_GAIN = 0.1


class Mixer:
    """A weighted sum whose weights follow the recording, second by second.

    A plain mean would cancel channels of opposite phase, and weaken speech that only one channel has.
    Here an inverted channel is flipped, channels that carry the same sound share a weight of 1,
    and a channel with a sound of its own, such as one side of a call, keeps its full level.
    In surround sound, the other channels are turned down while the centre is active.
    """

    def __init__(self, rate: int, channels: int, declared: Surround | None = None) -> None:
        self._rate = rate
        self._declared = declared
        self._surround = declared or Surround.usual(channels)
        self._fade = np.linspace(1, 0, round(_FADE_SECONDS * rate), dtype=np.float32)
        self._signs = np.ones(channels)
        # Levels rest on all the audio so far, so that they hold still through pauses.
        self._history = np.zeros((channels, channels))
        self._unfiltered_lfe_energy = 0.0
        self.weights: np.ndarray | None = None

    def mix(self, samples: np.ndarray) -> np.ndarray:
        """(time, channels) to (time,). Every call but the last takes a whole number of seconds."""
        mixed = np.empty(len(samples), np.float32)
        for start in range(0, len(samples), self._rate):
            second = np.ascontiguousarray(samples[start : start + self._rate].T)
            weights = self._next_weights(second)
            # einsum, unlike a matrix product, wakes no BLAS threads to compete with the model's.
            np.einsum("c,ct->t", weights, second, out=mixed[start : start + self._rate])
            if self.weights is not None:
                # A sudden change of weights would click.
                change = np.einsum("c,ct->t", self.weights - weights, second[:, : len(self._fade)])
                mixed[start : start + len(change)] += self._fade[: len(change)] * change
            self.weights = weights
        return mixed

    def _next_weights(self, second: np.ndarray) -> np.ndarray:
        picked = _picked(second, self._rate)
        # The difference of neighbours is a high-pass filter, against offsets, rumble and wind.
        filtered = picked[:, 1:] - picked[:, :-1]
        length = (picked.shape[1] - 1) // _FRAMES_PER_SECOND
        frames = filtered[:, : length * _FRAMES_PER_SECOND].reshape(len(picked), _FRAMES_PER_SECOND, length)
        covariances = np.einsum("aft,bft->abf", frames, frames)
        total = covariances.sum(axis=2)
        self._history += np.abs(total)
        # Speech rises and falls from frame to frame. Hum, tones and hiss do not, so they drop out here.
        changes = covariances - total[..., None] / _FRAMES_PER_SECOND
        energies = changes.diagonal().T
        activity = np.einsum("cf,cf->c", energies, energies)
        self._update_signs(changes, energies, int(activity.argmax()))
        power = np.maximum(self._history.diagonal(), 1e-30)
        copies = (np.square(self._history) / power).sum(axis=1) / power
        weights = self._signs / np.maximum(copies, 1)
        if self._surround and self._is_surround(picked[self._surround.lfe], self._surround.lfe):
            weights = self._favour_centre(weights, np.sqrt(activity), self._surround)
        return weights.astype(np.float32)

    def _update_signs(self, changes: np.ndarray, energies: np.ndarray, reference: int) -> None:
        """Add each channel to the reference or subtract it, whichever leaves an energy that varies more."""
        own, shared = energies + energies[reference], 2 * changes[reference]
        # These are the difference and the sum of those two variances.
        advantage, scale = 2 * (own * shared).sum(axis=1), (own * own + shared * shared).sum(axis=1)
        clear = np.abs(advantage) > _MIN_AGREEMENT * scale
        np.copysign(1, self._signs[reference] * advantage, out=self._signs, where=clear)

    def _is_surround(self, picked_lfe: np.ndarray, lfe: int) -> bool:
        """Encoders label any six channels as 5.1, so the label alone would take a microphone array for a film."""
        self._unfiltered_lfe_energy += picked_lfe.var() * len(picked_lfe)
        energies = self._history.diagonal()
        is_silent = energies[lfe] <= _SILENT_POWER_RATIO * energies.max()
        is_bass = energies[lfe] < _MAX_BASS_SHARE * self._unfiltered_lfe_energy
        return bool(self._declared is not None if is_silent else is_bass)

    def _favour_centre(self, weights: np.ndarray, activity: np.ndarray, surround: Surround) -> np.ndarray:
        centre, lfe = surround
        others = np.delete(activity, surround).max()
        # Where the centre is quiet the others come back, so that speech from off screen is kept.
        gain = max(_SURROUND_GAIN, others / (others + activity[centre] / _SURROUND_GAIN + 1e-30))
        favoured = gain * weights
        favoured[centre] += (1 - gain) * self._signs[centre]
        favoured[lfe] = _SURROUND_GAIN * weights[lfe]
        return favoured


def is_bass(samples: np.ndarray, rate: int) -> bool:
    """Whether one channel holds low frequencies alone, as the LFE channel of surround sound does."""
    picked = _picked(samples, rate)
    return bool(np.diff(picked).var() < _MAX_BASS_SHARE * picked.var())


def _picked(samples: np.ndarray, rate: int) -> np.ndarray:
    return samples[..., :: max(1, rate // _ANALYSIS_RATE)].astype(np.float64)
