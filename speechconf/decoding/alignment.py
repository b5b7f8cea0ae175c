"""Gives each word of a known text the time at which it was heard.

The text is matched with a free transcript of the audio, not forced onto it. So one method serves every head and
any length, and a passage that is missing on either side cannot drag its neighbours out of place.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import accumulate, pairwise

from speechconf.decoding.matching import Match, matches
from speechconf.errors import DataError, UsageError
from speechconf.results import Mismatch, Transcript, Word
from speechconf.text.normalize import normalize_text

MAX_WORDS = 300_000
# Fewer unmatched words in a row are more likely misheard than miswritten.
_PASSAGE_WORDS = 3
_PAUSE_SECONDS = 0.5
_UNHEARD_WORD_SECONDS = 0.3


def words_to_align(text: str) -> list[str]:
    """The words of `text`. Punctuation that stands alone, such as a dash, joins a neighbour."""
    if not isinstance(text, str):
        raise UsageError(f"align takes the text itself as a string, not a {type(text).__name__}.")
    groups: list[list[str]] = [[]]
    has_word = False
    for token in text.split():
        spoken = any(character.isalnum() for character in token)
        if spoken and has_word:
            groups.append([])
        groups[-1].append(token)
        has_word |= spoken
        if len(groups) > MAX_WORDS:
            raise DataError(f"The text has more than {MAX_WORDS:,} words. Align it in parts.")
    if not has_word:
        raise DataError("The text has no words to align.")
    return [" ".join(group) for group in groups]


def matched_words(written: Sequence[str], heard: Sequence[Word]) -> list[Match]:
    key = cache(_key)
    return list(matches([key(word) for word in written], [key(word.text) for word in heard]))


def _key(text: str) -> str:
    # The English normaliser also equates "Mr." with "mister" and "7" with "seven", and harms no other language.
    return (normalize_text(text, "english") or normalize_text(text) or text).replace(" ", "")


def align_words(written: Sequence[str], transcript: Transcript) -> Transcript:
    heard = transcript.words
    found = matched_words(written, heard)
    end = Match(range(len(written), len(written)), range(len(heard), len(heard)), 0.0)

    words: list[Word] = []
    mismatches: list[Mismatch] = []
    for before, match in pairwise([Match(range(0), range(0), 0.0), *found, end]):
        texts = written[before.written.stop : match.written.start]
        others = heard[before.heard.stop : match.heard.start]
        earliest = heard[before.heard.stop - 1].end if before.heard else 0.0
        latest = heard[match.heard.start].start if match.heard else transcript.duration
        if others or not texts:
            spans = _spread(texts, others)
        else:
            # With no sound to go by, words stay with the sentence that they belong to.
            follows = bool(words) and (not match.heard or words[-1].text[-1].isalnum())
            length = min(latest - earliest, _UNHEARD_WORD_SECONDS * len(texts))
            start = earliest if follows else latest - length
            spans = _shares(texts, start, start + length)
        # A phrase may be equal where no word of it is, as "1984" is to "nineteen eighty four".
        is_same = bool(texts and others) and _key(" ".join(texts)) == _key(_text(others))
        confidence = is_same * _confidence(others)
        words += [Word(text, *span, confidence, is_same) for text, span in zip(texts, spans, strict=True)]
        if max(len(texts), len(others)) >= _PASSAGE_WORDS and not is_same:
            start, stop = (others[0].start, others[-1].end) if others else (earliest, latest)
            mismatches.append(Mismatch(start, stop, " ".join(texts), _text(others)))

        texts, others = (
            written[match.written.start : match.written.stop],
            heard[match.heard.start : match.heard.stop],
        )
        confidence = match.similarity * _confidence(others)
        words += [Word(text, *span, confidence) for text, span in zip(texts, _spread(texts, others), strict=True)]
    return Transcript(tuple(words), transcript.duration, tuple(mismatches))


def _text(heard: Sequence[Word]) -> str:
    return " ".join(word.text for word in heard)


def _confidence(heard: Sequence[Word]) -> float:
    return min((word.confidence for word in heard), default=0.0)


def _spread(texts: Sequence[str], heard: Sequence[Word]) -> Iterator[tuple[float, float]]:
    """Share out the heard words' times among `texts`, in order, so that none spans a pause."""
    if len(texts) >= len(heard):
        for index, word in enumerate(heard):
            share = texts[index * len(texts) // len(heard) : (index + 1) * len(texts) // len(heard)]
            yield from _shares(share, word.start, word.end)
        return
    for index in range(len(texts)):
        group = heard[index * len(heard) // len(texts) : (index + 1) * len(heard) // len(texts)]
        last = next((a for a, b in pairwise(group) if b.start - a.end > _PAUSE_SECONDS), group[-1])
        yield group[0].start, last.end


def _shares(texts: Sequence[str], start: float, end: float) -> Iterator[tuple[float, float]]:
    """Divide a span in proportion to the lengths of `texts`."""
    letters = list(accumulate(map(len, texts), initial=0))
    return pairwise(min(end, start + (end - start) * count / letters[-1]) for count in letters)
