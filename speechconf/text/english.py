"""Whisper's English normaliser, run only on the stretches of a text that it could change.

It makes some eighty passes over a text, but most words are plain: no rule reads or changes them, except to
respell them. No rule reaches across a plain word either, so what lies between two is normalised once and kept.
"""

import re
from collections.abc import Callable
from functools import lru_cache
from itertools import groupby

from whisper_normalizer.english import EnglishTextNormalizer

from speechconf.errors import DataError

# What rules look for beside other words, as in "'s been", "and a half" and "4 th".
_CONTEXT = frozenset(("been", "gone", "done", "got", "a", "half", "nd", "rd", "th", "s"))
_BRACKET = re.compile(r"[(\[<]")  # These do take in plain words.
_WORD = re.compile(r"([a-z]+)[,.?!;:]?")
_STAND_IN = "x"  # Any plain word.


def english_normalizer() -> Callable[[str], str]:
    whisper = EnglishTextNormalizer()
    rewritten = re.compile("|".join([whisper.ignore_patterns, *whisper.replacers]))
    # An apostrophe that starts a word, or follows a dropped one, joins the word before.
    joining = re.compile(rf"(?<![a-z])'|{whisper.ignore_patterns}'")
    spellings = whisper.standardize_spellings.mapping

    def whole(text: str) -> str:
        try:
            return str(whisper(text))
        except AssertionError:  # Python refuses to convert more than 4,300 digits.
            raise DataError("A number has thousands of digits, too many for the english normaliser.") from None

    stretch = lru_cache(maxsize=2**16)(whole)

    @lru_cache(maxsize=2**18)
    def plain(token: str) -> str:
        """The spelling of a plain word, or nothing."""
        word = found[1] if (found := _WORD.fullmatch(token)) else ""
        if word in _CONTEXT or word in whisper.standardize_numbers.words or rewritten.search(word):
            return ""
        return str(spellings.get(word, word))

    def english(text: str) -> str:
        lower = text.lower()
        if _BRACKET.search(lower) or ("'" in lower and joining.search(lower)):
            return whole(text)
        tokens = lower.split()
        words, start = list(map(plain, tokens)), 0
        for is_plain, run in groupby(list(map(bool, words))):
            end = start + len(list(run))
            if not is_plain:
                before, after = [_STAND_IN] * (start > 0), [_STAND_IN] * (end < len(tokens))
                result = stretch(" ".join(before + tokens[start:end] + after)).split()
                if result[: len(before)] != before or result[len(result) - len(after) :] != after:
                    return whole(text)
                words[start] = " ".join(result[len(before) : len(result) - len(after)])
            start = end
        return " ".join(words)

    return english
