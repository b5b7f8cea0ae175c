"""Tokens to words. Frames become seconds here and nowhere else."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

from speechconf.audio import SAMPLE_RATE
from speechconf.results import Token, WordColumns
from speechconf.text.tokenizer import Tokenizer

# Written for the unknown token, which a model emits for a character that was in its training texts but has no token.
UNKNOWN = "\ufffd"
# Where the script and the position leave only one such character.
_RESTORED = (
    (rf"(?<=[α-ωά-ώ]){UNKNOWN}(?![α-ωά-ώ])", "ς"),
    (rf"(?i)(?<=[бпвмфр]){UNKNOWN}(?=[яюєї])", "'"),
    (rf"(?i)(?<=[а-я]){UNKNOWN}(?=[а-я])|(?<!\w){UNKNOWN}(?=лк|ж|мк)", "ё"),
    (rf"(?i)\b(н?е|вс|ещ|мо|тво|сво|чь){UNKNOWN}(?!\w)", r"\1ё"),
)


class Clock(NamedTuple):
    """Where an utterance's frames lie in its recording, and the span that its words must keep within."""

    first_sample: int
    frame_samples: int
    start_seconds: float
    end_seconds: float


def timed_words(tokens: Sequence[Token], tokenizer: Tokenizer, clock: Clock) -> WordColumns:
    """Words whose times never overlap or fall."""
    origin, frame_samples, earliest, limit = clock
    ids, opens, words = tuple([token.id for token in tokens]), _word_starts(tokenizer), []
    last = len(ids)
    for first in reversed([index for index, id in enumerate(ids) if opens[id] or not index]):
        text, places = _spelling(tokenizer, ids[first:last])
        last = first
        if text:
            confidence = 1.0
            for place in places:
                confidence *= tokens[first + place].confidence
            start = (origin + tokens[first + places[0]].start_frame * frame_samples) / SAMPLE_RATE
            end = (origin + tokens[first + places[-1]].end_frame * frame_samples) / SAMPLE_RATE
            if start < earliest or end > limit:
                start, end = min(max(start, earliest), limit), min(max(end, earliest), limit)
            words.append((text, start, end, confidence))
            limit = start
    return WordColumns(*zip(*reversed(words), strict=True))


@lru_cache(8)
def _word_starts(tokenizer: Tokenizer) -> list[bool]:
    return list(map(tokenizer.starts_word, range(len(tokenizer))))


# A call into SentencePiece costs more than all the rest of a word, and most words come again.
@lru_cache(2**14)
def _spelling(tokenizer: Tokenizer, ids: tuple[int, ...]) -> tuple[str, Sequence[int]]:
    """A word's text, and the places of the tokens that give it its times and confidence."""
    # Punctuation is not spoken: a model may emit it anywhere in the pause, and doubt it for a sure word.
    spoken = [place for place, id in enumerate(ids) if tokenizer.is_spoken(id)]
    runs = (list(run) for _, run in groupby(ids, tokenizer.unknown_id.__eq__))
    text = "".join(UNKNOWN if run[0] == tokenizer.unknown_id else tokenizer.decode(run) for run in runs).strip()
    for pattern, letter in _RESTORED if UNKNOWN in text else ():
        text = re.sub(pattern, letter, text)
    return text, spoken or range(len(ids))
