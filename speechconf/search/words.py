"""Tokens to words. Frames become seconds here and nowhere else."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

from speechconf.audio import SAMPLE_RATE
from speechconf.results import Token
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


@dataclass(frozen=True, slots=True)
class Clock:
    """Where an utterance's frames lie in its recording, and the span that its words must keep within."""

    first_sample: int
    frame_samples: int
    start_seconds: float
    end_seconds: float

    def seconds(self, frame: int) -> float:
        return max(self.start_seconds, (self.first_sample + frame * self.frame_samples) / SAMPLE_RATE)


class WordColumns(NamedTuple):
    """The fields of successive words, whose times are not final. Making a `Word` costs more than finding it."""

    texts: Sequence[str] = ()
    starts: Sequence[float] = ()
    ends: Sequence[float] = ()
    confidences: Sequence[float] = ()


def timed_words(tokens: Sequence[Token], tokenizer: Tokenizer, clock: Clock) -> WordColumns:
    """Words whose times never overlap or fall."""
    ids = tuple([token.id for token in tokens])
    words = []
    limit, last = clock.end_seconds, len(ids)
    for first in reversed([index for index, id in enumerate(ids) if not index or _starts_word(tokenizer, id)]):
        text, places = _spelling(tokenizer, ids[first:last])
        last = first
        if text:
            spoken = [tokens[first + place] for place in places]
            start = min(clock.seconds(spoken[0].start_frame), limit)
            end = min(clock.seconds(spoken[-1].end_frame), limit)
            words.append((text, start, end, math.prod([token.confidence for token in spoken])))
            limit = start
    return WordColumns(*zip(*reversed(words), strict=True))


# A call into SentencePiece costs more than all the rest of a word, and most words come again.
_starts_word = lru_cache(2**14)(Tokenizer.starts_word)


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
