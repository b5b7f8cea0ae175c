"""How well the place between two words suits the end of a segment, a subtitle or a line.

Costs are in arbitrary units, in which one more cue costs 1.
"""

from typing import NamedTuple

_CLOSERS = "\"'’”“»«)]」』"
_SENTENCE_ENDS = (".", "?", "!", "…", "。", "？", "！", "؟", "।")
_CLAUSE_ENDS = (",", ";", ":", "—", "–", "，", "、", "；", "،")
_TITLES = "mr mrs ms dr prof st mme mlle sr sra hr fr"
# Without punctuation, grammar is the best guide after pauses. Only English models write such text.
_LEANING = (
    "a an the my your his its our their i of to in on at by for from with into and or but very not no is was are were"
)
_OPENING = "and but or because that which who when where while if although until"
_IS_TITLE, _LEANS_ON_NEXT, _OPENS_CLAUSE = (frozenset(words.split()) for words in (_TITLES, _LEANING, _OPENING))
# Shorter gaps are the ordinary spacing of words.
_SPACING_SECONDS = 0.15
CLEAR_PAUSE_SECONDS = 0.6
# No segment or subtitle spans this long a gap.
SILENCE_SECONDS = 1.5


class Boundary(NamedTuple):
    """What it costs to break between two words, and to run on within one cue."""

    break_cost: float
    join_cost: float


def ends_sentence(before: str, after: str) -> bool:
    bare = before.rstrip(_CLOSERS)
    return bare.endswith(_SENTENCE_ENDS) and not (after[:1].islower() or _is_abbreviation(bare) or _is_mark(after))


def leans_on_next(word: str) -> bool:
    """Whether a sentence or a line would hardly end with it."""
    return _is_abbreviation(word) or word.lower() in _LEANS_ON_NEXT


def boundary(before: str, after: str, gap_seconds: float) -> Boundary:
    if _is_mark(after):
        return Boundary(20.0, 0.0)
    bare, join_cost = before.rstrip(_CLOSERS), 0.0
    if leans_on_next(bare):
        break_cost = 5.0
    elif ends_sentence(before, after):
        break_cost, join_cost = 0.0, 2.5
    elif bare.endswith(_SENTENCE_ENDS + _CLAUSE_ENDS):
        break_cost = 1.0
    else:
        break_cost = 2.0 if after.lower() in _OPENS_CLAUSE else 3.0
    pause = max(0.0, (gap_seconds - _SPACING_SECONDS) / (CLEAR_PAUSE_SECONDS - _SPACING_SECONDS))
    return Boundary(break_cost * max(0.0, 1 - pause), join_cost + 1.5 * pause)


def _is_abbreviation(word: str) -> bool:
    """A title or an initial."""
    stem = word.removesuffix(".")
    return stem.lower() in _IS_TITLE or (stem != word and len(stem) == 1 and stem.isupper() and stem != "I")


def _is_mark(word: str) -> bool:
    """French sets a space before "?", which still belongs to the word before it."""
    return word.endswith(_SENTENCE_ENDS + _CLAUSE_ENDS) and not any(map(str.isalnum, word))
