"""Drops "uh" and "um", and mends the punctuation and capitals around them."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from speechconf.results import Transcript, Word
from speechconf.results.breaks import ends_sentence, leans_on_next

# "um", "er" and "erm" are words in German, Portuguese, Dutch and others. In capitals they are acronyms.
_FILLERS = {"en": r"u+h+m*|u+m+|er|erm+", None: r"u+h+m*"}
_PATTERNS = {code: re.compile(rf"([\"“(]*)(?i:{one})([,.?!…-]*[\"”)]*)") for code, one in _FILLERS.items()}
_SECOND_HALVES = ("huh", "oh", "hum", "hm")


def without_fillers(parts: Iterable[Transcript]) -> Iterator[Transcript]:
    """A part's last words may wait for the next part, since a filler changes the words on both sides of it."""
    held: list[Word] = []
    previous, part = None, None
    for part in parts:
        words = [*held, *part.words]
        pattern = _PATTERNS.get(part.language)
        count = len(words)
        while pattern and count and not _is_last_of_sentence(words[count - 1]):
            if count < len(words) and not any(pattern.fullmatch(word.text) for word in words[count - 1 : count + 1]):
                break
            count -= 1
        kept, held = _dropped(words[:count], pattern, previous), words[count:]
        previous = kept[-1] if kept else previous
        yield replace(part, words=tuple(kept))
    if part and held:
        yield Transcript(
            tuple(_dropped(held, _PATTERNS.get(part.language), previous)), part.duration, language=part.language
        )


def _is_last_of_sentence(word: Word) -> bool:
    return ends_sentence(word.text, "")


def _dropped(words: list[Word], pattern: re.Pattern[str] | None, previous: Word | None) -> list[Word]:
    """`previous` has been written already."""
    kept: list[Word] = []
    opening, is_capital = "", False
    has_lower_case = any(word.text != word.text.upper() for word in words)
    for word, following in zip(words, [*words[1:], None], strict=False):
        found = pattern and pattern.fullmatch(word.text)
        is_acronym = has_lower_case and word.text.isupper()
        if not found or is_acronym or (following and following.text.lower().strip(",.?!") in _SECOND_HALVES):
            text = word.text[:1].upper() + word.text[1:] if is_capital and word.text.islower() else word.text
            kept.append(word if opening + text == word.text else replace(word, text=opening + text))
            opening, is_capital = "", False
            continue
        marks = found[2].lstrip(",-")
        if kept and kept[-1].speaker == word.speaker and not _is_last_of_sentence(kept[-1]):
            earlier = kept[-2] if len(kept) > 1 else previous
            kept[-1] = replace(kept[-1], text=_before_filler(kept[-1].text, earlier, marks, bool(found[2])))
        else:
            is_capital = is_capital or word.text.istitle()
        opening = "" if marks else opening + found[1]
    return kept


def _before_filler(text: str, earlier: Word | None, marks: str, is_set_off: bool) -> str:
    if marks and not marks.startswith(("..", "…")):
        return text.rstrip(",;:") + marks
    # The comma of "Yes, um, I do" is its own. That of "I need, um, a room" goes with the filler.
    stands_alone = not earlier or not earlier.text[-1:].isalnum()
    return text.removesuffix(",") if is_set_off and (leans_on_next(text.rstrip(",")) or not stands_alone) else text
