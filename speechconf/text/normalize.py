"""Normalisers: what is done to both texts before their words are compared."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from functools import cache
from typing import Literal, get_args

from speechconf.errors import DataError, UsageError

Normalization = Literal["none", "basic", "english"]
# Scripts written without spaces between words, for a class of `regex`. Japanese's long vowel is in no script.
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ー"
# The minus sign, dashes and hyphens; the bar of a fraction; Arabic's decimal mark.
_NUMBER_SIGNS = tuple(zip("−–‒‐⁄٫", "----/.", strict=True))
# What a normaliser makes of each byte, for plain ASCII. A zero marks a text that needs all of its rules.
_BYTES = bytes(range(256))
_PLAIN_BYTES = {
    "none": re.sub(rb"[^ -~\n]", b"\0", _BYTES),
    "basic": re.sub(rb"[^a-z$'\n\0]", b" ", re.sub(rb"[0-9\x80-\xff]", b"\0", _BYTES.lower().replace(b"`", b"'"))),
}
_LOOSE_APOSTROPHE = re.compile(r"'(?:(?<![a-z$]')|(?![a-z]))")


def normalize_text(text: str, normalization: Normalization = "basic") -> str:
    """Return `text` normalised, with one space between words."""
    # NFC and NFD are two encodings of the same text, so even `none` treats them alike.
    return " ".join(_normalizer(normalization)(text if text.isascii() else unicodedata.normalize("NFC", text)).split())


def normalize_many(texts: Sequence[str], normalization: Normalization) -> list[str]:
    """`normalize_text` of each, much faster, for a caller that splits the results: they may have runs of spaces."""
    if table := _PLAIN_BYTES.get(normalization):
        whole = "\n".join(texts).encode(errors="surrogatepass").translate(table).decode()
        lines = (_LOOSE_APOSTROPHE.sub(" ", whole) if normalization == "basic" else whole).split("\n")
        if len(lines) == len(texts):  # Or a text has line breaks of its own.
            pairs = zip(texts, lines, strict=True)
            return [normalize_text(text, normalization) if "\0" in line else line for text, line in pairs]
    normalized = {text: normalize_text(text, normalization) for text in set(texts)}
    return [normalized[text] for text in texts]


@cache
def _normalizer(normalization: Normalization) -> Callable[[str], str]:
    match normalization:
        case "none":
            return str
        case "basic":
            return _basic()
        case "english":
            return _english()
    raise UsageError(f"Unknown normaliser {normalization!r}. Use {', '.join(get_args(Normalization))}.")


def _english() -> Callable[[str], str]:
    from whisper_normalizer.english import EnglishTextNormalizer

    # By default the package adds rules of its own, which the leaderboards do not apply.
    whisper = EnglishTextNormalizer(compat="whisper")

    def english(text: str) -> str:
        try:
            return str(whisper(straighten_apostrophes(text)))
        except (AssertionError, ValueError):  # Python refuses to convert more than 4,300 digits.
            raise DataError("A number has thousands of digits, too many for the english normaliser.") from None

    return english


def _basic() -> Callable[[str], str]:
    import regex

    invisible = regex.compile(r"(?V1)[\p{Default_Ignorable_Code_Point}--\u200b]")  # U+200B parts words.
    # A sign, a decimal mark, a fraction's bar and a range's dash are part of a number, and a percent sign is a word.
    word = regex.compile(
        rf"(?V1)(?:(?<![[\p{{L}}\p{{M}}\p{{N}}.%-]--[{UNSPACED}]])(?:-(?=\p{{Sc}}?\.?\d))?\p{{Sc}}?(?:\.(?=\d))?)?"
        r"[\p{L}\p{N}\p{Sc}](?:[\p{L}\p{M}\p{N}\p{Sc}]++|(?<=\d)[-.,/](?=\d)|'(?=[\p{L}\p{M}\p{N}]))*|(?<=\d ?)%"
    )
    fraction = regex.compile(r"(?<=\d)(?=\p{No})")  # Or NFKC would make 11/2 of 1½, and 102 of 10².

    def basic(text: str) -> str:
        if not text.isascii():
            text = straighten_apostrophes(unicodedata.normalize("NFC", text))
            text = unicodedata.normalize("NFKC", fraction.sub(" ", invisible.sub("", text)))
            text = unicodedata.normalize("NFC", drop_turkish_dot(text.casefold()))  # Folding decomposes some letters.
            for sign, plain in _NUMBER_SIGNS:
                text = text.replace(sign, plain)
        elif "\0" not in (plain := text.encode().translate(_PLAIN_BYTES["basic"]).decode()):
            return _LOOSE_APOSTROPHE.sub(" ", plain)
        return " ".join(word.findall(text.lower().replace("`", "'")))

    return basic


def straighten_apostrophes(text: str) -> str:
    for apostrophe in "’‘ʼ´`":
        text = text.replace(apostrophe, "'")
    return text


def drop_turkish_dot(lowered: str) -> str:
    """Lowering or folding İ gives an i with a second dot above it."""
    return lowered.replace("i\u0307", "i")
