"""The form in which hotwords, n-grams and tokens are compared: no case, and a space for punctuation.

A search matches letters and not token ids, so it finds a word however the model cuts, cases or punctuates it.
"""

import unicodedata
from bisect import bisect_left
from collections.abc import Sequence

import regex

from speechconf.text.normalize import UNSPACED, drop_turkish_dot
from speechconf.text.tokenizer import in_letters

# Apostrophes, and what is pasted with a name but never said: trade marks, soft hyphens and marks without width.
_PLAINER = str.maketrans("’‘ʼ´`", "'" * 5, "™®©\xad\u200b\u200e\u200f\u2060\ufeff")
# Unicode does not take these apart.
_BARE = {"ø": "o", "ł": "l", "đ": "d", "ħ": "h", "ı": "i", "æ": "ae", "œ": "oe", "ð": "d", "þ": "th", "'": ""}
# In names such as "AT&T" and "C++", these are said in English in most languages. "#" before a word is a tag.
_SAID = {"&": " and ", "+": " plus ", "#": " sharp ", "@": " at ", "%": " percent "}
_SIGN = regex.compile(r"[&+@%]|\b#")
# Signs that are spoken count as letters, or else "C++" and "C#" would both be any "c".
_LETTER = rf"[[\p{{L}}\p{{M}}\p{{N}}\p{{S}}#&@%]--[{UNSPACED}´`ʼ]]"
# A character of a script without spaces counts as a word, since nothing tells where one starts.
WORD = regex.compile(rf"(?V1)[{UNSPACED}]|{_LETTER}+(?:['’‘ʼ´`]{_LETTER}+)*")
_PIECE = regex.compile(rf"(?V1)([{UNSPACED}])|({_LETTER}+|')|.", regex.DOTALL)


def folded(text: str) -> str:
    """Korean comes apart into letters, so that its words are the same for tokens of letters and of syllables."""
    if text.isascii() and "`" not in text:
        return text.lower()
    text = unicodedata.normalize("NFKC", text.translate(_PLAINER)).casefold()
    return in_letters(composed(drop_turkish_dot(text)))


def composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def plain_words(text: str) -> list[str]:
    return [text.lower()] if text.isascii() and text.isalnum() else WORD.findall(folded(text))


def chunks(piece: str) -> tuple[str, ...]:
    """A token's text as runs of letters, apostrophes and spaces."""
    found: list[str] = []
    for lone, letters in _PIECE.findall(folded(piece)):
        found += [" ", lone, " "] if lone else [letters or " "]
    return tuple(found)


def starting_with(ordered: Sequence[str], prefix: str) -> tuple[int, int]:
    """The range of a sorted list in which the strings start with `prefix`."""
    first = bisect_left(ordered, prefix)
    if first == len(ordered) or not ordered[first].startswith(prefix):
        return first, first
    return first, bisect_left(ordered, prefix + "\U0010ffff", first)


class Alphabet:
    """What a tokenizer can spell. `pieces` has the text of each token."""

    def __init__(self, pieces: Sequence[str]) -> None:
        self.chunks = [chunks(piece) for piece in pieces]
        self._letters = {c for token in self.chunks for chunk in token for c in chunk + composed(chunk)} | {" "}
        self._joins_korean_letters = "\u1161" in pieces
        self.longest = max(len(piece.strip()) for piece in pieces)

    def lacking(self, text: str) -> set[str]:
        """The characters of folded `text` that no tokens spell."""
        return set(text if self._joins_korean_letters else composed(text)) - self._letters

    def words(self, text: str) -> list[str]:
        """The plain words of `text`. Signs that no token has are spelt out, and such accents are dropped."""
        said = _SIGN.sub(lambda sign: sign[0] if sign[0] in self._letters else _SAID[sign[0]], text)
        return [word if self._letters.issuperset(word) else self._bare(word) for word in plain_words(said)]

    def _bare(self, word: str) -> str:
        return "".join(c if c in self._letters else _BARE.get(c, unicodedata.normalize("NFD", c)[0]) for c in word)
