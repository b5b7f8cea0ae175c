"""Fits transcripts and a pretrained model to each other: the alphabet, capitals and punctuation."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from statistics import fmean

import regex
from rapidfuzz.distance import Indel, Levenshtein

from speechconf.audio import Excerpt
from speechconf.text.normalize import normalize_text, straighten_apostrophes
from speechconf.text.tokenizer import Tokenizer, in_letters, lowered
from speechconf.text.tokenizer_training import train_tokenizer
from speechconf.text.vocabulary import extended
from speechconf.training.finetuning.matching import Decoded

# With less of the text lacking, what the head knows is worth more than a fresh start.
_NEW_ALPHABET_SHARE = 1 / 3
_LISTED_CHARACTERS = 60
_UNSPOKEN = regex.compile(r"[\p{P}--[%&@#]]|[♪♫|^~]", regex.V1)
_OUTER_MARK = regex.compile(rf"(?V1)(?!(?<=\w)['-]\w)(?:{_UNSPOKEN.pattern})")
_TYPOGRAPHY = str.maketrans("‐‑", "--", "\u00ad\ufeff")
_NOT_TEXT = regex.compile(r"[\p{Cc}\p{Cs}▁▅\u200b]")
_PARTS = regex.compile(r"(\W*)(.*?)([.,;:?!…]*)", regex.DOTALL)
_MARK = regex.compile(r"[.,;:?!…](\W|$)")
_SENTENCE_END = regex.compile(r"[.?!…]\W*$")


def plain_characters(text: str) -> str:
    """With one kind of apostrophe and hyphen, and no control characters or those that a tokenizer reserves."""
    text = straighten_apostrophes(_NOT_TEXT.sub(" ", text)).translate(_TYPOGRAPHY)
    return " ".join(unicodedata.normalize("NFC", text).split())


@dataclass(frozen=True)
class Spelling:
    texts: list[str]
    tokenizer: Tokenizer | None
    """None where the base's will do."""
    remarks: list[str]


def is_cased(tokenizer: Tokenizer | None) -> bool:
    return tokenizer is not None and tokenizer.recased(["Aa"]) == ["Aa"] and not tokenizer.uncovered("Aa")


def is_new_alphabet(texts: Sequence[str], base: Tokenizer) -> bool:
    counts = Counter(character for text in base.recased(list(texts)) for character in text if character.isalpha())
    return sum(counts[letter] for letter in base.uncovered("".join(counts))) > _NEW_ALPHABET_SHARE * counts.total()


def with_new_tokenizer(texts: Sequence[str], base: Tokenizer) -> Spelling:
    """Characters are the units, because minutes of speech hold too few examples of longer ones."""
    lacking = _lacking(base.recased(list(texts)), base)
    plain = [" ".join(_OUTER_MARK.sub(" ", lowered(text)).split()) for text in texts]
    tokenizer = train_tokenizer(map(in_letters, plain), "char")
    remark = (
        f"The tokenizer lacks {_listed(lacking)}. That is a new alphabet, so the model gets a new CTC head for its "
        f"{len(tokenizer) - 2:,} characters, on the pretrained encoder. It will write only this language, "
        "without capitals or punctuation."
    )
    return Spelling(plain, tokenizer, [remark])


def with_base_tokenizer(texts: Sequence[str], base: Tokenizer) -> Spelling:
    """Punctuation that the model has never written is left out. Any other character that it lacks is added."""
    fitted = base.recased(list(texts))
    lacking = _lacking(fitted, base)
    marks = Counter({mark: lacking.pop(mark) for mark in list(lacking) if _UNSPOKEN.match(mark)})
    remarks = []
    if marks:
        table = dict.fromkeys(map(ord, marks), " ") | ({ord("'"): ""} if "'" in marks else {})
        fitted = [" ".join(text.translate(table).split()) for text in fitted]
        remarks.append(f"The model writes no {_listed(marks)}, so they are left out of the transcripts.")
    if lacking:
        remarks.append(f"The tokenizer lacks {_listed(lacking)}, so it is extended with them.")
    tokenizer = extended(base, sorted(lacking)) if lacking else None
    return Spelling(fitted, tokenizer, remarks or ["The tokenizer has every character of the transcripts."])


def _lacking(texts: Sequence[str], base: Tokenizer) -> Counter[str]:
    """In the form in which the tokenizer looks them up, which may be another than the text's."""
    counts = Counter(character for text in texts for character in text)
    lacking: Counter[str] = Counter()
    for character in base.uncovered("".join(counts)):
        lacking.update(dict.fromkeys(base.uncovered(base.normalized(character)), counts[character]))
    return lacking


def _listed(counts: Counter[str]) -> str:
    shown = ", ".join(f"{character!r} ({count:,})" for character, count in counts.most_common(_LISTED_CHARACTERS))
    return shown + (f" and {len(counts) - _LISTED_CHARACTERS:,} more" if len(counts) > _LISTED_CHARACTERS else "")


def restore_style(corpus: Sequence[Decoded]) -> list[str]:
    """Each transcript's own words, in the style of the base model's hypothesis, so that it does not unlearn that."""
    forms: dict[str, Counter[str]] = defaultdict(Counter)
    sources: dict[Excerpt | None, list[int]] = defaultdict(list)
    for index, one in enumerate(corpus):
        audio = one.utterance.audio
        sources[replace(audio, offset_seconds=0, duration_seconds=None) if audio.duration_seconds else None].append(
            index
        )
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
                decoded = [word.text for word in corpus[index].words]
                texts[index] = _restyled(texts[index], decoded, usual, needs_case, needs_marks)
    return texts


def _restyled(text: str, decoded: Sequence[str], usual: Mapping[str, str], needs_case: bool, needs_marks: bool) -> str:
    words, key = text.split(), _in_capitals if text.isupper() else normalize_text
    # For each written word, the decoded one in its place, and whether the two are the same.
    aligned: dict[int, tuple[int, bool]] = {}
    for block in Levenshtein.opcodes(list(map(key, words)), list(map(key, decoded))):
        pairs = zip(range(block.src_start, block.src_end), range(block.dest_start, block.dest_end), strict=False)
        aligned |= {ours: (theirs, block.tag == "equal") for ours, theirs in pairs}

    result: list[str] = []
    for index, word in enumerate(words):
        opening, core, marks = _parts(word)
        place, same = aligned.get(index, (None, False))
        _, other, other_marks = _parts("" if place is None else decoded[place])
        if needs_case:
            # Capitals drop Greek accents, German ß and the dot of Turkish i.
            core = lowered(other if same and text.isupper() and _is_spelt(core, other) else core)
            # At the start of a sentence, a capital says nothing about the word.
            inside = bool(place) and not _SENTENCE_END.search(decoded[(place or 0) - 1])
            if inside and lowered(other) == core:
                core = other
            elif core not in usual and inside and other.istitle() and Indel.normalized_similarity(other, core) > 0.5:
                core = core.capitalize()  # A name that the model cannot spell yet.
            else:
                core = usual.get(core, core)
        if _SENTENCE_END.search(result[-1]) if result else not (decoded and decoded[0].islower()):
            core = core[:1].upper() + core[1:]
        if needs_marks and not marks:
            if index == len(words) - 1:
                # On speech that it finds hard the model often forgets the full stop, and must not learn to.
                marks = (_parts(decoded[-1])[2] if decoded else "") or "."
            elif (same or aligned.get(index + 1, (None, False))[1]) and place != len(decoded) - 1:
                marks = other_marks
        result.append(opening + core + marks)
    return " ".join(result)


def _is_spelt(written: str, decoded: str) -> bool:
    """Whether `written` is `decoded` in capitals. An accent that the user did write stays."""
    return written.replace("İ", "I") in (decoded.upper().replace("İ", "I"), _in_capitals(decoded))


def _in_capitals(word: str) -> str:
    return regex.sub(r"[^\p{L}\p{N}']", "", unicodedata.normalize("NFD", word.upper()))


def _parts(word: str) -> tuple[str, str, str]:
    """What comes before the word itself, the word, and the punctuation after it."""
    found = _PARTS.fullmatch(word)
    assert found is not None
    return found[1], found[2], found[3]
