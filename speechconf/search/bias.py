"""What hotwords, a language model and a language add to the score of a text, token by token."""

from dataclasses import dataclass
from functools import lru_cache

from speechconf.search.hotwords import CUT, MAX_STRENGTH, Hotwords
from speechconf.search.languages import Language, LanguageBias
from speechconf.search.letters import Alphabet
from speechconf.search.ngrams import Context, NgramModel

# The hotword match, the language model's context, the unfinished word, and whether that is the first.
State = tuple[str, Context, str, bool]
# The next state; the bonus that the token settles; the estimate at the unfinished word's; a hotword's lookahead bonus.
Step = tuple[State, float, float, float]


@dataclass(frozen=True, slots=True)
class Scales:
    """All of `speechconf.Weights`. At weight 1, a letter of a hotword earns one nat."""

    hotword_weight: float = 1.0
    lm_weight: float = 0.0
    word_bonus: float = 0.0
    unknown_penalty: float = 0.0


class BiasScorer:
    """For one window, which may have been `cut` out of running speech at its start and at its end.

    A word is scored by the language model when it ends. Until then it counts as the likeliest word that it could
    become, so that texts can be compared whether or not they have just paid for one.
    """

    def __init__(
        self,
        alphabet: Alphabet,
        hotwords: Hotwords | None,
        lm: NgramModel | None,
        scales: Scales,
        cut: tuple[bool, bool] = (False, False),
        language: LanguageBias | None = None,
    ) -> None:
        self._chunks, self._hotwords, self._lm, self._scales = alphabet.chunks, hotwords or None, lm, scales
        strongest = hotwords.strongest if hotwords else 0.0
        self._letter = min(scales.hotword_weight, MAX_STRENGTH / (strongest or 1))
        self._is_cut_at_end, self._language = cut[1], language
        self.banned = (
            _other_scripts(alphabet, language.language, hotwords) if language and language.keeps_to_script else []
        )
        """The tokens that the search may not take."""
        self._steps: dict[tuple[State, int], Step] = {}
        self._word_ends: dict[tuple[Context, str], tuple[Context, float]] = {}
        self.start: State = (
            (CUT if cut[0] else " ") if hotwords else "",
            lm.start if lm and not cut[0] else (),
            "",
            bool(language),
        )
        # About the most that one token gains. Tokens that fall short by more are not tried.
        letters = min(alphabet.longest, 3) + 2
        self.max_gain = self._letter * strongest * letters + (max(0.0, scales.word_bonus) if lm else 0.0)
        self.max_gain += language.penalty + language.bonus if language else 0.0

    def step(self, state: State, token: int) -> Step:
        if (step := self._steps.get((state, token))) is None:
            step = self._steps[state, token] = self._follow(state, self._chunks[token])
        return step

    def finish(self, state: State) -> float:
        """The bonus that the end of the window settles."""
        (match, context, *_), settled, _, _ = self._follow(state, (" ",))
        if self._is_cut_at_end:
            return settled + (self._hotwords.advance(match, CUT)[1] if self._hotwords else 0) * self._letter
        return settled + (self._scales.lm_weight * self._lm.end(context) if self._lm else 0.0)

    def _follow(self, state: State, chunks: tuple[str, ...]) -> Step:
        match, context, word, is_first = state
        settled = estimate = lookahead = 0.0
        if hotwords := self._hotwords:
            for chunk in chunks:
                match, earned = hotwords.advance(match, chunk)
                settled += earned * self._letter
            lookahead = hotwords.lookahead_bonus(match) * self._letter
        lm, language = self._lm, self._language
        for chunk in chunks if lm or language else ():
            if chunk != " ":
                word = (word + chunk).lstrip("'")
            elif word := word.rstrip("'"):
                if lm:
                    context, score = self._end_word(lm, context, word)
                    settled += score
                if language and not self._is_hotword(word, whole=True):
                    settled += language.score(word, is_first)
                word, is_first = "", False
        if stem := word.rstrip("'"):
            if lm:
                unknown = lm.unknown(context)[1] - self._spelling_cost(stem, whole=False)
                estimate = self._scales.lm_weight * max(lm.best(context, stem), unknown) + self._scales.word_bonus
            if language and not self._is_hotword(stem, whole=False):
                estimate += language.estimate(stem, is_first)
        return (match, context, word, is_first), settled, estimate, lookahead

    def _end_word(self, lm: NgramModel, context: Context, word: str) -> tuple[Context, float]:
        if (found := self._word_ends.get((context, word))) is None:
            known = lm.word(context, word)
            after, log_prob = known or lm.unknown(context)
            log_prob -= 0.0 if known else self._spelling_cost(word, whole=True)
            found = self._word_ends[context, word] = after, self._scales.lm_weight * log_prob + self._scales.word_bonus
        return found

    def _spelling_cost(self, word: str, whole: bool) -> float:
        """Without it, any run of letters would be as cheap as one rare word."""
        return 0.0 if self._is_hotword(word, whole) else self._scales.unknown_penalty * len(word)

    def _is_hotword(self, word: str, whole: bool) -> bool:
        """The user vouches for those, in any language."""
        return bool(self._hotwords and self._hotwords.has_word(word, whole))


@lru_cache(maxsize=8)
def _other_scripts(alphabet: Alphabet, language: Language, hotwords: Hotwords | None) -> list[int]:
    """The tokens in another script than the language's, but for the parts of hotwords."""
    spared = " ".join(word for word in (hotwords.words() if hotwords else ()) if not language.has_script_of(word))
    texts = ("".join(chunks).strip() for chunks in alphabet.chunks)
    return [token for token, text in enumerate(texts) if not language.has_script_of(text) and text not in spared]
