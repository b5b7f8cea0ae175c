"""Turns the token sequences of a recording's windows into its words."""

from collections.abc import Generator, Sequence
from itertools import islice
from typing import Any

import numpy as np

from speechconf.audio import SAMPLE_RATE
from speechconf.config import ModelConfig
from speechconf.pipeline.retries import retry_gaps
from speechconf.pipeline.seams import Seams
from speechconf.pipeline.search import Search
from speechconf.pipeline.segmenter import Window
from speechconf.pipeline.settings import DEFAULTS, Settings
from speechconf.pipeline.timing import fitted_to_sound
from speechconf.results import Hypothesis, Transcript
from speechconf.search.beam import Beam, Ranking
from speechconf.search.spelling import respelled
from speechconf.search.words import Clock, timed_words
from speechconf.text.tokenizer import Tokenizer

# Yields waveforms with their beams, is sent what the model's head makes of each, and returns its result.
type Decoding[Result] = Generator[Sequence[tuple[np.ndarray, Beam | None]], list[Any], Result]

# Many token sequences are one text, cut differently. For each entry of an n-best list, this many are tried.
_SEQUENCES_PER_TEXT = 4


class Assembler:
    """For one recording. Any number of windows may be in `decode` at once, and `settle` takes them in order."""

    def __init__(
        self, config: ModelConfig, tokenizer: Tokenizer, search: Search | None = None, settings: Settings = DEFAULTS
    ) -> None:
        self._config, self._tokenizer, self._search, self._settings = config, tokenizer, search, settings
        self._nbest = (search and search.nbest) or 0
        self._seams = Seams(self._nbest, settings)
        self._held: list[Transcript] = []

    def decode(self, window: Window) -> Decoding[list[Hypothesis]]:
        """The window's hypotheses, best first, after any retries."""
        if not len(window.samples):
            return []
        attempts = retry_gaps([window], self._settings)
        try:
            windows = next(attempts)
            while True:
                rankings = yield [self._request(one) for one in windows]
                windows = attempts.send(list(map(self._hypotheses, windows, rankings)))
        except StopIteration as stop:
            return stop.value[0]

    def settle(self, window: Window, hypotheses: list[Hypothesis], is_last: bool) -> list[Transcript]:
        """The parts of the transcript that no later window can change."""
        parts = self._seams.join(window, hypotheses)
        if not (hotwords := self._search and self._search.hotwords):
            return parts
        self._held += parts
        whole = Transcript.join(self._held)
        if not self._held or (not is_last and hotwords.may_continue([word.text for word in whole.words])):
            return []
        self._held = []
        return list(respelled([whole], hotwords))

    def _margin(self, window: Window) -> int:
        is_lone_word = len(window.samples) < self._settings.lone_word_seconds * SAMPLE_RATE
        is_padded = is_lone_word and self._config.frontend.pad_lone_words
        return round(self._settings.lone_word_margin_seconds * SAMPLE_RATE) if is_padded else 0

    def _request(self, window: Window) -> tuple[np.ndarray, Beam | None]:
        samples = np.pad(window.samples, margin) if (margin := self._margin(window)) else window.samples
        return samples, self._search.new_beam(window.cut) if self._search else None

    def _hypotheses(self, window: Window, ranking: Ranking) -> list[Hypothesis]:
        clock = Clock(window.start - self._margin(window), self._config.frame_samples, *window.seconds)
        count = self._nbest or 1
        by_text: dict[str, Hypothesis] = {}
        for tokens, score in islice(ranking, _SEQUENCES_PER_TEXT * count):
            words = timed_words(tokens, self._tokenizer, clock)
            if (text := " ".join(words.texts)) not in by_text:
                by_text[text] = Hypothesis(fitted_to_sound(words, window), score)
            if len(by_text) == count:
                break
        return list(by_text.values())
