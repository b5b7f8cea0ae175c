"""Fits transcripts and a pretrained tokenizer to each other."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import regex

from speechconf.text.tokenizer import Tokenizer
from speechconf.text.tokenizer_training import train_tokenizer
from speechconf.text.vocabulary import extended

# With less of the text lacking, what the head knows is worth more than a fresh start.
_NEW_ALPHABET_SHARE = 1 / 3
_LISTED_CHARACTERS = 60
_UNSPOKEN = regex.compile(r"[\p{P}--[%&@#]]|[♪♫|^~]", regex.V1)
_OUTER_MARK = regex.compile(rf"(?V1)(?!(?<=\w)['-]\w)(?:{_UNSPOKEN.pattern})")
_ANNOTATION = regex.compile(r"\[[^\]\n]{0,40}\]|<[^<>\s]{1,40}>|[\p{Cc}\p{Cs}▁▅\u200b]")
_TYPOGRAPHY = str.maketrans("’‘ʼ´`‐‑", "'''''--", "\u00ad\ufeff")
_HANGUL = regex.compile(r"\p{Hangul}+")


def without_annotations(text: str) -> str:
    """Without tags such as [noise] and <unk>, and with one kind of apostrophe."""
    return " ".join(unicodedata.normalize("NFC", _ANNOTATION.sub(" ", text).translate(_TYPOGRAPHY)).split())


@dataclass(frozen=True)
class Spelling:
    texts: list[str]
    tokenizer: Tokenizer | None
    """None where the base's will do."""
    remarks: list[str]


def is_new(texts: Sequence[str], base: Tokenizer) -> bool:
    counts = Counter(character for text in _fitted(texts, base) for character in text if character.isalpha())
    return sum(counts[letter] for letter in base.uncovered("".join(counts))) > _NEW_ALPHABET_SHARE * counts.total()


def spelt_afresh(texts: Sequence[str], base: Tokenizer) -> Spelling:
    """Characters are the units, because minutes of speech hold too few examples of longer ones."""
    lacking = _lacking(_fitted(texts, base), base)
    plain = [" ".join(_OUTER_MARK.sub(" ", _as_letters(text.lower())).split()) for text in texts]
    tokenizer = train_tokenizer(plain, "char")
    remark = (
        f"The tokenizer lacks {_listed(lacking)}. That is a new alphabet, so the model gets a new CTC head for its "
        f"{len(tokenizer) - 2:,} characters, on the pretrained encoder. It will write only this language, "
        "without capitals or punctuation."
    )
    return Spelling(plain, tokenizer, [remark])


def spelt_for(texts: Sequence[str], base: Tokenizer) -> Spelling:
    """Punctuation that the model has never written is left out. Any other character that it lacks is added."""
    fitted = _fitted(texts, base)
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


def _fitted(texts: Sequence[str], base: Tokenizer) -> list[str]:
    return base.recased([_as_letters(text) if base.uncovered("한") else text for text in texts])


def _as_letters(text: str) -> str:
    """Korean has 11,172 syllables, made of 67 letters. The tokenizer puts them together again."""
    return _HANGUL.sub(lambda found: unicodedata.normalize("NFD", found[0]), text)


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
