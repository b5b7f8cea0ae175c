"""Gives transcripts the capitals and punctuation that they lack, so that a model does not learn to leave them out."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from statistics import fmean

import regex
from rapidfuzz.distance import Indel, Levenshtein

from speechconf.text.normalize import normalize_text
from speechconf.text.tokenizer import lowered
from speechconf.training.finetuning.agreement import Heard

_PARTS = regex.compile(r"(\W*)(.*?)([.,;:?!…]*)", regex.DOTALL)
_MARK = regex.compile(r"[.,;:?!…](\W|$)")
_SENTENCE_END = regex.compile(r"[.?!…]\W*$")


def restored(corpus: Sequence[Heard]) -> list[str]:
    """Each transcript's own words, in the style in which the base model wrote what it heard."""
    forms: dict[str, Counter[str]] = defaultdict(Counter)
    sources: dict[Path | None, list[int]] = defaultdict(list)
    for index, one in enumerate(corpus):
        audio = one.utterance.audio
        sources[audio.path if audio.duration_seconds else None].append(index)
        for before, word in pairwise(one.words):
            if not _SENTENCE_END.search(before.text):
                forms[lowered(core := _parts(word.text)[1])][core] += 1
    usual = {key: counts.most_common(1)[0][0] for key, counts in forms.items()}

    texts = [one.utterance.text for one in corpus]
    for source, indices in sources.items():
        one_case = [texts[index].isupper() or texts[index].islower() for index in indices]
        bare = [not _MARK.search(texts[index]) for index in indices]
        # Part of a well-written sentence may have neither, so a recording's pieces are judged together.
        limit = 0.8 if source and len(indices) > 1 else 0.2
        lacks_case, bare_share = fmean(one_case) > limit, fmean(bare)
        for index, is_one_case, is_bare in zip(indices, one_case, bare, strict=True):
            needs_case = is_one_case and (lacks_case or texts[index].isupper())
            needs_marks = bare_share > (limit if is_bare else 0.8)
            if needs_case or needs_marks:
                heard = [word.text for word in corpus[index].words]
                texts[index] = _restored(texts[index], heard, usual, needs_case, needs_marks)
    return texts


def _restored(text: str, heard: Sequence[str], usual: Mapping[str, str], needs_case: bool, needs_marks: bool) -> str:
    words, key = text.split(), _in_capitals if text.isupper() else normalize_text
    # For each written word, the heard one in its place, and whether the two are the same.
    twins: dict[int, tuple[int, bool]] = {}
    for block in Levenshtein.opcodes(list(map(key, words)), list(map(key, heard))):
        pairs = zip(range(block.src_start, block.src_end), range(block.dest_start, block.dest_end), strict=False)
        twins |= {ours: (theirs, block.tag == "equal") for ours, theirs in pairs}

    result: list[str] = []
    for index, word in enumerate(words):
        opening, core, marks = _parts(word)
        place, same = twins.get(index, (None, False))
        _, twin, twin_marks = _parts("" if place is None else heard[place])
        if needs_case:
            # Capitals drop Greek accents, German ß and the dot of Turkish i.
            core = lowered(twin if same and text.isupper() and _is_spelt(core, twin) else core)
            # At the start of a sentence, a capital says nothing about the word.
            inside = bool(place) and not _SENTENCE_END.search(heard[(place or 0) - 1])
            if inside and lowered(twin) == core:
                core = twin
            elif core not in usual and inside and twin.istitle() and Indel.normalized_similarity(twin, core) > 0.5:
                core = core.capitalize()  # A name that the model cannot spell yet.
            else:
                core = usual.get(core, core)
        if _SENTENCE_END.search(result[-1]) if result else not (heard and heard[0].islower()):
            core = core[:1].upper() + core[1:]
        if needs_marks and not marks:
            if index == len(words) - 1:
                # On speech that it finds hard the model often forgets the full stop, and must not learn to.
                marks = (_parts(heard[-1])[2] if heard else "") or "."
            elif (same or twins.get(index + 1, (None, False))[1]) and place != len(heard) - 1:
                marks = twin_marks
        result.append(opening + core + marks)
    return " ".join(result)


def _is_spelt(written: str, heard: str) -> bool:
    """Whether `written` is `heard` in capitals. An accent that the user did write stays."""
    return written.replace("İ", "I") in (heard.upper().replace("İ", "I"), _in_capitals(heard))


def _in_capitals(word: str) -> str:
    return regex.sub(r"[^\p{L}\p{N}']", "", unicodedata.normalize("NFD", word.upper()))


def _parts(word: str) -> tuple[str, str, str]:
    """What comes before the word itself, the word, and the punctuation after it."""
    found = _PARTS.fullmatch(word)
    assert found is not None
    return found[1], found[2], found[3]
