"""Turns the token sequences of a recording's windows into its words."""

from collections.abc import Generator, Sequence
from itertools import islice
from typing import Any, Protocol

import numpy as np

from speechconf.audio import SAMPLE_RATE
from speechconf.pipeline.assembly.language import LanguageTracker, is_short_answer
from speechconf.pipeline.assembly.retries import Attempts, retry_gaps, without_tones
from speechconf.pipeline.assembly.seams import Seams
from speechconf.pipeline.assembly.timing import fitted_to_sound
from speechconf.pipeline.search import Search
from speechconf.pipeline.segmenter import Window
from speechconf.pipeline.settings import DEFAULTS, Settings
from speechconf.results import Hypothesis, Transcript, Word
from speechconf.search.beam import Beam, Ranking
from speechconf.search.languages import Language
from speechconf.search.spelling import respelled
from speechconf.search.words import Clock, timed_words
from speechconf.store import StoredModel

# Yields waveforms with their beams, is sent what the model's head makes of each, and returns its result.
type Decoding[Result] = Generator[Sequence[tuple[np.ndarray, Beam | None]], list[Any], Result]
# Yielded to wait until the recording's earlier groups of windows have come this far.
IN_ORDER = ()

# Many token sequences are one text, cut differently. For each entry of an n-best list, this many are tried.
_SEQUENCES_PER_TEXT = 4


class _Joins(Protocol):
    def join(self, window: Window, hypotheses: Sequence[Hypothesis]) -> list[Transcript]: ...


class Assembler:
    """For one recording, whose windows come in groups. Many groups may be in `decode` at once."""

    def __init__(
        self, model: StoredModel, search: Search, languages: Sequence[Language], settings: Settings = DEFAULTS
    ) -> None:
        assert model.tokenizer is not None
        self._config, self._tokenizer, self._search, self.settings = model.config, model.tokenizer, search, settings
        self._nbest = search.nbest or 0
        self.seams: _Joins = Seams(self._nbest, settings)
        self._language = LanguageTracker(languages, search.language, settings)
        self._held: list[Transcript] = []

    def decode(self, windows: Sequence[Window]) -> Decoding[list[list[Hypothesis]]]:
        """The hypotheses, best first and after any retries, of each window that has samples."""
        spoken = [window for window in windows if len(window.samples)]
        decoded = (yield from self._attempted(retry_gaps(spoken, self.settings))) if spoken else []
        yield IN_ORDER
        return (yield from self._attempted(self._language.steady(spoken, decoded)))

    def settle(self, windows: Sequence[Window], decoded: list[list[Hypothesis]], is_last: bool) -> list[Transcript]:
        """The parts of the transcript that no later window can change. It takes the groups in order."""
        hypotheses = iter(decoded)
        for window in windows:
            self._held += self.seams.join(window, next(hypotheses) if len(window.samples) else [])
        part, hotwords = Transcript.join(self._held), self._search.hotwords
        if not self._held or (hotwords and not is_last and hotwords.may_continue([word.text for word in part.words])):
            return []
        self._held = []
        part = respelled(part, hotwords) if hotwords else part
        language = self._language.language_after(part.as_given)
        return [Transcript(part.as_given, part.duration, (), part.nbest, part.nbest_limit, language)]

    @property
    def held_words(self) -> list[Word]:
        """Those that wait because they may be the start of a hotword."""
        return [word for part in self._held for word in part.words]

    def _attempted[Result](self, attempts: Attempts[Result]) -> Decoding[Result]:
        try:
            windows = next(attempts)
            while True:
                rankings = yield list(map(self._request, windows))
                windows = attempts.send(list(map(self._hypotheses, windows, rankings)))
        except StopIteration as stop:
            return stop.value

    def _margin(self, window: Window) -> int:
        is_lone_word = len(window.samples) < self.settings.lone_word_seconds * SAMPLE_RATE
        padding = max(window.padding, is_lone_word) * self._config.frontend.pad_lone_words
        return padding * round(self.settings.padding_seconds * SAMPLE_RATE)

    def _request(self, window: Window) -> tuple[np.ndarray, Beam | None]:
        samples = np.pad(window.samples, margin) if (margin := self._margin(window)) else window.samples
        return samples, self._search.new_beam(window.cut, window.bias)

    def _hypotheses(self, window: Window, ranking: Ranking) -> list[Hypothesis]:
        clock = Clock(window.start - self._margin(window), self._config.frame_samples, *window.seconds)
        count = max(self._nbest, self.settings.short_answer_rivals if is_short_answer(window) else 1)
        by_text: dict[str, Hypothesis] = {}
        for tokens, score in islice(ranking, _SEQUENCES_PER_TEXT * count):
            words = timed_words(tokens, self._tokenizer, clock)
            if (text := " ".join(words.texts)) not in by_text:
                by_text[text] = Hypothesis(without_tones(fitted_to_sound(words, window), window, self.settings), score)
            if len(by_text) == count:
                break
        return list(by_text.values())
