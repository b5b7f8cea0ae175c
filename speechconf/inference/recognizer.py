"""Recordings in, transcripts out."""

import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

import numpy as np

from speechconf.audio import SAMPLE_RATE, Audio, blocks
from speechconf.config import ClassifierConfig
from speechconf.decoding.alignment import align_words, words_to_align
from speechconf.decoding.words import Clock, timed_words
from speechconf.engines import Engine, create_engine
from speechconf.errors import AudioError, UsageError
from speechconf.inference.batching import map_in_batches
from speechconf.inference.classifier import Classifier
from speechconf.inference.greedy import greedy
from speechconf.inference.inputs import require_one, require_several
from speechconf.inference.recovery import hear_fully
from speechconf.inference.stitching import stitched
from speechconf.inference.timing import fitted_to_sound
from speechconf.inference.windows import LONE_WORD_SAMPLES, Window, windows
from speechconf.options import DEFAULT_MODEL, Precision
from speechconf.results import Transcript, Word
from speechconf.store import StoredModel, open_model

# Zeros around a lone word. Normalised over nothing but itself, it would lose its vowel's colour.
_MARGIN_SAMPLES = SAMPLE_RATE // 4
# A window of the recording with this index, or the reason why no more of it can be read.
_Item = tuple[int, Window | AudioError]


class Recognizer:
    """A loaded model: see `load`.

    Audio is a path, a binary file, or an array with its `sample_rate`. Channels are mixed, unless `channel`
    picks one, counting from 0. With a classifier as the model, a recording's label is its transcript.
    """

    def __init__(self, model: StoredModel, engine: Engine) -> None:
        self.model = model
        self.engine = engine
        self.classifier = Classifier(model, engine) if isinstance(model.config.head, ClassifierConfig) else None

    def transcribe(self, audio: Audio, *, sample_rate: int | None = None, channel: int | None = None) -> Transcript:
        require_one(audio, "transcribe")
        return self.transcribe_many([audio], sample_rate=sample_rate, channel=channel)[0]

    def transcribe_many(
        self, audios: Iterable[Audio], *, sample_rate: int | None = None, channel: int | None = None
    ) -> list[Transcript]:
        """The transcripts, in input order. This is faster than one call each, and gives the same text."""
        require_several(audios, "transcribe")
        recordings = (blocks(audio, sample_rate=sample_rate, channel=channel) for audio in audios)
        return [Transcript.join(parts) for parts in self.stream(recordings)]

    def align(
        self, audio: Audio, text: str, *, sample_rate: int | None = None, channel: int | None = None
    ) -> Transcript:
        """The words of `text`, as written, with their times, and the passages where text and audio disagree."""
        self.require_word_times()
        written = words_to_align(text)
        return align_words(written, self.transcribe(audio, sample_rate=sample_rate, channel=channel))

    def require_word_times(self) -> None:
        if self.classifier:
            raise UsageError(
                f"{self.model.name} is a classifier: it gives a whole recording one label, and cannot time words. "
                "Align with a speech recogniser, such as the default model."
            )

    def stream(self, recordings: Iterable[Iterable[np.ndarray]]) -> Iterator[Iterator[Transcript]]:
        """For each recording, given as `speechconf.audio.blocks`, its transcript in parts as they are decoded.

        A part's `duration` is the audio read so far. The parts of a recording that cannot be read raise
        `AudioError`, and the next recording is not affected. Finish with one before you take the next.
        """
        if self.classifier:
            yield from self.classifier.transcripts(recordings)
            return
        heard = map_in_batches(self._hear, _items(recordings), _size, self.engine.batch_samples, self.engine.workers)
        for _, results in groupby(heard, lambda result: result[0][0]):
            yield stitched((_window(item), words or ()) for item, words in results)

    def _hear(self, items: list[_Item], alone: bool) -> list[list[Word]]:
        return hear_fully(lambda batch: self._decode(batch, alone), [_window(item) for item in items])

    def _decode(self, batch: Sequence[Window], alone: bool) -> list[list[Word]]:
        config, tokenizer = self.model.config, self.model.tokenizer
        assert tokenizer is not None
        margin = _MARGIN_SAMPLES * config.frontend.pad_lone_words
        margins = [margin if len(window.samples) < LONE_WORD_SAMPLES else 0 for window in batch]
        waveforms = [np.pad(w.samples, m) if m else w.samples for w, m in zip(batch, margins, strict=True)]
        decoded = greedy(self.engine, config, waveforms, alone)
        heard = []
        for window, margin, tokens in zip(batch, margins, decoded, strict=True):
            clock = Clock(window.start - margin, config.frame_samples, *window.seconds)
            heard.append(fitted_to_sound(timed_words(tokens, tokenizer, clock), window))
        return heard


def load(
    model: str | os.PathLike[str] = DEFAULT_MODEL,
    *,
    device: str = "auto",
    precision: Precision = "auto",
    threads: int | None = None,
) -> Recognizer:
    """Load a model folder, or a model by its name on the Hugging Face Hub.

    `device` is `auto`, `cpu`, `cuda` or `cuda:N`. `auto` precision is int8 on a CPU, and bfloat16 on a GPU that
    has it. `threads` defaults to all the cores that the process may use.
    """
    stored = open_model(model)
    return Recognizer(stored, create_engine(stored, str(device), precision, threads))


def _items(recordings: Iterable[Iterable[np.ndarray]]) -> Iterator[_Item]:
    for index, recording in enumerate(recordings):
        try:
            yield from ((index, window) for window in windows(recording))
        except AudioError as error:
            yield index, error


def _size(item: _Item) -> int:
    return len(item[1].samples) if isinstance(item[1], Window) else 0


def _window(item: _Item) -> Window:
    if isinstance(item[1], AudioError):
        raise item[1]
    return item[1]
