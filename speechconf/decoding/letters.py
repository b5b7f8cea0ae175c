"""The form in which hotwords, n-grams and tokens are compared: no case, and a space for punctuation.

A search matches letters and not token ids, so it finds a word however the model cuts, cases or punctuates it.
"""

import unicodedata
from bisect import bisect_left
from collections.abc import Sequence

import regex

# Their characters count as words, since nothing tells where a word starts.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_APOSTROPHES = str.maketrans(dict.fromkeys("’‘ʼ´`", "'"))
# Signs that are spoken count as letters, or else "C++" and "C#" would both be any "c".
_LETTER = rf"[[\p{{L}}\p{{M}}\p{{N}}\p{{S}}#&@%]--[{_UNSPACED}´`ʼ]]"
WORD = regex.compile(rf"(?V1)[{_UNSPACED}]|{_LETTER}+(?:['’‘ʼ´`]{_LETTER}+)*")
_PIECE = regex.compile(rf"(?V1)([{_UNSPACED}])|({_LETTER}+|')|.", regex.DOTALL)


def folded(text: str) -> str:
    if text.isascii() and "`" not in text:
        return text.lower()
    text = unicodedata.normalize("NFKC", text.translate(_APOSTROPHES)).casefold()
    return unicodedata.normalize("NFC", text.replace("i\u0307", "i"))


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
        self.letters = {letter for token in self.chunks for chunk in token for letter in chunk} | {" "}
        self.longest = max(len(piece.strip()) for piece in pieces)

    def nearest(self, text: str) -> str:
        """Folded `text` without the accents and apostrophes that no token has."""
        if self.letters.issuperset(text):
            return text
        lacking = {c: unicodedata.normalize("NFD", c.strip("'")) for c in set(text) - self.letters}
        # Only marks go: a Korean syllable comes apart into letters.
        bare = {c: parts[:1] + "".join(filter(str.isalpha, parts[1:])) for c, parts in lacking.items()}
        return "".join(bare.get(c, c) for c in text)
