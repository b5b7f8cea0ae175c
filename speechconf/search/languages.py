"""The languages of the default model, known by their letters and their commonest words."""

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.resources import files
from itertools import islice
from string import ascii_lowercase

import numpy as np

from speechconf.search.letters import folded, plain_words
from speechconf.text.tokenizer import Tokenizer

# A tokenizer that was made for a language has most of this many of its commonest words as single tokens.
_TELLING_WORDS = 15


@dataclass(frozen=True, eq=False)
class Language:
    """`code` is from ISO 639-1. The letters and words are `folded`, and the words are in order of frequency."""

    code: str
    script: str
    letters: frozenset[str]
    words: dict[str, None]

    def spells(self, word: str) -> bool:
        return not any(map(str.isalpha, set(word) - self.letters))

    def has_script_of(self, text: str) -> bool:
        return all(_script(letter) == self.script for letter in text if letter.isalpha())


def _script(letter: str) -> str:
    return unicodedata.name(unicodedata.normalize("NFKD", letter)[0], "").partition(" ")[0]


@cache
def all_languages() -> dict[str, Language]:
    languages = {}
    for line in files(__package__).joinpath("languages.txt").read_text("utf-8").splitlines()[1:]:
        code, letters, words = (field.strip() for field in folded(line).split("|"))
        script = _script(words[0])
        letters += ascii_lowercase * (script == "LATIN")
        languages[code] = Language(code, script, frozenset(letters), dict.fromkeys(words.split()))
    return languages


def languages_of(tokenizer: Tokenizer) -> list[Language]:
    """Those that a tokenizer of subwords was made for. One of characters tells nothing, and has none."""

    def fits(language: Language) -> bool:
        words = tokenizer.recased(list(islice(language.words, _TELLING_WORDS)))
        if len(tokenizer.uncovered("".join(tokenizer.recased(list(language.letters))))) > len(language.letters) / 8:
            return False
        return sum(len(tokenizer.encode(word)) == 1 for word in words) > 0.6 * _TELLING_WORDS

    return list(filter(fits, all_languages().values()))


def evidence(texts: Sequence[str], weights: Sequence[float]) -> np.ndarray:
    """For each of `all_languages`, the weight of the words that are common in it, less those that it cannot spell."""
    rows = list(map(_word_evidence, texts))
    return np.einsum("w,wl->l", weights, rows) if rows else np.zeros(len(all_languages()))


@lru_cache(2**14)
def _word_evidence(text: str) -> np.ndarray:
    word = next(iter(plain_words(text)), "")
    return np.array([1.0 if word in one.words else one.spells(word) - 1.0 for one in all_languages().values()])


@dataclass(frozen=True, slots=True)
class LanguageBias:
    """Steers a search towards one language, and away from the common words of its `rivals`."""

    language: Language
    rivals: tuple[Language, ...]
    penalty: float
    """Nats off a rival's word, and off one with a letter that the language lacks."""
    bonus: float = 0.0
    """Nats for a first word that is common in the language. On every word, a bonus would make up sentences."""
    keeps_to_script: bool = False
    """Whether other scripts are ruled out altogether."""

    def is_foreign(self, word: str) -> bool:
        if word in self.language.words:
            return False
        return word in _words_of(self.rivals) or not self.language.spells(word)

    def score(self, word: str, is_first: bool) -> float:
        return self.bonus * is_first if word in self.language.words else -self.penalty * self.is_foreign(word)

    def estimate(self, start: str, is_first: bool) -> float:
        """For a word that is not finished."""
        if not self.bonus:
            return -self.penalty * (not self.language.spells(start))
        return self.bonus * is_first if start in _word_starts(self.language) else self.score(start, is_first)

    def total(self, texts: Iterable[str]) -> float:
        return sum(self.score(word, not index) for index, word in enumerate(plain_words(" ".join(texts))))


@cache
def _words_of(languages: tuple[Language, ...]) -> frozenset[str]:
    return frozenset(word for language in languages for word in language.words)


@cache
def _word_starts(language: Language) -> frozenset[str]:
    return frozenset(word[:end] for word in language.words for end in range(len(word) + 1))
