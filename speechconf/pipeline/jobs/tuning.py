"""Finds the weights of a search that make the fewest errors on a development set."""

import hashlib
from collections.abc import Callable, MutableMapping, Sequence
from dataclasses import replace

import numpy as np

from speechconf.engines import Engine
from speechconf.search.weights import MAX_WEIGHT, Weights, least_weight

# The first step in each weight. Steps halve once none of them helps.
_STEPS = {"hotword_weight": 0.4, "lm_weight": 0.3, "word_bonus": 1.5, "unknown_penalty": 1.0}
_HALVINGS = 1


class CachingEngine:
    """Encodes each waveform once, so that a search can be repeated for the cost of the search alone."""

    def __init__(self, engine: Engine, outputs: MutableMapping[str, np.ndarray]) -> None:
        self.description, self.workers, self.batch_samples = engine.description, engine.workers, engine.batch_samples
        self._engine, self._outputs = engine, outputs

    def encode(self, waveforms: Sequence[np.ndarray], *, alone: bool = False) -> list[np.ndarray]:
        keys = [hashlib.sha1(waveform.tobytes(), usedforsecurity=False).hexdigest() for waveform in waveforms]
        if new := {key: waveform for key, waveform in zip(keys, waveforms, strict=True) if key not in self._outputs}:
            self._outputs.update(zip(new, self._engine.encode(list(new.values()), alone=alone), strict=True))
        return [self._outputs[key] for key in keys]

    def predict(self, tokens: np.ndarray, state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._engine.predict(tokens, state)

    def joint(self, frames: np.ndarray, predictions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._engine.joint(frames, predictions)


def best_weights(errors: Callable[[Weights], float], start: Weights, trials: int) -> Weights:
    """Walk downhill from `start`, in one of its given weights at a time, with at most `trials` calls of `errors`.

    Only fewer errors are a reason to move, so a small set that cannot tell weights apart keeps the defaults.
    """
    best, tried = start, {start: errors(start)}

    def improves(name: str, step: float) -> bool:
        nonlocal best
        value = min(max(getattr(best, name) + step, least_weight(name)), MAX_WEIGHT)
        moved = replace(best, **{name: round(value, 3)})
        if moved in tried or len(tried) >= trials:
            return False
        tried[moved] = errors(moved)
        best = min(best, moved, key=tried.__getitem__)
        return best is moved

    for halvings in range(_HALVINGS + 1):
        before = None
        while before != best:
            before = best
            for name in start.given():
                for sign in 1, -1:
                    while improves(name, sign * _STEPS[name] / 2**halvings):
                        pass
    return best
