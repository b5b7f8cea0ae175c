"""Fits transcripts and a pretrained tokenizer to each other."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import regex

from speechconf.text.normalize import straighten_apostrophes
from speechconf.text.tokenizer import Tokenizer, in_letters, lowered
from speechconf.text.tokenizer_training import train_tokenizer
from speechconf.text.vocabulary import extended

# With less of the text lacking, what the head knows is worth more than a fresh start.
_NEW_ALPHABET_SHARE = 1 / 3
_LISTED_CHARACTERS = 60
_UNSPOKEN = regex.compile(r"[\p{P}--[%&@#]]|[♪♫|^~]", regex.V1)
_OUTER_MARK = regex.compile(rf"(?V1)(?!(?<=\w)['-]\w)(?:{_UNSPOKEN.pattern})")
_TYPOGRAPHY = str.maketrans("‐‑", "--", "\u00ad\ufeff")
_NOT_TEXT = regex.compile(r"[\p{Cc}\p{Cs}▁▅\u200b]")
# More than two words in round brackets are likely to have been read out.
_TAG = regex.compile(r"\[[^\[\]]{0,120}\]|<[^<>\s]{1,40}>|\([^()\s]{1,20}( [^()\s]{1,20})?\):?|>>+")
_SPEAKER = regex.compile(r"(?<!\S)(\p{Lu}{2,20}( \p{Lu}{1,20}| \d+)?:|Speaker \d+(:|(?= \(?\d)))(?!\S)")
_CLOCK = regex.compile(r"(?<!\S)(\d{1,2}:)?\d{1,2}:\d\d([.,]\d+)?(?!\S)")


def without_annotations(text: str) -> tuple[str, list[str]]:
    """What is spoken, with one kind of apostrophe, and the tags, speakers' names and time stamps that are not."""
    text = unicodedata.normalize("NFC", straighten_apostrophes(_NOT_TEXT.sub(" ", text)).translate(_TYPOGRAPHY))
    patterns = [_TAG] if text.isupper() else [_SPEAKER, _TAG]
    # A time of day may be spoken, but hardly three that rise.
    times = [(len(time := found[0].zfill(5)), time) for found in _CLOCK.finditer(text)]
    if len(times) >= 3 and sum(a <= b for a, b in pairwise(times)) >= 0.9 * (len(times) - 1):
        patterns.append(_CLOCK)
    removed = []
    for pattern in patterns:
        removed += [found[0] for found in pattern.finditer(text)]
        text = pattern.sub(" ", text)
    return " ".join(text.split()), removed


@dataclass(frozen=True)
class Spelling:
    texts: list[str]
    tokenizer: Tokenizer | None
    """None where the base's will do."""
    remarks: list[str]


def is_cased(tokenizer: Tokenizer | None) -> bool:
    return tokenizer is not None and tokenizer.recased(["Aa"]) == ["Aa"] and not tokenizer.uncovered("Aa")


def is_new(texts: Sequence[str], base: Tokenizer) -> bool:
    counts = Counter(character for text in base.recased(list(texts)) for character in text if character.isalpha())
    return sum(counts[letter] for letter in base.uncovered("".join(counts))) > _NEW_ALPHABET_SHARE * counts.total()


def spelt_afresh(texts: Sequence[str], base: Tokenizer) -> Spelling:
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


def spelt_for(texts: Sequence[str], base: Tokenizer) -> Spelling:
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
