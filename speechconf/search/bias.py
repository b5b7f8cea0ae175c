"""What hotwords and a language model add to the score of a text, token by token."""

from dataclasses import dataclass

from speechconf.search.hotwords import CUT, MAX_STRENGTH, Hotwords
from speechconf.search.letters import Alphabet
from speechconf.search.ngrams import Context, NgramModel

# The hotword match, the language model's context, and the unfinished word.
State = tuple[str, Context, str]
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
    ) -> None:
        self._chunks, self._hotwords, self._lm, self._scales = alphabet.chunks, hotwords or None, lm, scales
        strongest = hotwords.strongest if hotwords else 0.0
        self._letter = min(scales.hotword_weight, MAX_STRENGTH / (strongest or 1))
        self._is_cut_at_end = cut[1]
        self._steps: dict[tuple[State, int], Step] = {}
        self._word_ends: dict[tuple[Context, str], tuple[Context, float]] = {}
        self.start: State = (CUT if cut[0] else " ") if hotwords else "", lm.start if lm and not cut[0] else (), ""
        # About the most that one token gains. Tokens that fall short by more are not tried.
        letters = min(alphabet.longest, 3) + 2
        self.max_gain = self._letter * strongest * letters + (max(0.0, scales.word_bonus) if lm else 0.0)

    def step(self, state: State, token: int) -> Step:
        if (step := self._steps.get((state, token))) is None:
            step = self._steps[state, token] = self._follow(state, self._chunks[token])
        return step

    def finish(self, state: State) -> float:
        """The bonus that the end of the window settles."""
        (match, context, _), settled, _, _ = self._follow(state, (" ",))
        if self._is_cut_at_end:
            return settled + (self._hotwords.advance(match, CUT)[1] if self._hotwords else 0) * self._letter
        return settled + (self._scales.lm_weight * self._lm.end(context) if self._lm else 0.0)

    def _follow(self, state: State, chunks: tuple[str, ...]) -> Step:
        match, context, word = state
        settled = estimate = lookahead = 0.0
        if hotwords := self._hotwords:
            for chunk in chunks:
                match, earned = hotwords.advance(match, chunk)
                settled += earned * self._letter
            lookahead = hotwords.lookahead_bonus(match) * self._letter
        if lm := self._lm:
            for chunk in chunks:
                if chunk != " ":
                    word = (word + chunk).lstrip("'")
                elif word:
                    context, score = self._end_word(lm, context, word.rstrip("'"))
                    settled, word = settled + score, ""
            if stem := word.rstrip("'"):
                unknown = lm.unknown(context)[1] - self._spelling_cost(stem, whole=False)
                estimate = self._scales.lm_weight * max(lm.best(context, stem), unknown) + self._scales.word_bonus
        return (match, context, word), settled, estimate, lookahead

    def _end_word(self, lm: NgramModel, context: Context, word: str) -> tuple[Context, float]:
        if (found := self._word_ends.get((context, word))) is None:
            known = lm.word(context, word)
            after, log_prob = known or lm.unknown(context)
            log_prob -= 0.0 if known else self._spelling_cost(word, whole=True)
            found = self._word_ends[context, word] = after, self._scales.lm_weight * log_prob + self._scales.word_bonus
        return found

    def _spelling_cost(self, word: str, whole: bool) -> float:
        """Without it, any run of letters would be as cheap as one rare word. The user vouches for a hotword."""
        if self._hotwords and self._hotwords.has_word(word, whole):
            return 0.0
        return self._scales.unknown_penalty * len(word)
