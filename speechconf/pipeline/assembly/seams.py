"""Joins the words of successive windows, so that a word in an overlap appears once, and a cut ends no sentence."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import product

from speechconf.pipeline.segmenter import Window
from speechconf.pipeline.settings import Settings
from speechconf.results import Hypothesis, Transcript, Word, distinct
from speechconf.results.breaks import SILENCE_SECONDS, ends_sentence
from speechconf.search.languages import all_languages, evidence
from speechconf.text.normalize import normalize_text

# No sentence ends with one of these, and they are no words of the models' other languages that could.
_UNFINISHED = frozenset(("a", "an", "the", "my", "your", "our", "their", "and", "or", "but"))


class Seams:
    """For one recording, whose n-best list has up to `nbest` entries."""

    def __init__(self, nbest: int, settings: Settings) -> None:
        self._nbest, self._settings = nbest, settings
        self._held = [Hypothesis(())]
        self._held_until = self._reached = 0.0
        self._cut_at = -1.0

    def join(self, window: Window, hypotheses: Sequence[Hypothesis]) -> list[Transcript]:
        """The part of the transcript that the next window makes final, with the duration that has been read."""
        start, end = window.seconds
        self._reached = max(self._reached, end)
        if not len(window.samples) and (start < self._held_until or start <= self._cut_at):
            return []
        is_joined = self._held[0].words or start < self._held_until or window.overlaps_next or window.cut[1]
        if not is_joined and not self._nbest:
            return [Transcript(hypotheses[0].as_given if hypotheses else (), self._reached)]
        own = hypotheses or [Hypothesis(())]
        join = (
            _mended
            if self._cut_at >= 0
            else partial(_joined, start=start, end=self._held_until, settings=self._settings)
        )
        joined = distinct(
            Hypothesis(join(left.words, right.words), left.score + right.score)
            for left, right in [*product(self._held[:1], own), *product(self._held[1:], own[:1])]
        )
        words = joined[0].words
        # The next window may still replace words of this one's second half.
        final = sum(word.start < (start + end) / 2 for word in words) if window.overlaps_next else len(words)
        # After a cut at a pause, the last word waits to see whether its sentence goes on.
        is_open = window.cut[1] and not window.overlaps_next and words and words[-1].start > end - 2 * SILENCE_SECONDS
        final, self._cut_at = (final - 1, end) if is_open else (final, -1.0)
        done, self._held = _divided(joined, final)
        self._held_until = end if window.overlaps_next else 0.0
        return [Transcript(words[:final], self._reached, nbest=tuple(done[: self._nbest]), nbest_limit=self._nbest)]


def _divided(hypotheses: Sequence[Hypothesis], count: int) -> tuple[list[Hypothesis], list[Hypothesis]]:
    """Those for the best one's first `count` words, and those for its others. One that changes both is dropped."""
    best, *rivals = hypotheses
    first, second = Hypothesis(best.words[:count]), Hypothesis(best.words[count:])
    before, after = [first], [second]
    for rival in rivals:
        cut = max(0, len(rival.words) - len(second.words))
        if Hypothesis(rival.words[cut:]).text == second.text:
            before.append(Hypothesis(rival.words[:cut], rival.score))
        elif Hypothesis(rival.words[:count]).text == first.text:
            after.append(Hypothesis(rival.words[count:], rival.score))
    return before, after


def _mended(left: Sequence[Word], right: Sequence[Word]) -> tuple[Word, ...]:
    """A model tends to end each window with a full stop and start it with a capital.

    They go where the other side shows that the sentence runs on. Where both sides could end one, they stay.
    """
    if not left or not right or right[0].start - left[-1].end >= SILENCE_SECONDS:
        return (*left, *right)
    last, first, texts = left[-1].text, right[0].text, [word.text for word in right]
    stem, bare = last.removesuffix("."), first.rstrip(",.?!").lower()
    code, language = list(all_languages().items())[evidence(texts, [1.0] * len(texts)).argmax()]
    is_unfinished = code == "en" and stem in _UNFINISHED
    # Some windows come out with no capitals or marks at all, and then a small letter tells nothing.
    runs_on = first.islower() and not all(text.islower() and text[-1].isalnum() for text in texts)
    if (is_unfinished or runs_on) and ends_sentence(last, "") and "." not in stem:
        last = stem
    is_common = (
        first.istitle() and first != "I" and not first.startswith("I'") and (bare in language.words or bare in texts)
    )
    if (is_unfinished or last.endswith(",")) and is_common:
        first = first.lower()
    return (*left[:-1], replace(left[-1], text=last), replace(right[0], text=first), *right[1:])


def _joined(
    left: Sequence[Word], right: Sequence[Word], start: float, end: float, settings: Settings
) -> tuple[Word, ...]:
    """Pass from `left` to `right` in the middle of their overlap, where each has context on both sides.

    Near its edge, a window cuts words short and adds capitals and full stops. The seam is a word on which the two
    agree, since their times can differ enough for a cut by the clock to drop or double one.
    """
    if start >= end:
        return (*left, *right)
    middle = (start + end) / 2
    agreed = [
        (abs(ours.start - middle), i, j)
        for i, ours in enumerate(left)
        for j, theirs in enumerate(right)
        if abs(ours.start - theirs.start) < settings.same_word_seconds
        and normalize_text(ours.text) == normalize_text(theirs.text)
    ]
    if agreed:
        _, i, j = min(agreed)
        before, after = (left[: i + 1], right[j + 1 :]) if left[i].start < middle else (left[:i], right[j:])
    else:
        before = [word for word in left if word.start + word.end < 2 * middle]
        after = [word for word in right if word.start + word.end >= 2 * middle]
        # Where one window has gone blank before the middle, or after it, the other's words fill the hole.
        hole = before[-1].end if before else start, after[0].start if after else end
        within = [word for word in (*right, *left) if hole[0] <= word.start and word.end <= hole[1]]
        for word in sorted(within, key=lambda word: word.start):
            before += [word] * (not before or before[-1].end <= word.start)
    limit = after[0].start if after else end
    return (*(replace(w, start=min(w.start, limit), end=min(w.end, limit)) for w in before), *after)
