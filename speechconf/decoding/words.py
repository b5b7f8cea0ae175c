"""Tokens to words. Frames become seconds here and nowhere else."""

import math
from collections.abc import Sequence

from speechconf.results import Token, Word
from speechconf.text.tokenizer import Tokenizer


def timed_words(
    tokens: Sequence[Token],
    tokenizer: Tokenizer,
    frame_seconds: float,
    start_seconds: float,
    end_seconds: float,
) -> list[Word]:
    """The words of the audio between two times. Their times never overlap, fall, or leave that span."""
    groups: list[list[Token]] = []
    for token in tokens:
        if not groups or tokenizer.starts_word(token.id):
            groups.append([])
        groups[-1].append(token)

    words: list[Word] = []
    limit = end_seconds
    for group in reversed(groups):
        if not (text := tokenizer.decode([token.id for token in group]).strip()):
            continue
        # Punctuation is not heard: a model may emit it anywhere in the pause, and doubt it for a sure word.
        spoken = [token for token in group if tokenizer.is_spoken(token.id)] or group
        start = min(start_seconds + spoken[0].start_frame * frame_seconds, limit)
        end = min(start_seconds + spoken[-1].end_frame * frame_seconds, limit)
        words.append(Word(text, start, end, math.prod(token.confidence for token in spoken)))
        limit = start
    return words[::-1]
