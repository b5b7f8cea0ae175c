"""Recordings in, transcripts out."""

import os
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain, groupby, islice, repeat

import numpy as np

from speechconf.alignment.words import align_words, words_to_align
from speechconf.audio import SAMPLE_RATE, Audio, blocks
from speechconf.config import ClassifierConfig
from speechconf.engines import Engine, GreedyEngine, create_engine
from speechconf.errors import AudioError, UsageError
from speechconf.options import DEFAULT_MODEL, Precision
from speechconf.pipeline.batching import map_in_batches
from speechconf.pipeline.classifier import Classifier
from speechconf.pipeline.inputs import are_independent, require_one, require_several
from speechconf.pipeline.recovery import hear_fully
from speechconf.pipeline.search import Search, check_fit, default_scales, rank
from speechconf.pipeline.stitching import stitched
from speechconf.pipeline.timing import fitted_to_sound
from speechconf.pipeline.windows import LONE_WORD_SAMPLES, Window, windows
from speechconf.results import Hypothesis, Transcript
from speechconf.search.letters import Alphabet
from speechconf.search.ngrams import NgramModel
from speechconf.search.ngrams.arpa import read_arpa
from speechconf.search.spelling import respelled
from speechconf.search.weights import Weights
from speechconf.search.words import Clock, timed_words
from speechconf.store import StoredModel, open_model
from speechconf.system.prefetch import chained_ahead
from speechconf.text.hotwords import GivenHotwords, hotword_list

# Zeros around a lone word. Normalised over nothing but itself, it would lose its vowel's colour.
_MARGIN_SAMPLES = SAMPLE_RATE // 4
# A window of the recording with this index, or the reason why no more of it can be read.
_Item = tuple[int, Window | AudioError]
# Many token sequences are one text, cut differently. For each entry of an n-best list, this many are tried.
_TRIES = 4
# How much of a recording is read before its turn: some six minutes.
_AHEAD_WINDOWS = 32

GivenLm = str | os.PathLike[str] | NgramModel


class Recognizer:
    """A loaded model: see `load`.

    Audio is a path, a binary file, or an array with its `sample_rate`. Channels are mixed, unless `channel`
    picks one, counting from 0. With a classifier as the model, a recording's label is its transcript.
    See `search` for the options of decoding.
    """

    def __init__(self, model: StoredModel, engine: Engine) -> None:
        self.model = model
        self.engine = engine
        self.classifier = Classifier(model, engine) if isinstance(model.config.head, ClassifierConfig) else None

    def transcribe(
        self,
        audio: Audio,
        *,
        sample_rate: int | None = None,
        channel: int | None = None,
        hotwords: GivenHotwords | None = None,
        beam: int | None = None,
        lm: GivenLm | None = None,
        nbest: int | None = None,
        weights: Weights | None = None,
    ) -> Transcript:
        require_one(audio, "transcribe")
        recording = blocks(audio, sample_rate=sample_rate, channel=channel)
        search = self.search(hotwords, beam, lm, nbest, weights)
        (transcript,) = map(Transcript.join, self.stream([recording], search, independent=True))
        return transcript

    def transcribe_many(
        self,
        audios: Iterable[Audio],
        *,
        sample_rate: int | None = None,
        channel: int | None = None,
        hotwords: GivenHotwords | None = None,
        beam: int | None = None,
        lm: GivenLm | None = None,
        nbest: int | None = None,
        weights: Weights | None = None,
    ) -> list[Transcript]:
        """The transcripts, in input order. This is faster than one call each, and gives the same text."""
        require_several(audios, "transcribe")
        recordings = (blocks(audio, sample_rate=sample_rate, channel=channel) for audio in audios)
        search = self.search(hotwords, beam, lm, nbest, weights)
        return list(map(Transcript.join, self.stream(recordings, search, independent=are_independent(audios))))

    def search(
        self,
        hotwords: GivenHotwords | None = None,
        beam: int | None = None,
        lm: GivenLm | None = None,
        nbest: int | None = None,
        weights: Weights | None = None,
    ) -> Search | None:
        """Options of decoding, made ready for `stream`. Without any, decoding is greedy, and this gives `None`.

        `hotwords` is a list of words and phrases, a mapping from each to its weight, or the `Path` of a file.
        `lm` is an ARPA file, or a model from `speechconf.load_lm`. `nbest` fills `Transcript.nbest`. Each of the
        three implies a `beam` of 8.
        """
        if hotwords is None and beam is None and lm is None and nbest is None:
            return None
        if self.classifier:
            raise UsageError(f"{self.model.name} is a classifier, which has no use for hotwords or a search.")
        if not isinstance(weights, Weights | None):
            raise UsageError(f"weights is {weights!r}. Give a speechconf.Weights, such as Weights(lm_weight=0.5).")
        lm = lm if lm is None or isinstance(lm, NgramModel) else read_arpa(lm)
        if lm:
            check_fit(lm, self._alphabet)
        search = Search(self._alphabet, default_scales(self._alphabet), None, beam, lm, nbest)
        listed = () if hotwords is None else hotword_list(hotwords)
        return search.with_weights(weights or Weights()).with_hotwords(listed)

    @cached_property
    def _alphabet(self) -> Alphabet:
        assert self.model.tokenizer is not None
        return Alphabet(self.model.tokenizer.token_texts())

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

    def stream(
        self,
        recordings: Iterable[Iterable[np.ndarray]],
        search: Search | Iterable[Search | None] | None = None,
        *,
        independent: bool = False,
        total_seconds: float | None = None,
    ) -> Iterator[Iterator[Transcript]]:
        """For each recording, given as `speechconf.audio.blocks`, its transcript in parts as they are decoded.

        A part's `duration` is the audio read so far. The parts of a recording that cannot be read raise
        `AudioError`, and the next recording is not affected. Finish with one before you take the next.
        `search` is one for all the recordings, or one for each.

        Two hints serve a GPU. `independent` lets several recordings be read at once: they share no open file, and no
        block changes later. `total_seconds` of audio tells whether compiling would pay.
        """
        if self.classifier:
            yield from self.classifier.transcripts(recordings)
            return
        readers = 0
        if isinstance(self.engine, GreedyEngine):
            self.engine.expect(total_seconds)
            readers = self.engine.readers if independent else 0
        cuts = _cuts(recordings, search if isinstance(search, Iterable) else repeat(search), borrow=readers > 0)
        items = chained_ahead(cuts, _AHEAD_WINDOWS, readers) if readers else chain.from_iterable(cuts)
        heard = map_in_batches(self._hear, items, _size, self.engine.batch_samples, self.engine.workers)
        for _, results in groupby(heard, lambda result: result[0][0]):
            yield _parts((_window(item), hypotheses or ()) for item, hypotheses in results)

    def _hear(self, items: list[_Item], alone: bool) -> list[list[Hypothesis]]:
        return hear_fully(lambda batch: self._decode(batch, alone), [_window(item) for item in items])

    def _decode(self, batch: Sequence[Window], alone: bool) -> list[list[Hypothesis]]:
        config, tokenizer = self.model.config, self.model.tokenizer
        assert tokenizer is not None
        margin = _MARGIN_SAMPLES * config.frontend.pad_lone_words
        margins = [margin if len(window.samples) < LONE_WORD_SAMPLES else 0 for window in batch]
        waveforms = [np.pad(w.samples, m) if m else w.samples for w, m in zip(batch, margins, strict=True)]
        beams = [window.search.new_beam(config, window.cut) if window.search else None for window in batch]
        rankings = rank(self.engine, config, waveforms, beams, alone)
        heard = []
        for window, margin, ranking in zip(batch, margins, rankings, strict=True):
            clock = Clock(window.start - margin, config.frame_samples, *window.seconds)
            count = (window.search and window.search.nbest) or 1
            by_text: dict[str, Hypothesis] = {}
            for tokens, score in islice(ranking, _TRIES * count):
                words = timed_words(tokens, tokenizer, clock)
                if (text := " ".join(word.text for word in words)) not in by_text:
                    by_text[text] = Hypothesis(tuple(fitted_to_sound(words, window)), score)
                if len(by_text) == count:
                    break
            heard.append(list(by_text.values()))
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


def _cuts(
    recordings: Iterable[Iterable[np.ndarray]], searches: Iterable[Search | None], borrow: bool
) -> Iterator[Iterator[_Item]]:
    searches = iter(searches)
    for index, recording in enumerate(recordings):
        if (search := next(searches, ...)) is ...:
            raise UsageError(f"There are only {index} searches, and more recordings. Give one for each.")
        yield _items(index, windows(recording, search, borrow))


def _items(index: int, cut: Iterator[Window]) -> Iterator[_Item]:
    try:
        yield from ((index, window) for window in cut)
    except AudioError as error:
        yield index, error


def _parts(heard: Iterator[tuple[Window, Sequence[Hypothesis]]]) -> Iterator[Transcript]:
    first = next(heard)
    parts, search = stitched(chain([first], heard)), first[0].search
    yield from respelled(parts, search.hotwords) if search and search.hotwords else parts


def _size(item: _Item) -> int:
    return len(item[1].samples) if isinstance(item[1], Window) else 0


def _window(item: _Item) -> Window:
    if isinstance(item[1], AudioError):
        raise item[1]
    return item[1]
