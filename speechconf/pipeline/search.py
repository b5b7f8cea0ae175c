"""How to decode: the options of a search, and the search itself for either head."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral

import numpy as np

from speechconf.config import ModelConfig, TdtConfig
from speechconf.engines import Engine
from speechconf.errors import UsageError
from speechconf.pipeline.greedy import greedy
from speechconf.search.beam import Beam, Ranking
from speechconf.search.bias import Guide, Scales
from speechconf.search.ctc_beam import ctc_beam
from speechconf.search.hotwords import Hotwords
from speechconf.search.letters import Alphabet, composed
from speechconf.search.ngrams import NgramModel
from speechconf.search.tdt_beam import tdt_beam
from speechconf.search.weights import DEFAULT_BEAM, MAX_BEAM, Weights
from speechconf.text.hotwords import Hotword

logger = logging.getLogger(__name__)

# A model of characters knows far less of the language than one of subwords, and gains more from being told.
_CHARACTER_SCALES = Scales(lm_weight=0.6, word_bonus=0.5, unknown_penalty=2.0)
_SUBWORD_SCALES = Scales(lm_weight=0.2, word_bonus=1.0, unknown_penalty=0.5)
# See `Beam`. Each of a transducer's prefixes costs calls of the model, and those further behind hardly ever win.
_SLACK, _TDT_SLACK = 2.0, 1.25


@dataclass(frozen=True, slots=True)
class Search:
    """See `Recognizer.search`."""

    alphabet: Alphabet
    scales: Scales
    hotwords: Hotwords | None
    beam: int | None
    lm: NgramModel | None
    nbest: int | None

    def __post_init__(self) -> None:
        for name, value in ("beam", self.beam), ("nbest", self.nbest):
            if value is not None and not (isinstance(value, Integral) and 1 <= value <= MAX_BEAM):
                raise UsageError(f"{name} is {value!r}. Give a whole number from 1 to {MAX_BEAM}.")

    @property
    def width(self) -> int:
        if self.beam or not (self.hotwords or self.lm or self.nbest):
            return int(self.beam or 1)
        return max(DEFAULT_BEAM, int(self.nbest or 0))

    def with_hotwords(self, more: Sequence[Hotword]) -> "Search":
        """This search, with these hotwords beside its own."""
        return replace(self, hotwords=Hotwords(more, self.alphabet, self.hotwords)) if more else self

    def with_weights(self, weights: Weights) -> "Search":
        return replace(self, scales=replace(self.scales, **weights.given()))

    def new_beam(self, config: ModelConfig, cut: tuple[bool, bool]) -> Beam | None:
        """The beam for one window, unless greedy search will do."""
        if self.width == 1 and not (self.hotwords or self.lm):
            return None
        slack = _TDT_SLACK if isinstance(config.head, TdtConfig) and not self.nbest else _SLACK
        return Beam(self.width, Guide(self.alphabet, self.hotwords, self.lm, self.scales, cut), slack)


def default_scales(alphabet: Alphabet) -> Scales:
    return _CHARACTER_SCALES if alphabet.longest == 1 else _SUBWORD_SCALES


def check_fit(lm: NgramModel, alphabet: Alphabet) -> None:
    """A model of tokens, or of another language, would only do harm, and give no sign of it."""
    strangers = [key for key in lm.commonest if " " in key or alphabet.lacking(key)]
    if len(strangers) > len(lm.commonest) / 4:
        logger.warning(
            "%d of the language model's %d commonest words, such as %r, can never be matched. It must be in the "
            "recogniser's language, and of words, not tokens; in a script without spaces, of single characters.",
            *(len(strangers), len(lm.commonest), composed(strangers[0])),
        )


def rank(
    engine: Engine, config: ModelConfig, waveforms: Sequence[np.ndarray], beams: Sequence[Beam | None], alone: bool
) -> list[Ranking]:
    """Search each waveform with its beam, or greedily if it has none."""
    rankings: dict[int, Ranking] = {}
    if plain := [row for row, beam in enumerate(beams) if not beam]:
        decoded = greedy(engine, config, [waveforms[row] for row in plain], alone)
        rankings |= {row: iter([(tokens, 0.0)]) for row, tokens in zip(plain, decoded, strict=True)}
    if searched := {row: beam for row, beam in enumerate(beams) if beam}:
        encoded = engine.encode([waveforms[row] for row in searched], alone=alone)
        if isinstance(config.head, TdtConfig):
            rankings |= zip(searched, tdt_beam(engine, config.head, encoded, list(searched.values())), strict=True)
        else:
            rankings |= zip(searched, map(ctc_beam, encoded, searched.values()), strict=True)
    return [rankings[row] for row in range(len(beams))]
