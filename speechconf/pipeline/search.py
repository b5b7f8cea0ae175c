"""The options of a search, and the beam that they give for a window."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from numbers import Integral

from speechconf.errors import UsageError
from speechconf.search.beam import Beam
from speechconf.search.bias import BiasScorer, Scales
from speechconf.search.hotwords import Hotwords
from speechconf.search.languages import Language, LanguageBias
from speechconf.search.letters import Alphabet, composed
from speechconf.search.ngrams import NgramModel
from speechconf.search.weights import DEFAULT_BEAM, MAX_BEAM, Weights
from speechconf.text.hotwords import Hotword
from speechconf.text.tokenizer import Tokenizer

logger = logging.getLogger(__name__)

# A model of characters knows far less of the language than one of subwords, and gains more from being told.
_CHARACTER_SCALES = Scales(lm_weight=0.6, word_bonus=0.5, unknown_penalty=2.0)
_SUBWORD_SCALES = Scales(lm_weight=0.2, word_bonus=1.0, unknown_penalty=0.5)
# See `Beam`. Each of a transducer's prefixes costs calls of the model, and those further behind hardly ever win.
_SLACK, _TDT_SLACK = 2.0, 1.25
# In nats. The last of 256 texts is some 10 behind the first, and next to none was ever further behind than this.
_TDT_MARGIN = 14.0
# A lone word's language is decided at its first token, where the one that the user named may be far behind.
_SHORT_ANSWER_BEAM = 24


@dataclass(frozen=True, slots=True)
class Search:
    """See `Recognizer.search`."""

    tokenizer: Tokenizer
    is_transducer: bool
    hotwords: Hotwords | None = None
    beam: int | None = None
    lm: NgramModel | None = None
    nbest: int | None = None
    language: Language | None = None
    weights: Weights = field(default_factory=Weights)

    def __post_init__(self) -> None:
        for name, value in ("beam", self.beam), ("nbest", self.nbest):
            if value is not None and not (isinstance(value, Integral) and 1 <= value <= MAX_BEAM):
                raise UsageError(f"{name} is {value!r}. Give a whole number from 1 to {MAX_BEAM}.")

    @property
    def alphabet(self) -> Alphabet:
        return _alphabet(self.tokenizer)

    @property
    def scales(self) -> Scales:
        return replace(_CHARACTER_SCALES if self.alphabet.longest == 1 else _SUBWORD_SCALES, **self.weights.given())

    @property
    def width(self) -> int:
        if self.beam or not (self.hotwords or self.lm or self.nbest):
            return int(self.beam or 1)
        return max(DEFAULT_BEAM, int(self.nbest or 0))

    def with_hotwords(self, more: Sequence[Hotword]) -> "Search":
        """This search, with these hotwords beside its own."""
        return replace(self, hotwords=Hotwords(more, self.alphabet, self.hotwords)) if more else self

    def with_weights(self, weights: Weights) -> "Search":
        return replace(self, weights=replace(self.weights, **weights.given()))

    def new_beam(self, cut: tuple[bool, bool], bias: LanguageBias | None = None) -> Beam | None:
        """The beam for one window, unless greedy search will do."""
        if self.width == 1 and not (self.hotwords or self.lm or bias):
            return None
        is_short_answer = bias and bias.bonus and self.language and not cut[1]
        width = max(self.width, _SHORT_ANSWER_BEAM if is_short_answer else DEFAULT_BEAM) if bias else self.width
        slack = _TDT_SLACK if self.is_transducer and not self.nbest else _SLACK
        slack = min(slack, _TDT_MARGIN / (1 + math.log2(width))) if self.is_transducer else slack
        return Beam(width, BiasScorer(self.alphabet, self.hotwords, self.lm, self.scales, cut, bias), slack)


@lru_cache(maxsize=8)
def _alphabet(tokenizer: Tokenizer) -> Alphabet:
    """Made on first use, since greedy decoding needs none."""
    return Alphabet(tokenizer.token_texts())


def check_fit(lm: NgramModel, alphabet: Alphabet) -> None:
    """A model of tokens, or of another language, would only do harm, and give no sign of it."""
    unmatched = [key for key in lm.commonest if " " in key or alphabet.lacking(key)]
    if len(unmatched) > len(lm.commonest) / 4:
        logger.warning(
            "%d of the language model's %d commonest words, such as %r, can never be matched. It must be in the "
            "recogniser's language, and of words, not tokens; in a script without spaces, of single characters.",
            *(len(unmatched), len(lm.commonest), composed(unmatched[0])),
        )
