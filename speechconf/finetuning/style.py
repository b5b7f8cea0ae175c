"""Gives transcripts the capitals and punctuation that they lack, so that a model does not learn to leave them out."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise

import regex
from rapidfuzz.distance import Indel, Levenshtein

from speechconf.finetuning.agreement import Heard
from speechconf.text.normalize import normalize_text

_PARTS = regex.compile(r"(\W*)(.*?)([.,;:?!…]*)", regex.DOTALL)
_MARK = regex.compile(r"[.,;:?!…](\W|$)")
_SENTENCE_END = regex.compile(r"[.?!…]\W*$")


def restored(corpus: Sequence[Heard]) -> list[str]:
    """Each transcript's own words, in the style in which the base model wrote what it heard."""
    forms: dict[str, Counter[str]] = defaultdict(Counter)
    for one in corpus:
        for before, word in pairwise(one.words):
            if not _SENTENCE_END.search(before.text):
                forms[_parts(word.text)[1].lower()][_parts(word.text)[1]] += 1
    usual = {key: counts.most_common(1)[0][0] for key, counts in forms.items()}
    return [_restored(one.utterance.text, [word.text for word in one.words], usual) for one in corpus]


def _restored(text: str, heard: Sequence[str], usual: Mapping[str, str]) -> str:
    needs_case, needs_marks = text.isupper() or text.islower(), not _MARK.search(text)
    if not (needs_case or needs_marks):
        return text
    words = text.split()
    # For each written word, the heard one in its place, and whether the two are the same.
    twins: dict[int, tuple[int, bool]] = {}
    for block in Levenshtein.opcodes(*([normalize_text(word) for word in side] for side in (words, heard))):
        pairs = zip(range(block.src_start, block.src_end), range(block.dest_start, block.dest_end), strict=False)
        twins |= {ours: (theirs, block.tag == "equal") for ours, theirs in pairs}

    result: list[str] = []
    for index, word in enumerate(words):
        opening, core, marks = _parts(word)
        place, same = twins.get(index, (None, False))
        twin = _parts("" if place is None else heard[place])
        if needs_case:
            core = usual.get(core.lower(), core.lower())
            # At the start of a sentence, a capital says nothing about the word.
            if place and not _SENTENCE_END.search(heard[place - 1]):
                if twin[1].lower() == core.lower():
                    core = twin[1]
                elif twin[1].istitle() and core.islower() and Indel.normalized_similarity(twin[1].lower(), core) > 0.6:
                    core = core.capitalize()  # A name that the model cannot spell yet.
        if _SENTENCE_END.search(result[-1]) if result else not (heard and heard[0].islower()):
            core = core[:1].upper() + core[1:]
        if needs_marks and index == len(words) - 1:
            # On speech that it finds hard the model often forgets the full stop, and must not learn to.
            marks = (_parts(heard[-1])[2] if heard else "") or "."
        elif needs_marks and (same or twins.get(index + 1, (None, False))[1]) and place != len(heard) - 1:
            marks = twin[2]
        result.append(opening + core + marks)
    return " ".join(result)


def _parts(word: str) -> tuple[str, str, str]:
    """What comes before the word itself, the word, and the punctuation after it."""
    found = _PARTS.fullmatch(word)
    assert found is not None
    return found[1], found[2], found[3]
