"""Writes the hotwords in a transcript as the user spelled them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from speechconf.results import Transcript, Word, distinct
from speechconf.search.hotwords import Hotwords
from speechconf.search.letters import WORD, Alphabet, folded

# Words that are further apart are not the halves of one, such as "Jean-Luc".
_PAUSE_SECONDS = 1.0


class _Unit(NamedTuple):
    """A plain word, within the characters `start` to `end` of the transcript's word number `word`."""

    key: str
    word: int
    start: int
    end: int


def respelled(part: Transcript, hotwords: Hotwords) -> Transcript:
    nbest = [replace(one, words=_respelled(one.words, hotwords)) for one in part.nbest]
    return replace(part, words=_respelled(part.words, hotwords), nbest=distinct(nbest))


def _units(words: Sequence[Word]) -> list[_Unit]:
    found = ((index, unit) for index, word in enumerate(words) for unit in WORD.finditer(word.text))
    return [_Unit(folded(unit[0]), index, *unit.span()) for index, unit in found]


def _respelled(words: Sequence[Word], hotwords: Hotwords) -> tuple[Word, ...]:
    units, result = _units(words), list(words)
    is_cased = any(word.text != word.text.lower() for word in words)
    # From the end, so that the places of those before stay true.
    for first, last, text in reversed(list(_replacements(units, hotwords, is_cased))):
        if any(b.start - a.end > _PAUSE_SECONDS for a, b in pairwise(words[first.word : last.word + 1])):
            continue
        head, tail = result[first.word], result[last.word]
        before, after = head.text[: first.start], tail.text[last.end :]
        # The model may have written the stop of "St." itself.
        text = before.removesuffix(text[0] * (not text[0].isalnum())) + text
        text += after.removeprefix(text[-1] * (not text[-1].isalnum()))
        confidence = min(word.confidence for word in result[first.word : last.word + 1])
        result[first.word : last.word + 1] = [Word(text, head.start, tail.end, confidence)]
    return tuple(result)


def _replacements(units: list[_Unit], hotwords: Hotwords, is_cased: bool) -> Iterator[tuple[_Unit, _Unit, str]]:
    """The first and last unit of each written word of each hotword. The earliest, longest hotword wins."""
    start = 0
    while start < len(units):
        ends = range(min(start + hotwords.most_words, len(units)), start, -1)
        found = (_match(units[start:end], hotwords) for end in ends)
        text, matched = next(filter(None, found), ("", units[start : start + 1]))
        start += len(matched)
        if len(matched) == 1 and _is_also_common(text, hotwords.alphabet, is_cased):
            continue
        for written in text.split():
            if count := len(hotwords.alphabet.words(written)):
                yield matched[0], matched[count - 1], written
                matched = matched[count:]


def _is_also_common(text: str, alphabet: Alphabet, is_cased: bool) -> bool:
    """Whether only capitals tell a hotword from a common word, as for "US" and "Will". The model then decides.

    A word is common if the tokenizer has it whole. Short names are often the start of other words, and so tokens too.
    """
    marked = (text.isupper() and len(text) > 1) or (is_cased and text.istitle() and len(text) > 2)
    return marked and text.lower() in _whole_tokens(alphabet)


@lru_cache(maxsize=4)
def _whole_tokens(alphabet: Alphabet) -> frozenset[str]:
    return frozenset(chunks[1] for chunks in alphabet.chunks if len(chunks) == 2 and chunks[0] == " ")


def _match(units: list[_Unit], hotwords: Hotwords) -> tuple[str, list[_Unit]] | None:
    """The spelling of the hotword that these units are, and the units without a possessive or an elided article."""
    key, first, last = " ".join(unit.key for unit in units), units[0], units[-1]
    if hotword := hotwords.find(key):
        return hotword.text, units
    if key.endswith("'s") and (hotword := hotwords.find(key[:-2])):
        return hotword.text, [*units[:-1], last._replace(end=last.end - 2)]
    if (cut := first.key.find("'") + 1) and len(key) - cut > 2 and (hotword := hotwords.find(key[cut:])):
        return hotword.text, [first._replace(start=first.start + cut), *units[1:]]
    return None
