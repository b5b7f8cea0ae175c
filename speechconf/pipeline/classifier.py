"""Recordings in, one label each out."""

import os
from collections.abc import Iterable, Iterator
from itertools import groupby, tee

import numpy as np

from speechconf.audio import SAMPLE_RATE, Audio, Excerpt, blocks
from speechconf.config import HOP_SAMPLES, ClassifierConfig
from speechconf.engines import MAX_SAMPLES, Engine, create_engine
from speechconf.errors import AudioError, UsageError
from speechconf.options import Precision
from speechconf.pipeline.batching import map_in_batches
from speechconf.pipeline.inputs import require_one, require_several
from speechconf.results import Classification, Transcript, Word
from speechconf.store import StoredModel, open_model

# Half of what an engine takes, so that the last piece of a long recording is never a scrap.
_PIECE_SAMPLES = MAX_SAMPLES // 2
# A piece of the recording with this index, or the reason why no more of it can be read.
_Item = tuple[int, np.ndarray | AudioError]


class Classifier:
    """A loaded model that gives a whole recording one label: see `load_classifier`.

    Audio is as for `Recognizer`. Up to 40 s are heard whole. A longer recording is heard in pieces, whose
    probabilities are averaged by duration. Audio with no samples is an `AudioError`.
    """

    def __init__(self, model: StoredModel, engine: Engine) -> None:
        self.model = model
        self.engine = engine
        self.labels = _labels(model)

    def classify(self, audio: Audio, *, sample_rate: int | None = None, channel: int | None = None) -> Classification:
        require_one(audio, "classify")
        return self.classify_many([audio], sample_rate=sample_rate, channel=channel)[0]

    def classify_many(
        self, audios: Iterable[Audio], *, sample_rate: int | None = None, channel: int | None = None
    ) -> list[Classification]:
        """The results, in input order."""
        require_several(audios, "classify")
        return list(map(_raised, self.stream(audios, sample_rate=sample_rate, channel=channel)))

    def stream(
        self, audios: Iterable[Audio], *, sample_rate: int | None = None, channel: int | None = None
    ) -> Iterator[Classification | AudioError]:
        """Each result as soon as it is known. A recording that cannot be read gives its error, and the rest go on."""
        to_read, to_name = tee(audios)
        results = self._results(blocks(audio, sample_rate=sample_rate, channel=channel) for audio in to_read)
        for result, audio in zip(results, to_name, strict=True):
            yield result or AudioError(f"Cannot classify {_name(audio)}: it has no samples")

    def transcripts(self, recordings: Iterable[Iterable[np.ndarray]]) -> Iterator[Iterator[Transcript]]:
        """`Recognizer.stream` for this model: the label is what was said."""
        return map(_as_parts, self._results(recordings))

    def _results(self, recordings: Iterable[Iterable[np.ndarray]]) -> Iterator[Classification | AudioError | None]:
        """None stands for a recording with no samples."""
        heard = map_in_batches(self._hear, _items(recordings), _size, self.engine.batch_samples, self.engine.workers)
        for _, pieces in groupby(heard, lambda piece: piece[0][0]):
            total, samples, error = np.zeros(len(self.labels)), 0, None
            for (_, piece), probabilities in pieces:
                if isinstance(piece, AudioError):
                    error = piece
                elif probabilities is not None:
                    total += len(piece) * probabilities
                    samples += len(piece)
            if error or not samples:
                yield error
            else:
                scores = {self.labels[i]: float(total[i] / samples) for i in np.argsort(-total, kind="stable")}
                yield Classification(next(iter(scores)), scores, samples / SAMPLE_RATE)

    def _hear(self, items: list[_Item], alone: bool) -> list[np.ndarray]:
        pieces = (_raised(piece) for _, piece in items)
        waveforms = [p if len(p) >= HOP_SAMPLES else np.pad(p, (0, HOP_SAMPLES - len(p))) for p in pieces]
        return [np.exp(output[0], dtype=np.float64) for output in self.engine.encode(waveforms, alone=alone)]


def load_classifier(
    model: str | os.PathLike[str], *, device: str = "auto", precision: Precision = "auto", threads: int | None = None
) -> Classifier:
    """Load a classifier's folder, or one by its name on the Hugging Face Hub. The options are those of `load`."""
    stored = open_model(model)
    _labels(stored)  # A recogniser is refused before it is exported, which takes a while.
    return Classifier(stored, create_engine(stored, str(device), precision, threads))


def _labels(model: StoredModel) -> tuple[str, ...]:
    if not isinstance(model.config.head, ClassifierConfig):
        raise UsageError(
            f"{model.name} is a speech recogniser, and has no labels. Use it with transcribe, or name a classifier."
        )
    return model.config.head.labels


def _items(recordings: Iterable[Iterable[np.ndarray]]) -> Iterator[_Item]:
    """At least one item for each recording, in memory that does not grow with its length."""
    for index, recording in enumerate(recordings):
        rest = np.empty(0, np.float32)
        try:
            for block in recording:
                rest = np.concatenate([rest, block])
                while len(rest) > MAX_SAMPLES:
                    yield index, rest[:_PIECE_SAMPLES].copy()
                    rest = rest[_PIECE_SAMPLES:]
            yield index, rest
        except AudioError as error:
            yield index, error


def _size(item: _Item) -> int:
    return 0 if isinstance(item[1], AudioError) else len(item[1])


def _raised[Result](result: Result | AudioError) -> Result:
    if isinstance(result, AudioError):
        raise result
    return result


def _name(audio: Audio) -> str:
    if isinstance(audio, Excerpt):
        return f"{audio.path} from {audio.offset_seconds:g} s" if audio.offset_seconds else str(audio.path)
    return os.fspath(audio) if isinstance(audio, str | os.PathLike) else str(getattr(audio, "name", "the audio"))


def _as_parts(result: Classification | AudioError | None) -> Iterator[Transcript]:
    """A pooled output has no times, so the label's words share the recording equally."""
    if result is None:
        yield Transcript((), 0.0)
        return
    result = _raised(result)
    texts, confidence = result.label.split(), result.scores[result.label]
    step = result.duration / len(texts)
    words = tuple(Word(text, index * step, (index + 1) * step, confidence) for index, text in enumerate(texts))
    yield Transcript(words, result.duration)
