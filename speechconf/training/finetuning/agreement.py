"""Whether transcripts belong to their audio, judged by what the base model hears.

A model that needs fine-tuning mishears much, and those utterances teach it most. So a difference alone is no fault.
"""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import Indel

from speechconf.corpora import Utterance
from speechconf.results import Word
from speechconf.text.normalize import normalize_text

_MAX_LETTERS_PER_SECOND = 30
_LETTERS_PER_DIGIT = 6
_SURE = 0.93
_SURE_WORDS = 4
# Two unrelated sentences of one language share about a third of their letters, in order.
_UNRELATED = 0.5
_ENOUGH_UTTERANCES = 8


class Heard(NamedTuple):
    """An utterance, which has its duration, and the base model's words for it."""

    utterance: Utterance
    words: Sequence[Word]

    @property
    def seconds(self) -> float:
        return self.utterance.duration_seconds or 0.0

    @property
    def text(self) -> str:
        return " ".join(word.text for word in self.words)


def disagreement(text: str, words: Sequence[Word], seconds: float) -> str | None:
    """Why `text` cannot be what is said in `seconds` of audio where `words` were heard, if that is clear."""
    written = _letters(text)
    if len(written) > _MAX_LETTERS_PER_SECOND * (seconds + 0.1):
        return "with more text than fits in the audio"
    heard = _letters(said := " ".join(word.text for word in words))
    # One side may spell out a number that the other writes in digits, in a good many more letters.
    digits = sum(map(str.isdigit, text + said))
    sure = sum(word.confidence >= _SURE for word in words)
    if sure >= _SURE_WORDS and len(heard) > 2 * (len(written) + _LETTERS_PER_DIGIT * digits):
        return "with speech that the transcript lacks"
    if sure >= max(_SURE_WORDS, 0.8 * len(words)) and len(written) > 1.6 * (len(heard) + _LETTERS_PER_DIGIT * digits):
        return "with text that was not heard"
    differing = Indel.distance(written, heard) - _LETTERS_PER_DIGIT * digits
    if sure >= max(_SURE_WORDS, 0.6 * len(words)) and differing > (1 - _UNRELATED) * len(written + heard):
        return "that say something other than their transcripts"
    return None


def look_shuffled(sample: Sequence[Heard]) -> bool:
    """Whether the transcripts fit their own audio no better than they fit the next utterance's."""
    written, heard = [_letters(one.utterance.text) for one in sample], [_letters(one.text) for one in sample]
    if len(set(written)) < max(_ENOUGH_UTTERANCES, len(written) / 2):  # A few commands fit each other's audio anyway.
        return False
    own = fmean(map(Indel.normalized_similarity, written, heard))
    others = fmean(map(Indel.normalized_similarity, written, [*heard[1:], heard[0]]))
    if own > _UNRELATED or own > others + 0.07:
        return False
    # Where the model writes another script, or nothing, all that is left to go by is that longer texts take longer.
    letters, seconds = np.array([len(text) for text in written]), np.array([one.seconds for one in sample])
    if own > 0.15 and sum(map(str.isdigit, "".join(written + heard))) < 0.2 * letters.sum():
        return True
    varied = all(values.std() > 0.2 * values.mean() for values in (letters, seconds))
    sentences = len(sample) >= 30 and letters.mean() >= 15
    return bool(varied and sentences and np.corrcoef(letters, seconds)[0, 1] < 0.25)


def _letters(text: str) -> str:
    return normalize_text(text).replace(" ", "")
