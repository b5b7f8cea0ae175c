"""Recordings in, transcripts out."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cached_property
from itertools import repeat
from pathlib import Path, PurePath

import numpy as np

from speechconf.alignment.words import align_words, words_to_align
from speechconf.audio import SAMPLE_RATE, Audio, blocks
from speechconf.engines import Engine
from speechconf.engines.heads import head_of
from speechconf.errors import UsageError
from speechconf.pipeline.assembler import Assembler
from speechconf.pipeline.feeding import Feed, Feeder, require_one, require_several
from speechconf.pipeline.live import LiveTranscription
from speechconf.pipeline.scheduler import Scheduler
from speechconf.pipeline.search import Search, check_fit
from speechconf.pipeline.segmenter import Segmenter
from speechconf.pipeline.settings import DEFAULTS
from speechconf.pipeline.speakers import Diarization, check_dialogue, dialogue, with_speakers
from speechconf.pipeline.speakers.channels import Track
from speechconf.pipeline.transcription import Transcription
from speechconf.results import Transcript
from speechconf.search.languages import Language, languages_of
from speechconf.search.ngrams import NgramModel
from speechconf.search.ngrams.arpa import read_arpa
from speechconf.search.weights import Weights
from speechconf.store import StoredModel
from speechconf.text.hotwords import GivenHotwords, hotword_list

type GivenLm = str | os.PathLike[str] | NgramModel
type Searches = Search | Iterable[Search | None] | None


class Recognizer:
    """A loaded model: see `load`. Any number of threads may call it, and their calls share batches.

    Audio is a path, a binary file, or an array with its `sample_rate`. Channels are mixed, unless `channel`
    picks one, counting from 0. See `search` for the options of decoding.
    """

    def __init__(self, model: StoredModel, engine: Engine) -> None:
        self.model, self.engine, self.head = model, engine, head_of(model.config)
        self.scheduler, self.settings = Scheduler(engine, self.head), DEFAULTS

    def transcribe(
        self,
        audio: Audio,
        *,
        sample_rate: int | None = None,
        channel: int | None = None,
        track: Track = None,
        speakers: str | os.PathLike[str] | None = None,
        speaker_names: Sequence[str] = (),
        language: str | None = None,
        hotwords: GivenHotwords | None = None,
        beam: int | None = None,
        lm: GivenLm | None = None,
        nbest: int | None = None,
        weights: Weights | None = None,
    ) -> Transcript:
        """`speakers` is "channels" or an RTTM file. `track` counts from 1, and "all" makes each track a speaker."""
        require_one(audio, "transcribe")
        search = self.search(hotwords, beam, lm, nbest, weights, language)
        if speakers == "channels" or track == "all":
            check_dialogue(speakers, channel is not None)
            parts = dialogue(self, audio, search, names=speaker_names, track=track, sample_rate=sample_rate)
            return Transcript.join(parts)
        if speaker_names and speakers is None:
            raise UsageError('Say where the speakers come from: speakers="channels", or an RTTM file.')
        name = PurePath(audio if isinstance(audio, str | os.PathLike) else "-")
        turns = None if speakers is None else Diarization(Path(speakers)).turns(name, is_alone=True)
        whole = self._transcripts([blocks(audio, sample_rate=sample_rate, channel=channel, track=track)], search)
        return Transcript.join(whole if turns is None else with_speakers(whole, turns, speaker_names))

    def transcribe_many(
        self,
        audios: Iterable[Audio],
        *,
        sample_rate: int | None = None,
        channel: int | None = None,
        track: int | None = None,
        language: str | None = None,
        hotwords: GivenHotwords | None = None,
        beam: int | None = None,
        lm: GivenLm | None = None,
        nbest: int | None = None,
        weights: Weights | None = None,
    ) -> list[Transcript]:
        """The transcripts, in input order. This is faster than one call each, and gives the same text."""
        require_several(audios, "transcribe")
        recordings = (blocks(audio, sample_rate=sample_rate, channel=channel, track=track) for audio in audios)
        # A generator may refill or close each for the next, and open files may be one.
        in_any_order = isinstance(audios, list | tuple) and not any(hasattr(audio, "read") for audio in audios)
        return self._transcripts(recordings, self.search(hotwords, beam, lm, nbest, weights, language), in_any_order)

    def start(
        self,
        sample_rate: int = SAMPLE_RATE,
        *,
        language: str | None = None,
        hotwords: GivenHotwords | None = None,
        beam: int | None = None,
        lm: GivenLm | None = None,
        weights: Weights | None = None,
    ) -> LiveTranscription:
        """A transcription of audio that is still to come. Give it that with `feed`, and end with `finish`."""
        return self.start_search(sample_rate, self.search(hotwords, beam, lm, None, weights, language))

    def start_search(self, sample_rate: int, search: Search | None) -> LiveTranscription:
        """`start`, with options that `search` has made ready."""
        self.require_word_times()
        languages = list(self.languages.values())
        return LiveTranscription(
            self.model, self.scheduler, search or self._greedy, languages, self.settings, sample_rate
        )

    def search(
        self,
        hotwords: GivenHotwords | None = None,
        beam: int | None = None,
        lm: GivenLm | None = None,
        nbest: int | None = None,
        weights: Weights | None = None,
        language: str | None = None,
    ) -> Search | None:
        """Options of decoding, made ready for `stream`. Without any, decoding is greedy, and this gives `None`.

        `hotwords` is a list of words and phrases, a mapping from each to its weight, or the `Path` of a file.
        `lm` is an ARPA file, or a model from `speechconf.load_lm`. `nbest` fills `Transcript.nbest`. Each of the
        three implies a `beam` of 8. `language` is the ISO 639-1 code of one of `languages`.
        """
        if hotwords is None and beam is None and lm is None and nbest is None and language is None:
            return None
        if not isinstance(weights, Weights | None):
            raise UsageError(f"weights is {weights!r}. Give a speechconf.Weights, such as Weights(lm_weight=0.5).")
        lm = lm if lm is None or isinstance(lm, NgramModel) else read_arpa(lm)
        if lm:
            check_fit(lm, self._greedy.alphabet)
        search = replace(self._greedy, beam=beam, lm=lm, nbest=nbest, language=self._language(language))
        listed = () if hotwords is None else hotword_list(hotwords)
        return search.with_weights(weights or Weights()).with_hotwords(listed)

    @cached_property
    def languages(self) -> dict[str, Language]:
        """Those that the model's tokenizer was made for, by their codes."""
        return {one.code: one for one in languages_of(self.model.tokenizer)} if self.model.tokenizer else {}

    def _language(self, code: str | None) -> Language | None:
        if code is None:
            return None
        if language := self.languages.get(re.split("[-_]", str(code).strip().lower())[0]):  # As in "en-GB".
            return language
        known = f"Its languages are {', '.join(self.languages)}" if self.languages else "Leave the language out"
        raise UsageError(f"{self.model.name} cannot be held to the language {code!r}. {known}.")

    @cached_property
    def _greedy(self) -> Search:
        assert self.model.tokenizer is not None
        return Search(self.model.tokenizer, self.head.is_transducer)

    def align(
        self,
        audio: Audio,
        text: str,
        *,
        sample_rate: int | None = None,
        channel: int | None = None,
        track: int | None = None,
        language: str | None = None,
    ) -> Transcript:
        """The words of `text`, as written, with their times, and the passages where text and audio disagree."""
        self.require_word_times()
        written = words_to_align(text)
        decoded = self.transcribe(audio, sample_rate=sample_rate, channel=channel, track=track, language=language)
        return replace(align_words(written, decoded), language=decoded.language)

    def require_word_times(self) -> None:
        """Raises if the model cannot time words."""

    def stream(
        self,
        recordings: Iterable[Iterable[np.ndarray]],
        search: Searches = None,
        *,
        total_seconds: float | None = None,
    ) -> Feeder[Transcript]:
        """For each recording, given as `speechconf.audio.blocks`, its transcript in parts as they are decoded.

        A part's `duration` is the audio read so far. The parts of a recording that cannot be read raise
        `AudioError`, and the next recording is not affected. Finish with one before you take the next.
        `search` is one for all the recordings, or one for each. `total_seconds` of audio tells a GPU whether
        compiling would pay.
        """
        in_any_order = isinstance(recordings, list | tuple) and all(getattr(r, "is_file", False) for r in recordings)
        return Feeder(self.scheduler, self._feeds(recordings, search), total_seconds, in_any_order)

    def _transcripts(
        self, recordings: Iterable[Iterable[np.ndarray]], search: Search | None, in_any_order: bool = False
    ) -> list[Transcript]:
        with closing(Feeder(self.scheduler, self._feeds(recordings, search), None, in_any_order)) as feeder:
            return list(map(Transcript.join, feeder))

    def _feeds(self, recordings: Iterable[Iterable[np.ndarray]], given: Searches) -> Iterator[Feed[Transcript]]:
        searches = iter(given) if isinstance(given, Iterable) else repeat(given)
        for index, recording in enumerate(recordings):
            if (search := next(searches, ...)) is ...:
                raise UsageError(f"There are only {index} searches, and more recordings. Give one for each.")
            yield Feed(iter(recording), self._transcription(search))

    def _transcription(self, search: Search | None) -> Transcription[Transcript]:
        return Transcription(Segmenter(self.settings), self.scheduler, self.assembler(search))

    def assembler(self, search: Search | None) -> Assembler:
        self.require_word_times()
        return Assembler(self.model, search or self._greedy, list(self.languages.values()), self.settings)
