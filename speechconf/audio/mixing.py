"""Mix channels into one without losing what any of them holds."""

import numpy as np

# Channels that correlate at least this much, either way, carry the same sound.
_SAME_SOUND = 0.3
_FADE_SECONDS = 0.02
# Correlations need no more samples than this, and no filter before they are picked.
_ANALYSIS_RATE = 2_000


class Mixer:
    """A weighted sum whose weights follow the recording, second by second.

    A plain mean would cancel channels of opposite phase, and weaken speech that only one channel has.
    Here an inverted channel is turned over, channels that carry the same sound share a weight of 1,
    and a channel with a sound of its own, such as one side of a call, keeps its full level.
    """

    def __init__(self, rate: int, channels: int) -> None:
        self._rate = rate
        self._signs = np.ones(channels)
        # Levels rest on all the audio so far, so that they hold still through pauses.
        self._history = np.zeros((channels, channels))
        self._weights: np.ndarray | None = None

    def mix(self, samples: np.ndarray) -> np.ndarray:
        """(time, channels) to (time,). Every call but the last takes a whole number of seconds."""
        mixed = np.empty(len(samples), np.float32)
        for start in range(0, len(samples), self._rate):
            second = np.ascontiguousarray(samples[start : start + self._rate].T)
            weights = self._next_weights(second)
            # einsum, unlike a matrix product, wakes no BLAS threads to compete with the model's.
            np.einsum("c,ct->t", weights, second, out=mixed[start : start + self._rate])
            if self._weights is not None:
                # A sudden change of weights would click.
                edge = second[:, : round(_FADE_SECONDS * self._rate)]
                fade = np.linspace(1, 0, edge.shape[1], dtype=np.float32)
                mixed[start : start + len(fade)] += fade * np.einsum("c,ct->t", self._weights - weights, edge)
            self._weights = weights
        return mixed

    def _next_weights(self, second: np.ndarray) -> np.ndarray:
        picked = second[:, :: max(1, self._rate // _ANALYSIS_RATE)].astype(np.float64)
        picked -= picked.mean(axis=1, keepdims=True)
        covariance = np.einsum("at,bt->ab", picked, picked)
        loudest = covariance.diagonal().argmax()
        with_loudest = _correlation(covariance)[loudest]
        same = np.abs(with_loudest) >= _SAME_SOUND
        self._signs[same] = self._signs[loudest] * np.sign(with_loudest[same])
        self._history += np.abs(covariance)
        copies = np.square(_correlation(self._history)).sum(axis=1)
        return (self._signs / np.maximum(copies, 1)).astype(np.float32)


def _correlation(covariance: np.ndarray) -> np.ndarray:
    level = np.sqrt(covariance.diagonal())
    return covariance / np.maximum(np.outer(level, level), 1e-30)
