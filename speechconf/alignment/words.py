"""Gives each word of a known text its time in the audio.

The text is matched with a free transcript of the audio, not forced onto it. So one method serves every head and
any length, and a passage that is missing on either side cannot drag its neighbours out of place.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import accumulate, islice, pairwise
from statistics import fmean

import regex

from speechconf.alignment.matching import Match, matches
from speechconf.errors import DataError, UsageError
from speechconf.results import Mismatch, Transcript, Word
from speechconf.text.normalize import UNSPACED, normalize_text

MAX_WORDS = 1_000_000
# Fewer unmatched words in a row are more likely errors of recognition than of the text.
_PASSAGE_WORDS = 3
_PAUSE_SECONDS = 0.5
_UNMATCHED_WORD_SECONDS = 0.3
# Texts are compared by no more characters than this: the normaliser is slow on some long ones.
_KEY_CHARACTERS = 200

# Scripts without spaces are aligned character by character, and their times are given for whole clauses.
# Both leave any other word whole, and keep punctuation with a letter.
_clauses = regex.compile(r"(?V1)(?<=\p{L}\W{0,9}[。，、；：！？][\p{Pe}\p{Pf}]*)(?=[\p{Ps}\p{Pi}]*\w)").split
_units = regex.compile(rf"(?V1)(?=[[{UNSPACED}]&&\p{{L}}])(?<=\w\W*)|(?=[\p{{L}}\p{{N}}])(?<=[{UNSPACED}]\W*)").split
_NEEDLESS_SPACE = regex.compile(rf"(?<=[{UNSPACED}][^\w\s]{{0,3}}) (?=[{UNSPACED}])")


def words_to_align(text: str) -> list[str]:
    """The words of `text`. Punctuation that stands alone, such as a dash, joins a neighbour."""
    if not isinstance(text, str):
        raise UsageError(f"align takes the text itself as a string, not a {type(text).__name__}.")
    tokens = text.split(maxsplit=MAX_WORDS)
    if len(tokens) > MAX_WORDS or len(tokens) + len(_units(text, maxsplit=MAX_WORDS)) > MAX_WORDS + 1:
        raise DataError(f"The text has more than {MAX_WORDS:,} words. Align it in parts.")
    groups: list[list[str]] = [[]]
    has_word = False
    for token in tokens:
        spoken = any(map(str.isalnum, token))
        if spoken and has_word:
            groups.append([])
        groups[-1].append(token)
        has_word |= spoken
    if not has_word:
        raise DataError("The text has no words to align.")
    return [" ".join(group) for group in groups]


def matched_words(written: Sequence[str], recognized: Sequence[Word]) -> list[Match]:
    key = cache(_key)
    return list(matches([key(word) for word in written], [key(word.text) for word in recognized]))


def _key(text: str) -> str:
    # The English normaliser also equates "Mr." with "mister" and "7" with "seven", and harms no other language.
    text = text[:_KEY_CHARACTERS]
    return (normalize_text(text, "english") or normalize_text(text) or text).replace(" ", "")


def align_words(written: Sequence[str], transcript: Transcript) -> Transcript:
    units = cache(_units)
    clauses = [clause for word in written for clause in _clauses(word)]
    recognized = [unit for word in transcript.words for unit in _timed(units(word.text), [word], word.confidence)]
    timed, mismatches = _aligned(
        [unit for clause in clauses for unit in units(clause)], recognized, transcript.duration
    )
    rest = iter(timed)
    words = (_whole(clause, list(islice(rest, len(units(clause))))) for clause in clauses)
    return Transcript(tuple(words), transcript.duration, tuple(mismatches))


def count_aligned(written: Sequence[str]) -> int:
    """How many words `align_words` makes of these."""
    return sum(len(_clauses(word)) for word in written)


def _whole(text: str, units: Sequence[Word]) -> Word:
    if len(units) == 1:
        return units[0]
    matched = 2 * sum(unit.matched for unit in units) >= len(units)
    return Word(text, units[0].start, units[-1].end, matched * fmean(unit.confidence for unit in units), matched)


def _aligned(written: Sequence[str], recognized: Sequence[Word], duration: float) -> tuple[list[Word], list[Mismatch]]:
    end = Match(range(len(written), len(written)), range(len(recognized), len(recognized)), 0.0)
    words: list[Word] = []
    mismatches: list[Mismatch] = []
    for before, match in pairwise([Match(range(0), range(0), 0.0), *matched_words(written, recognized), end]):
        texts = written[before.written.stop : match.written.start]
        earliest = recognized[before.recognized.stop - 1].end if before.recognized else 0.0
        latest = recognized[match.recognized.start].start if match.recognized else duration
        is_same = False
        if others := recognized[before.recognized.stop : match.recognized.start]:
            earliest, latest = others[0].start, others[-1].end
            # A phrase may be equal where no word of it is, as "1984" is to "nineteen eighty four".
            is_same = bool(texts) and _key(" ".join(texts)) == _key(" ".join(word.text for word in others))
            words += _timed(texts, others, is_same * _confidence(others), is_same)
        elif texts:
            # With no sound to go by, words stay with the sentence that they belong to.
            follows = bool(words) and (not match.recognized or words[-1].text[-1].isalnum())
            length = min(latest - earliest, _UNMATCHED_WORD_SECONDS * len(texts))
            start = earliest if follows else latest - length
            words += _timed(texts, [Word("", start, start + length, 0.0)], 0.0, matched=False)
        if max(len(texts), len(others)) >= _PASSAGE_WORDS and not is_same:
            said = _joined(word.text for word in others)
            mismatches.append(Mismatch(earliest, latest, _joined(texts), said))

        same = recognized[match.recognized.start : match.recognized.stop]
        words += _timed(written[match.written.start : match.written.stop], same, match.similarity * _confidence(same))
    return words, mismatches


def _timed(texts: Sequence[str], recognized: Sequence[Word], confidence: float, matched: bool = True) -> list[Word]:
    is_simple = len(texts) == len(recognized) == 1
    spans = [(recognized[0].start, recognized[0].end)] if is_simple else _spread(texts, recognized)
    return [Word(text, *span, confidence, matched) for text, span in zip(texts, spans, strict=True)]


def _confidence(recognized: Sequence[Word]) -> float:
    return min((word.confidence for word in recognized), default=0.0)


def _spread(texts: Sequence[str], recognized: Sequence[Word]) -> Iterator[tuple[float, float]]:
    """Share out the recognised words' times among `texts`, in order, so that none spans a pause."""
    if len(texts) >= len(recognized):
        for index, word in enumerate(recognized):
            share = texts[index * len(texts) // len(recognized) : (index + 1) * len(texts) // len(recognized)]
            yield from _shares(share, word.start, word.end)
        return
    for index in range(len(texts)):
        group = recognized[index * len(recognized) // len(texts) : (index + 1) * len(recognized) // len(texts)]
        last = next((a for a, b in pairwise(group) if b.start - a.end > _PAUSE_SECONDS), group[-1])
        yield group[0].start, last.end


def _shares(texts: Sequence[str], start: float, end: float) -> Iterator[tuple[float, float]]:
    """Divide a span in proportion to the lengths of `texts`."""
    letters = list(accumulate(map(len, texts), initial=0))
    return pairwise(min(end, start + (end - start) * count / letters[-1]) for count in letters)


def _joined(units: Iterable[str]) -> str:
    return _NEEDLESS_SPACE.sub("", " ".join(units))
