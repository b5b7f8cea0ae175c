"""Recordings in, one label each out."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from itertools import tee

import numpy as np

from speechconf.audio import SAMPLE_RATE, Audio, Excerpt, blocks
from speechconf.config import HOP_SAMPLES
from speechconf.engines import MAX_SAMPLES, Engine
from speechconf.engines.heads import head_of
from speechconf.errors import AudioError, UsageError
from speechconf.pipeline.assembler import Decoding
from speechconf.pipeline.feeding import Feed, Feeder, require_one, require_several
from speechconf.pipeline.recognizer import GivenLm, Recognizer
from speechconf.pipeline.scheduler import Scheduler
from speechconf.pipeline.search import Search
from speechconf.pipeline.segmenter import NO_SAMPLES, Window
from speechconf.pipeline.transcription import Transcription
from speechconf.results import Classification, Transcript, Word
from speechconf.search.weights import Weights
from speechconf.store import StoredModel
from speechconf.text.hotwords import GivenHotwords

# Half of what an engine takes, so that the last piece of a long recording is never a scrap.
_PIECE_SAMPLES = MAX_SAMPLES // 2


class Classifier:
    """A loaded model that gives a whole recording one label: see `load_classifier`.

    Audio is as for `Recognizer`. Up to 40 s are classified whole. A longer recording is cut into pieces, whose
    probabilities are averaged by duration. Audio with no samples is an `AudioError`.
    """

    def __init__(self, model: StoredModel, engine: Engine, scheduler: Scheduler | None = None) -> None:
        self.model, self.engine, self.labels = model, engine, labels_of(model)
        self.scheduler = scheduler or Scheduler(engine, head_of(model.config))

    def classify(self, audio: Audio, *, sample_rate: int | None = None, channel: int | None = None) -> Classification:
        require_one(audio, "classify")
        return self.classify_many([audio], sample_rate=sample_rate, channel=channel)[0]

    def classify_many(
        self, audios: Iterable[Audio], *, sample_rate: int | None = None, channel: int | None = None
    ) -> list[Classification]:
        """The results, in input order."""
        require_several(audios, "classify")
        results = []
        for result in self.stream(audios, sample_rate=sample_rate, channel=channel):
            if isinstance(result, AudioError):
                raise result
            results.append(result)
        return results

    def stream(
        self, audios: Iterable[Audio], *, sample_rate: int | None = None, channel: int | None = None
    ) -> Iterator[Classification | AudioError]:
        """Each result as soon as it is known. A recording that cannot be read gives its error, and the rest go on."""
        to_read, to_name = tee(audios)
        feeds = (
            Feed(
                blocks(audio, sample_rate=sample_rate, channel=channel),
                Transcription(_Pieces(), self.scheduler, _MeanProbabilities(self.labels)),
            )
            for audio in to_read
        )
        with closing(Feeder(self.scheduler, feeds)) as feeder:
            for parts, audio in zip(feeder, to_name, strict=True):
                try:
                    yield next(parts, None) or AudioError(f"Cannot classify {_name(audio)}: it has no samples")
                except AudioError as error:
                    yield error


class LabelRecognizer(Recognizer):
    """A classifier in a recogniser's place: a recording's label is its transcript."""

    def __init__(self, model: StoredModel, engine: Engine) -> None:
        super().__init__(model, engine)
        self.classifier = Classifier(model, engine, self.scheduler)

    def search(
        self,
        hotwords: GivenHotwords | None = None,
        beam: int | None = None,
        lm: GivenLm | None = None,
        nbest: int | None = None,
        weights: Weights | None = None,
        language: str | None = None,
    ) -> None:
        if any(option is not None for option in (hotwords, beam, lm, nbest, language)):
            raise UsageError(
                f"{self.model.name} is a classifier, which has no use for hotwords, a language or a search."
            )

    def require_word_times(self) -> None:
        raise UsageError(
            f"{self.model.name} is a classifier: it gives a whole recording one label, and cannot time words. "
            "Use a speech recogniser, such as the default model."
        )

    def _transcription(self, search: Search | None) -> Transcription[Transcript]:
        return Transcription(_Pieces(), self.scheduler, _LabelAsWords(self.classifier.labels))


def labels_of(model: StoredModel) -> tuple[str, ...]:
    if not (labels := head_of(model.config).labels):
        raise UsageError(
            f"{model.name} is a speech recogniser, and has no labels. Use it with transcribe, or name a classifier."
        )
    return labels


class _Pieces:
    """A classifier's segmenter, which neither looks for pauses nor skips silence."""

    def __init__(self) -> None:
        self._start, self._rest = 0, NO_SAMPLES

    def push(self, samples: np.ndarray) -> list[Window]:
        self._rest, windows = np.concatenate([self._rest, samples], dtype=np.float32), []
        while len(self._rest) > MAX_SAMPLES:
            windows.append(Window(self._start, self._rest[:_PIECE_SAMPLES].copy()))
            self._start, self._rest = windows[-1].end, self._rest[_PIECE_SAMPLES:]
        return windows

    def finish(self) -> list[Window]:
        return [Window(self._start, self._rest)]


class _MeanProbabilities:
    """A classifier's assembler. It gives one part at the end, unless the recording has no samples."""

    def __init__(self, labels: tuple[str, ...]) -> None:
        self._labels, self._total = labels, np.zeros(len(labels))

    def decode(self, windows: Sequence[Window]) -> Decoding[np.ndarray | int]:
        pieces = [window.samples for window in windows if len(window.samples)]
        padded = [p if len(p) >= HOP_SAMPLES else np.pad(p, (0, HOP_SAMPLES - len(p))) for p in pieces]
        decoded = (yield [(samples, None) for samples in padded]) if pieces else []
        return sum(len(piece) * probabilities for piece, probabilities in zip(pieces, decoded, strict=True))

    def settle(self, windows: Sequence[Window], decoded: np.ndarray | int, is_last: bool) -> list[Classification]:
        self._total += decoded
        if not is_last or not (samples := windows[-1].end):
            return []
        order = np.argsort(-self._total, kind="stable")
        scores = {self._labels[index]: float(self._total[index] / samples) for index in order}
        return [Classification(next(iter(scores)), scores, samples / SAMPLE_RATE)]


class _LabelAsWords:
    """A pooled output has no times, so the label's words share the recording equally."""

    def __init__(self, labels: tuple[str, ...]) -> None:
        self._mean = _MeanProbabilities(labels)
        self.decode = self._mean.decode

    def settle(self, windows: Sequence[Window], decoded: np.ndarray | int, is_last: bool) -> list[Transcript]:
        if not (results := self._mean.settle(windows, decoded, is_last)):
            return [Transcript((), 0.0)] * is_last
        (result,) = results
        texts, confidence = result.label.split(), result.scores[result.label]
        step = result.duration / len(texts)
        words = tuple(Word(text, index * step, (index + 1) * step, confidence) for index, text in enumerate(texts))
        return [Transcript(words, result.duration)]


def _name(audio: Audio) -> str:
    if isinstance(audio, Excerpt):
        return f"{audio.path} from {audio.offset_seconds:g} s" if audio.offset_seconds else str(audio.path)
    return os.fspath(audio) if isinstance(audio, str | os.PathLike) else str(getattr(audio, "name", "the audio"))
