"""Groups words into sentences, or the nearest thing to them in text without punctuation."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING

from speechconf.results.breaks import CLEAR_PAUSE_SECONDS, SILENCE_SECONDS, boundary, ends_sentence, leans_on_next

if TYPE_CHECKING:
    from speechconf.results import Word

# A longer sentence is split. This is also a good length for an utterance to train on.
_MAX_SECONDS = 20.0


@dataclass(frozen=True, slots=True)
class Segment:
    """One speaker's sentence, or a part of one between silences, timed in seconds."""

    start: float
    end: float
    text: str
    words: "tuple[Word, ...]"
    speaker: str | None = None


def segments(words: "Iterable[Word]") -> Iterator[Segment]:
    """Each is given once the word after it has come."""
    held: list[Word] = []
    for word in words:
        if held and _ends_before(held, word):
            yield _segment(held)
            held = []
        held.append(word)
        while len(held) > 1 and word.end - held[0].start > _MAX_SECONDS:
            count = _best_split(held)
            yield _segment(held[:count])
            del held[:count]
    if held:
        yield _segment(held)


def _segment(words: "list[Word]") -> Segment:
    return Segment(words[0].start, words[-1].end, " ".join([w.text for w in words]), tuple(words), words[0].speaker)


def _ends_before(held: "list[Word]", word: "Word") -> bool:
    gap = word.start - held[-1].end
    if word.speaker != held[-1].speaker or gap >= SILENCE_SECONDS or ends_sentence(held[-1].text, word.text):
        return True
    if gap < CLEAR_PAUSE_SECONDS:
        return False
    # Where a model writes neither capitals nor commas, a pause is all that shows the end of a sentence.
    text = "".join([one.text for one in held])
    is_plain = "," not in text and text in (text.lower(), text.upper())
    return is_plain and not leans_on_next(held[-1].text)


def _best_split(words: "list[Word]") -> int:
    """The number of words before the best break, of which the middle is preferred."""
    costs = [
        boundary(a.text, b.text, b.start - a.end).break_cost + 16 * (count / len(words) - 0.5) ** 2
        for count, (a, b) in enumerate(pairwise(words), start=1)
    ]
    return 1 + costs.index(min(costs))
