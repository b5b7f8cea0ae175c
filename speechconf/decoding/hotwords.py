"""Follows a text letter by letter, and tells how much of a hotword it has spelled."""

import logging
from collections.abc import Iterable, Iterator
from functools import cached_property

from speechconf.decoding.letters import Alphabet, plain_words, starting_with
from speechconf.text.hotwords import Hotword

logger = logging.getLogger(__name__)

# Stands before or after the text of a window that was cut there, perhaps within a phrase.
CUT = "\n"
# With more times the usual bonus than this, a model hears a hotword everywhere, and a transducer over and over.
MAX_STRENGTH = 2.5
# A whole match earns as much as this many more letters, so that short words have a chance too.
_WHOLE_LETTERS = 2.0
# More letters are no more evidence, and a bonus without a limit would put a long phrase in the place of any other.
_MAX_LETTERS = 12
# In a longer list than this, each hotword is less likely to be said, and more of them sound like other words.
_USUAL_COUNT = 100
_LENGTH_EXPONENT = 0.15


class Hotwords:
    """A match is the end of the text so far, from the start of a word, that some hotword begins with.

    Bonuses are counted in letters times strength. What the alphabet cannot spell is left out, with a warning.
    """

    def __init__(self, hotwords: Iterable[Hotword], alphabet: Alphabet) -> None:
        self.alphabet = alphabet
        self.by_key: dict[str, Hotword] = {}
        lacking: dict[str, str] = {}
        for hotword in hotwords:
            key = alphabet.nearest(" ".join(plain_words(hotword.text)))
            if key and not alphabet.lacking(key):
                self.by_key[key] = hotword
            else:
                lacking[hotword.text] = " ".join(sorted(alphabet.lacking(key or hotword.text)))
        if lacking:
            listed = ", ".join(f"{text!r} (no {letters})" for text, letters in list(lacking.items())[:20])
            more = f" and {len(lacking) - 20:,} more" if len(lacking) > 20 else ""
            logger.warning(
                "Hotwords left out, as the model cannot spell them: %s%s. Write them as spoken.", listed, more
            )

        self._bonuses: dict[str, float] = {}
        strengths: dict[str, float] = {}
        share = (_USUAL_COUNT / max(_USUAL_COUNT, len(self.by_key))) ** _LENGTH_EXPONENT
        for key, (_, weight) in self.by_key.items():
            strength = share * 3 * weight / (2 + abs(weight))  # From 1 at weight 1 to `MAX_STRENGTH` at 10.
            for form, letters in _forms(key):
                if form not in strengths or form[1:-1] == key:
                    strengths[form], self._bonuses[form] = strength, strength * letters
        self._forms = sorted(strengths)
        self._strengths = [strengths[form] for form in self._forms]
        self.strongest = max([0.0, *self._strengths])
        self._is_even = len(set(self._strengths)) < 2
        self._strongest_by_match: dict[str, float] = {}  # A short match starts thousands in a long list.

    def __len__(self) -> int:
        return len(self.by_key)

    def advance(self, match: str, chunk: str) -> tuple[str, float]:
        """The match after one more chunk of text, and the bonus of the hotwords that the chunk completes."""
        if chunk in " '" and match.endswith((" ", CUT)):
            return match, 0.0
        match = (match.rstrip(" ") if chunk == CUT else match) + chunk
        endings = list(_endings(match))
        earned = sum(self._bonuses.get(ending, 0.0) for ending in endings) if chunk in (" ", CUT) else 0.0
        for ending in endings:
            first, last = starting_with(self._forms, ending)
            if first < last and self._forms[last - 1] != ending:
                return ending, earned
        return " " if chunk == " " else "", earned

    def promise(self, match: str) -> float:
        """The bonus that is advanced on a match, to keep it in the beam. It is given back when the match ends."""
        if len(match) < 2:
            return 0.0
        if (strength := self.strongest if self._is_even else self._strongest_by_match.get(match)) is None:
            first, last = starting_with(self._forms, match)
            strength = self._strongest_by_match[match] = max([0.0, *self._strengths[first:last]])
        return max(strength * min(len(match) - 1, _MAX_LETTERS), self._bonuses.get(match + " ", 0.0))

    def has_word(self, word: str, whole: bool) -> bool:
        """Whether some hotword holds this word, or else one that starts with it."""
        first, last = starting_with(self._words, word)
        return first < last and (not whole or self._words[first] == word)

    @cached_property
    def openings(self) -> set[str]:
        """The first words of each phrase: one, two and so on, up to all but the last."""
        return {key[:end] for key in self.by_key if " " in key for end, letter in enumerate(key) if letter == " "}

    @cached_property
    def most_words(self) -> int:
        return max((key.count(" ") + 1 for key in self.by_key), default=1)

    @cached_property
    def _words(self) -> list[str]:
        return sorted({word + ending for key in self.by_key for word in key.split() for ending in ("", "'s")})


def _forms(key: str) -> Iterator[tuple[str, float]]:
    """Each text that counts as the hotword, with its edges, and the letters that it earns."""
    letters = min(len(key), _MAX_LETTERS) + _WHOLE_LETTERS
    for form in f" {key} ", f" {key}'s ", f" {key}' ":
        yield form, letters
    if len(key) > 2:  # As in "l'Hermitage", but not "we're".
        yield f"'{key} ", letters
    space = 0
    while (space := key.find(" ", space + 1)) > 0:
        share = space / len(key)
        yield f" {key[:space]}{CUT}", letters * share
        yield f"{CUT}{key[space + 1 :]} ", letters * (1 - share)


def _endings(text: str) -> Iterator[str]:
    """The ends of `text` that start at the edge of a word, longest first."""
    for index, character in enumerate(text):
        if character in " '":
            yield text[index:]
        elif character == CUT and not index:
            yield text
            yield " " + text[1:]
