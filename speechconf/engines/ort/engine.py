"""Runs an exported model."""

import ctypes
import os
import threading
import weakref
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from onnxruntime import InferenceSession

from speechconf.audio import SAMPLE_RATE
from speechconf.engines.ort import session
from speechconf.engines.ort.cache import FLOAT32_MARK

_ENGINES: "weakref.WeakSet[OrtEngine]" = weakref.WeakSet()


class OrtEngine:
    """Each utterance is a call of its own, so nothing is padded and a batch cannot change a result.

    Many utterances are fastest with one batch on each core, taken through the encoder stage by stage: a stage's
    weights are then read from memory once for the batch. A lone utterance uses the whole graph on all cores.
    """

    batch_samples = 120 * SAMPLE_RATE

    def __init__(self, folder: Path, threads: int) -> None:
        precision = "float32" if (folder / FLOAT32_MARK).exists() else "int8"
        self.description = f"ONNX Runtime, {precision}, {threads} CPU thread{'s' * (threads > 1)}"
        self.workers = threads
        self._folder = folder
        self._sessions: dict[str, list[InferenceSession]] = {}
        self._lock = threading.Lock()
        self._is_new = True
        _ENGINES.add(self)

    def encode(self, waveforms: Sequence[np.ndarray], *, alone: bool = False) -> list[np.ndarray]:
        xs = [waveform[None] for waveform in waveforms]
        for stage in self._encoder(len(waveforms), alone):
            name = stage.get_inputs()[0].name
            for index, x in enumerate(xs):
                (xs[index],) = stage.run(["output"], {name: x})
        return [x[0] for x in xs]

    def predict(self, tokens: np.ndarray, state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return tuple(self._open(session.PREDICTOR)[0].run(None, {"tokens": tokens, "state": state}))

    def joint(self, frames: np.ndarray, predictions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return tuple(self._open(session.JOINT)[0].run(None, {"frames": frames, "predictions": predictions}))

    def _encoder(self, count: int, alone: bool) -> list[InferenceSession]:
        was_new, self._is_new = self._is_new, False
        if was_new and alone and count == 1:  # As likely as not, the program ends after this one clip.
            return [session.open_session(self._folder / session.ENCODER, self.workers, single_use=True)]
        return self._open(session.ENCODER, self.workers) if alone and self.workers > 1 else self._open(session.STAGES)

    def _open(self, pattern: str, threads: int = 1) -> list[InferenceSession]:
        """Each form of the encoder holds a packed copy of the weights, so it loads only once it is needed."""
        with self._lock:
            if pattern not in self._sessions:
                paths = sorted(self._folder.glob(pattern))
                if not paths:
                    raise FileNotFoundError(f"{self._folder} has no {pattern}: load the model again")
                self._sessions[pattern] = [
                    # Only a first stage takes samples. The others meet a few hundred numbers of frames.
                    session.open_session(path, threads, shapes_repeat=index > 0)
                    for index, path in enumerate(paths)
                ]
            return self._sessions[pattern]

    def _after_fork(self) -> None:
        """Only the whole encoder has threads, which a fork does not copy. The stages stay shared with the parent."""
        for orphan in self._sessions.pop(session.ENCODER, []):
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(orphan))  # Its destructor would wait for them for ever.


def _after_fork() -> None:
    for engine in _ENGINES:
        engine._after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
