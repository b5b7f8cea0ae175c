"""Runs an exported model."""

import ctypes
import os
import threading
import weakref
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from onnxruntime import InferenceSession

from speechconf.audio import SAMPLE_RATE
from speechconf.engines.ort import session
from speechconf.errors import ModelError
from speechconf.store.folder import reading

_ENGINES: "weakref.WeakSet[OrtEngine]" = weakref.WeakSet()
# The frames in one call of a framewise stage. Fewer do too little with each weight, and more outgrow the CPU's cache.
_JOINED_FRAMES = 200
# Changing the encoder's form takes as long as this much audio loses in the wrong one.
_PATIENCE_SAMPLES = 15 * SAMPLE_RATE


class OrtEngine:
    """Nothing is padded, and no scale is shared between utterances, so a batch cannot change a result.

    The encoder has two forms. Many utterances are fastest with one batch on each core, taken through it stage by
    stage: a stage's weights are then read from memory once for the batch. A lone utterance is fastest in the whole
    graph, on all cores. Each form holds a packed copy of the weights, so only the one that suits the calls is open.
    """

    batch_samples = 120 * SAMPLE_RATE

    def __init__(self, folder: Path, threads: int) -> None:
        with reading(folder / session.ENCODER) as path:
            precision = "int8" if b"MatMulIntegerToFloat" in path.read_bytes() else "float32"
        self.description = f"ONNX Runtime, {precision}, {threads} CPU thread{'s' * (threads > 1)}"
        self.workers = threads
        self._folder = folder
        self._has_stages = any(folder.glob(session.STAGES))
        self._sessions: dict[str, list[InferenceSession]] = {}
        self._lock = threading.RLock()
        self._is_new, self._unsuited_samples = True, 0
        _ENGINES.add(self)

    def encode(self, waveforms: Sequence[np.ndarray], *, alone: bool = False) -> list[np.ndarray]:
        xs = [waveform[None] for waveform in waveforms]
        with self._lock:
            was_new, self._is_new = self._is_new, False
            if was_new and alone and len(xs) == 1:  # As likely as not, the program ends after this one clip.
                return _run([self._session(self._folder / session.ENCODER, self.workers, single_use=True)], xs)
            if self._takes_whole(alone and self.workers > 1, sum(map(len, waveforms))):
                # Within the lock, since it has every core, and since it could not be closed while it runs.
                return _run(self._open("whole", session.ENCODER, self.workers), xs)
            stages = self._open("stages", session.STAGES if self._has_stages else session.ENCODER)
        return _run(stages, xs)

    def predict(self, tokens: np.ndarray, state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return tuple(self._open("predictor", session.PREDICTOR)[0].run(None, {"tokens": tokens, "state": state}))

    def joint(self, frames: np.ndarray, predictions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return tuple(self._open("joint", session.JOINT)[0].run(None, {"frames": frames, "predictions": predictions}))

    def _takes_whole(self, suits_whole: bool, samples: int) -> bool:
        """Close the open form, if the latest calls have mostly suited the other."""
        other = "stages" if suits_whole else "whole"
        is_unsuited = other in self._sessions
        self._unsuited_samples = max(0, self._unsuited_samples + (samples if is_unsuited else -samples))
        if is_unsuited and self._unsuited_samples <= _PATIENCE_SAMPLES:
            return not suits_whole
        if is_unsuited:
            del self._sessions[other]
            self._unsuited_samples = 0
        return suits_whole

    def _open(self, name: str, pattern: str, threads: int = 1) -> list[InferenceSession]:
        if name not in self._sessions:
            with self._lock:
                paths = [] if name in self._sessions else sorted(self._folder.glob(pattern)) or [self._folder / pattern]
                # Only a first stage takes samples. The others meet a few hundred numbers of frames.
                opened = [self._session(path, threads, shapes_repeat=index > 0) for index, path in enumerate(paths)]
                self._sessions.setdefault(name, opened)
        return self._sessions[name]

    def _session(self, path: Path, threads: int, **options: bool) -> InferenceSession:
        try:
            return session.open_session(path, threads, **options)
        except Exception as error:  # ONNX Runtime's own have no other base.
            raise ModelError(f"{path} is missing or damaged ({error}). Load or export the model again.") from error

    def _after_fork(self) -> None:
        """Only the whole encoder has threads, which a fork does not copy. The stages stay shared with the parent."""
        for orphan in self._sessions.pop("whole", []):
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(orphan))  # Its destructor would wait for them for ever.


def _run(stages: Sequence[InferenceSession], xs: list[np.ndarray]) -> list[np.ndarray]:
    for stage in stages:
        name = stage.get_inputs()[0].name
        if name == session.FRAMES:
            xs = list(_run_joined(stage, xs))
        else:
            xs = [stage.run(["output"], {name: x})[0] for x in xs]
    return [x[0] for x in xs]


def _run_joined(stage: InferenceSession, xs: list[np.ndarray]) -> Iterator[np.ndarray]:
    ends = np.cumsum([x.shape[1] for x in xs])
    calls = np.array_split(joined := np.concatenate(xs, 1), -(-ends[-1] // _JOINED_FRAMES), axis=1)
    for frames in calls:
        frames[:] = stage.run(["output"], {session.FRAMES: frames})[0]
    return iter(np.split(joined, ends[:-1], axis=1))


def _after_fork() -> None:
    for engine in _ENGINES:
        engine._after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
