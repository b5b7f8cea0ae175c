"""Follows a text letter by letter, and tells how much of a hotword it has spelled."""

import logging
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from speechconf.search.letters import Alphabet, plain_words, starting_with
from speechconf.text.hotwords import Hotword

logger = logging.getLogger(__name__)

# Stands before or after the text of a window that was cut there, perhaps within a phrase.
CUT = "\n"
# With more times the usual bonus than this, a model writes a hotword everywhere, and a transducer over and over.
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
    The hotwords of `base` count too. It is referred to and not copied, as one long list may serve many short ones.
    """

    def __init__(self, hotwords: Iterable[Hotword], alphabet: Alphabet, base: "Hotwords | None" = None) -> None:
        self.alphabet, self._base, self._by_key = alphabet, base, _spellable(hotwords, alphabet)
        self._count: int = len(base or ()) + sum(not (base and base.find(key)) for key in self._by_key)
        self._share = (_USUAL_COUNT / max(_USUAL_COUNT, self._count)) ** _LENGTH_EXPONENT
        self.most_words: int = max([base.most_words if base else 1, *(key.count(" ") + 1 for key in self._by_key)])

        self._owners: dict[str, tuple[str, float]] = {}  # For each form, its hotword's key and its letters.
        for key in self._by_key:
            for form, letters in _forms(key):
                if form[1:-1] == key:
                    self._owners[form] = key, letters
                elif form not in self._owners:
                    self._owners[form] = (base and base._owner(form)) or (key, letters)
        self._forms = sorted(self._owners)
        self._weights = [self._weight(self._owners[form][0]) for form in self._forms]
        self._heaviest_by_match: dict[str, float] = {}  # A short match starts thousands in a long list.
        self.strongest = self._strength(self._heaviest(""))

    def __len__(self) -> int:
        return self._count

    def find(self, key: str) -> Hotword | None:
        return self._by_key.get(key) or (self._base.find(key) if self._base else None)

    def advance(self, match: str, chunk: str) -> tuple[str, float]:
        """The match after one more chunk of text, and the bonus of the hotwords that the chunk completes."""
        if chunk in " '" and match.endswith((" ", CUT)):
            return match, 0.0
        endings = list(_endings((match.rstrip(" ") if chunk == CUT else match) + chunk))
        earned = sum(map(self._bonus, endings)) if chunk in (" ", CUT) else 0.0
        return next(filter(self.goes_on, endings), " " if chunk == " " else ""), earned

    def goes_on(self, match: str) -> bool:
        """Whether some hotword starts with this, and is longer."""
        after = bisect_right(self._forms, match)
        is_own = after < len(self._forms) and self._forms[after].startswith(match)
        return is_own or bool(self._base and self._base.goes_on(match))

    def may_continue(self, texts: Sequence[str]) -> bool:
        """Whether a transcript that ends in these words may end within a hotword."""
        keys = plain_words(" ".join(texts[-self.most_words :]))
        return any(self.goes_on(f" {' '.join(keys[start:])} ") for start in range(len(keys)))

    def lookahead_bonus(self, match: str) -> float:
        """The bonus that is advanced on a match, to keep it in the beam. It is given back when the match ends."""
        if len(match) < 2:
            return 0.0
        return max(self._strength(self._heaviest(match)) * min(len(match) - 1, _MAX_LETTERS), self._bonus(match + " "))

    def has_word(self, word: str, whole: bool) -> bool:
        """Whether some hotword holds this word, or else one that starts with it."""
        first, last = starting_with(self._words, word)
        is_own = first < last and (not whole or self._words[first] == word)
        return is_own or bool(self._base and self._base.has_word(word, whole))

    def words(self) -> list[str]:
        return self._words + (self._base.words() if self._base else [])

    @cached_property
    def _words(self) -> list[str]:
        return sorted({word + ending for key in self._by_key for word in key.split() for ending in ("", "'s")})

    def _owner(self, form: str) -> tuple[str, float] | None:
        return self._owners.get(form) or (self._base._owner(form) if self._base else None)

    def _weight(self, key: str) -> float:
        return hotword.weight if (hotword := self.find(key)) else 0.0

    def _bonus(self, form: str) -> float:
        return self._strength(self._weight(owner[0])) * owner[1] if (owner := self._owner(form)) else 0.0

    def _strength(self, weight: float) -> float:
        return self._share * 3 * weight / (2 + abs(weight))  # From 1 at weight 1 to `MAX_STRENGTH` at 10.

    def _heaviest(self, match: str) -> float:
        if (weight := self._heaviest_by_match.get(match)) is None:
            own = self._weights[slice(*starting_with(self._forms, match))]
            weight = self._heaviest_by_match[match] = max([self._base._heaviest(match) if self._base else 0.0, *own])
        return weight


def _spellable(hotwords: Iterable[Hotword], alphabet: Alphabet) -> dict[str, Hotword]:
    by_key, lacking = {}, {}
    for hotword in hotwords:
        if (key := " ".join(alphabet.words(hotword.text))) and not alphabet.lacking(key):
            by_key[key] = hotword
        else:
            lacking[hotword.text] = " ".join(sorted(alphabet.lacking(key or hotword.text)))
    if lacking:
        listed = ", ".join(f"{text!r} (no {letters})" for text, letters in list(lacking.items())[:20])
        more = f" and {len(lacking) - 20:,} more" if len(lacking) > 20 else ""
        logger.warning("Hotwords left out, as the model cannot spell them: %s%s. Write them as spoken.", listed, more)
    return by_key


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
