"""Tokens to words. Frames become seconds here and nowhere else."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from speechconf.audio import SAMPLE_RATE
from speechconf.results import Token, Word
from speechconf.text.tokenizer import Tokenizer


@dataclass(frozen=True, slots=True)
class Clock:
    """Where an utterance's frames lie in its recording, and the span that its words must keep within."""

    first_sample: int
    frame_samples: int
    start_seconds: float
    end_seconds: float

    def seconds(self, frame: int) -> float:
        return max(self.start_seconds, (self.first_sample + frame * self.frame_samples) / SAMPLE_RATE)


def timed_words(tokens: Sequence[Token], tokenizer: Tokenizer, clock: Clock) -> list[Word]:
    """Words whose times never overlap or fall."""
    groups: list[list[Token]] = []
    for token in tokens:
        if not groups or tokenizer.starts_word(token.id):
            groups.append([])
        groups[-1].append(token)

    words: list[Word] = []
    limit = clock.end_seconds
    for group in reversed(groups):
        if not (text := tokenizer.decode([token.id for token in group]).strip()):
            continue
        # Punctuation is not heard: a model may emit it anywhere in the pause, and doubt it for a sure word.
        spoken = [token for token in group if tokenizer.is_spoken(token.id)] or group
        start = min(clock.seconds(spoken[0].start_frame), limit)
        end = min(clock.seconds(spoken[-1].end_frame), limit)
        words.append(Word(text, start, end, math.prod(token.confidence for token in spoken)))
        limit = start
    return words[::-1]
