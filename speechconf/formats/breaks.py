"""How well the place between two words suits the end of a subtitle or of a line.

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
_PAUSE_SECONDS = (0.15, 0.6)


class Boundary(NamedTuple):
    """What it costs to break between two words, and to run on within one cue."""

    break_cost: float
    join_cost: float


def boundary(before: str, after: str, gap_seconds: float) -> Boundary:
    bare = before.rstrip(_CLOSERS)
    stem = bare.removesuffix(".")
    is_initial = stem != bare and len(stem) == 1 and stem.isupper() and stem != "I"
    join_cost = 0.0
    if stem.lower() in _IS_TITLE or is_initial or bare.lower() in _LEANS_ON_NEXT:
        break_cost = 5.0
    elif bare.endswith(_SENTENCE_ENDS) and not after[0].islower():
        break_cost, join_cost = 0.0, 2.5
    elif bare.endswith(_SENTENCE_ENDS + _CLAUSE_ENDS):
        break_cost = 1.0
    else:
        break_cost = 2.0 if after.lower() in _OPENS_CLAUSE else 3.0
    if not any(map(str.isalnum, after)) and after.endswith(_SENTENCE_ENDS + _CLAUSE_ENDS):
        return Boundary(20.0, 0.0)  # French sets a space before "?", which must not start a line.
    shortest, clear = _PAUSE_SECONDS
    pause = max(0.0, (gap_seconds - shortest) / (clear - shortest))
    return Boundary(break_cost * max(0.0, 1 - pause), join_cost + 1.5 * pause)
