"""Follows the language of one recording, and decodes again the windows that have drifted out of it.

A multilingual model picks a language anew for each window, and even for each word. It has no switch for that.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from operator import attrgetter, itemgetter
from typing import cast

import numpy as np

from speechconf.pipeline.assembly.retries import Attempts, retry_gaps
from speechconf.pipeline.segmenter import Window
from speechconf.pipeline.settings import Settings
from speechconf.results import UNKNOWN_LANGUAGE, Hypothesis, Word, WordColumns, columns
from speechconf.results.breaks import leans_on_next
from speechconf.search.languages import Language, LanguageBias, all_languages, evidence
from speechconf.search.letters import plain_words


class LanguageTracker:
    """`known` are the model's languages, and `given` is the one that the user has named."""

    def __init__(self, known: Sequence[Language], given: Language | None, settings: Settings) -> None:
        self._known, self._given, self._settings = known, given, settings
        self._recent = self._total = np.zeros(len(all_languages()))
        self._places = _places(tuple(known))
        self._words, self._confidence = 0, 0.0

    def steady(self, windows: Sequence[Window], decoded: list[list[Hypothesis]]) -> Attempts[list[list[Hypothesis]]]:
        """The hypotheses of the recording's next windows, with better ones for those that have drifted."""
        if len(self._known) < 2:
            return decoded
        best = [columns(hypotheses[0].as_given) for hypotheses in decoded]
        scores = [evidence(words.texts, words.confidences) for words in best]
        self._recent = self._recent * self._settings.language_memory + sum(scores)
        main = self._given or self._clear_winner(self._recent, self._settings.main_language_words)
        views = {
            row: self._views(replace(windows[row], padding=1, bias=bias))
            for row, (words, own) in enumerate(zip(best, scores, strict=True))
            if (bias := self._bias(words, own, main))
        }
        if not views:
            return decoded
        retried = iter((yield from retry_gaps([view for own in views.values() for view in own], self._settings)))
        for row, own in views.items():
            found, bias, old = [next(retried) for _ in own], cast(LanguageBias, own[0].bias), decoded[row][0].words
            new = _voted(found, bias) if is_short_answer(own[0]) else found[0]
            if _breaks_script(old, bias) or self._is_better(new[0].words, old, bias):
                decoded[row] = new
        return decoded

    def language_after(self, words: Sequence[Word]) -> str | None:
        """The code of the recording's language, now that these words are settled too."""
        if not self._known:
            return None
        texts, _, _, confidences = columns(words)
        self._total = self._total + evidence(texts, confidences)
        self._words += len(texts)
        self._confidence += sum(confidences)
        settings = self._settings
        is_unknown = self._confidence < settings.unknown_language_confidence * self._words
        if is_unknown and self._words >= settings.unknown_language_words:
            return UNKNOWN_LANGUAGE
        found = self._given or self._clear_winner(self._total, 1)  # One word may be a look-alike.
        return found.code if found else None

    def _clear_winner(self, scores: np.ndarray, least: float) -> Language | None:
        own = scores[self._places].tolist()
        best, second = sorted([*own, least], reverse=True)[:2]
        return self._known[own.index(best)] if best > max(second, least) else None

    def _bias(self, words: WordColumns, scores: np.ndarray, main: Language | None) -> LanguageBias | None:
        """The bias with which to decode a window again, if it needs that."""
        if not main or not words.texts:
            return None
        settings = self._settings
        own = self._clear_winner(scores, scores[_places((main,))[0]] + settings.other_language_words)
        target = self._given or own or main
        is_short = len(words.texts) <= settings.short_answer_words
        # Within a sentence the model drifts into English. Other languages' words are more often look-alikes there.
        rivals = tuple(one for one in self._known if is_short or one.code == "en" or one is own)
        penalty = settings.given_language_penalty if self._given else settings.main_language_penalty
        penalty = settings.short_answer_penalty if self._given and is_short else penalty
        bias = LanguageBias(
            target, rivals, penalty, is_short * settings.short_answer_share * penalty, bool(self._given)
        )
        pairs = zip(words.texts, words.confidences, strict=True)
        keys = plain_words(
            " ".join([text for text, sure in pairs if self._given or sure < settings.foreign_confidence])
        )
        if is_short and min(words.confidences) < settings.sure_confidence:
            return bias if self._given or any(key not in target.words for key in keys) else None
        return bias if any(map(bias.is_foreign, keys)) else None

    def _views(self, window: Window) -> list[Window]:
        paddings = self._settings.short_answer_paddings if is_short_answer(window) else (window.padding,)
        return [replace(window, padding=padding) for padding in paddings]

    def _is_better(self, new: Sequence[Word], old: Sequence[Word], bias: LanguageBias) -> bool:
        """More in the language, without having lost speech on the way."""
        gain = bias.total(word.text for word in new) - bias.total(word.text for word in old)
        if bias.bonus:
            return bool(new) and (gain > 0 or (gain == 0 and bias.keeps_to_script))
        return gain > 0 and len(new) >= self._settings.least_kept_share * len(old)


def is_short_answer(window: Window) -> bool:
    """Whether it is the retry of a word or two, after which the speech ends, in a language that the user named."""
    return bool(window.bias and window.bias.bonus and window.bias.keeps_to_script and not window.cut[1])


def _voted(views: Sequence[list[Hypothesis]], bias: LanguageBias) -> list[Hypothesis]:
    """The texts of all views, by their summed probability whatever their case and punctuation."""
    votes: dict[str, list[tuple[float, Hypothesis]]] = defaultdict(list)
    for hypotheses in views:
        # Scores are relative to a view's best, so a view counts as much as it is sure of that.
        texts, _, _, confidences = columns(hypotheses[0].as_given)
        best = bias.total(texts) + sum(math.log(confidence + 1e-30) for confidence in confidences) if texts else -50
        for one in filter(attrgetter("as_given"), hypotheses):
            key = " ".join(plain_words(one.text))
            # "For" and "to" are common, but unlike "four" and "two" they are no answers.
            is_fragment = bias.language.code == "en" and key != "no" and leans_on_next(key)
            votes[key].append((best + one.score - bias.bonus * is_fragment, one))
    totals = [
        (np.logaddexp.reduce([score for score, _ in own]), max(own, key=itemgetter(0))[1]) for own in votes.values()
    ]
    totals.sort(key=itemgetter(0), reverse=True)
    return [Hypothesis(one.as_given, float(total - totals[0][0])) for total, one in totals] or views[0]


@lru_cache(256)
def _places(languages: tuple[Language, ...]) -> np.ndarray:
    """Where `evidence` has each."""
    return np.array([list(all_languages()).index(one.code) for one in languages], int)


def _breaks_script(words: Sequence[Word], bias: LanguageBias) -> bool:
    return bias.keeps_to_script and not all(bias.language.has_script_of(word.text) for word in words)
