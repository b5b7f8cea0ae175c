"""Runs an exported model."""

import threading
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from onnxruntime import InferenceSession

from speechconf.audio import SAMPLE_RATE
from speechconf.engines.ort import session


class OrtEngine:
    """Each utterance is a call of its own, so nothing is padded and a batch cannot change a result.

    Many utterances are fastest with one batch on each core, taken through the encoder stage by stage: a stage's
    weights are then read from memory once for the batch. A lone utterance uses the whole graph on all cores.
    """

    batch_samples = 150 * SAMPLE_RATE

    def __init__(self, folder: Path, threads: int) -> None:
        self.description = f"ONNX Runtime, int8, {threads} CPU thread{'s' * (threads > 1)}"
        self.workers = threads
        self._folder = folder
        self._sessions: dict[str, list[InferenceSession]] = {}
        self._lock = threading.Lock()

    def encode(self, waveforms: Sequence[np.ndarray], *, alone: bool = False) -> list[np.ndarray]:
        whole = alone and self.workers > 1
        xs = [waveform[None] for waveform in waveforms]
        for stage in self._open(session.ENCODER, self.workers) if whole else self._open(session.STAGES):
            name = stage.get_inputs()[0].name
            xs = [stage.run(["output"], {name: x})[0] for x in xs]
        return [x[0] for x in xs]

    def predict(self, tokens: np.ndarray, state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return tuple(self._open(session.PREDICTOR)[0].run(None, {"tokens": tokens, "state": state}))

    def joint(self, frames: np.ndarray, predictions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return tuple(self._open(session.JOINT)[0].run(None, {"frames": frames, "predictions": predictions}))

    def _open(self, pattern: str, threads: int = 1) -> list[InferenceSession]:
        """Each form of the encoder holds a packed copy of the weights, so it loads only once it is needed."""
        with self._lock:
            if pattern not in self._sessions:
                paths = sorted(self._folder.glob(pattern))
                if not paths:
                    raise FileNotFoundError(f"{self._folder} has no {pattern}: load the model again")
                self._sessions[pattern] = [session.open_session(path, threads) for path in paths]
            return self._sessions[pattern]
