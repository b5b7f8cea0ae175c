"""Compares transcripts with the base model's hypotheses: to find mismatched ones, and to cut long recordings.

A model that needs fine-tuning makes many errors, and those utterances teach it most. So a difference alone is no fault.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import Indel

from speechconf.alignment.words import matched_words, words_to_align
from speechconf.corpora import Utterance
from speechconf.results import Word
from speechconf.text.normalize import normalize_text

_MAX_LETTERS_PER_SECOND = 30
_LETTERS_PER_DIGIT = 6
_CONFIDENT = 0.93
_CONFIDENT_WORDS = 4
# Two unrelated sentences of one language share about a third of their letters, in order.
_UNRELATED = 0.5
_ENOUGH_UTTERANCES = 8
MAX_SECONDS = 30
# A transducer's loss grows with the square of the length, and short utterances make fuller batches.
_USUAL_SECONDS = 10
_LONG_PAUSE_SECONDS = 1.0
_MARGIN_SECONDS = 0.5
_UNheardWORDS = 4


class Decoded(NamedTuple):
    """An utterance, which has its duration, and the base model's words for it."""

    utterance: Utterance
    words: Sequence[Word]

    @property
    def seconds(self) -> float:
        return self.utterance.duration_seconds or 0.0

    @property
    def text(self) -> str:
        return " ".join(word.text for word in self.words)


def mismatch(text: str, words: Sequence[Word], seconds: float) -> str | None:
    """Why `text` cannot be what is hypothesis in `seconds` of audio that was decoded as `words`, if that is clear."""
    written = _letters(text)
    if len(written) > _MAX_LETTERS_PER_SECOND * (seconds + 0.1):
        return "with more text than fits in the audio"
    decoded = _letters(hypothesis := " ".join(word.text for word in words))
    # One side may spell out a number that the other writes in digits, in a good many more letters.
    digits = sum(map(str.isdigit, text + hypothesis))
    confident = sum(word.confidence >= _CONFIDENT for word in words)
    if confident >= _CONFIDENT_WORDS and len(decoded) > 2 * (len(written) + _LETTERS_PER_DIGIT * digits):
        return "with speech that the transcript lacks"
    if confident >= max(_CONFIDENT_WORDS, 0.8 * len(words)) and len(written) > 1.6 * (
        len(decoded) + _LETTERS_PER_DIGIT * digits
    ):
        return "with text that is not in the audio"
    differing = Indel.distance(written, decoded) - _LETTERS_PER_DIGIT * digits
    if confident >= max(_CONFIDENT_WORDS, 0.6 * len(words)) and differing > (1 - _UNRELATED) * len(written + decoded):
        return "whose speech differs from the transcript"
    return None


def look_shuffled(sample: Sequence[Decoded]) -> bool:
    """Whether the transcripts fit their own audio no better than they fit the next utterance's."""
    written, decoded = [_letters(one.utterance.text) for one in sample], [_letters(one.text) for one in sample]
    if len(set(written)) < max(_ENOUGH_UTTERANCES, len(written) / 2):  # A few commands fit each other's audio anyway.
        return False
    own = fmean(map(Indel.normalized_similarity, written, decoded))
    others = fmean(map(Indel.normalized_similarity, written, [*decoded[1:], decoded[0]]))
    if own > _UNRELATED or own > others + 0.07:
        return False
    # Where the model writes another script, or nothing, all that is left to go by is that longer texts take longer.
    letters, seconds = np.array([len(text) for text in written]), np.array([one.seconds for one in sample])
    if own > 0.15 and sum(map(str.isdigit, "".join(written + decoded))) < 0.2 * letters.sum():
        return True
    varied = all(values.std() > 0.2 * values.mean() for values in (letters, seconds))
    sentences = len(sample) >= 30 and letters.mean() >= 15
    return bool(varied and sentences and np.corrcoef(letters, seconds)[0, 1] < 0.25)


def _letters(text: str) -> str:
    return normalize_text(text).replace(" ", "")


class _Seam(NamedTuple):
    """A place to cut: before these written and decoded words, in the pause from `start` to `end`."""

    written: int
    decoded: int
    start: float
    end: float

    @property
    def pause(self) -> float:
        return self.end - self.start


def cut(recording: Decoded) -> Iterator[tuple[Decoded, str | None]]:
    """The pieces between pauses at which both sides match, each with the reason why it cannot be used, if any."""
    whole, decoded = recording
    written = words_to_align(whole.text)
    found = matched_words(written, decoded)
    seams = [
        _Seam(
            0, 0, 0.0, decoded[0].start if found and found[0].written.start == 0 == found[0].recognized.start else 0.0
        )
    ]
    for left, right in pairwise(found):
        if (left.written.stop, left.recognized.stop) == (at := (right.written.start, right.recognized.start)):
            seams.append(_Seam(*at, decoded[at[1] - 1].end, decoded[at[1]].start))
    ends_matched = found and (found[-1].written.stop, found[-1].recognized.stop) == (len(written), len(decoded))
    seams.append(
        _Seam(len(written), len(decoded), decoded[-1].end if ends_matched else recording.seconds, recording.seconds)
    )

    def piece(first: _Seam, last: _Seam) -> Decoded:
        start = first.end - min(_MARGIN_SECONDS, first.pause / (2 if first.written else 1))
        end = last.start + min(_MARGIN_SECONDS, last.pause / (2 if last.written < len(written) else 1))
        offset, seconds = round(whole.audio.offset_seconds + start, 3), max(0.001, round(end - start - 0.001, 3))
        text = " ".join(written[first.written : last.written])
        audio = replace(whole.audio, offset_seconds=offset, duration_seconds=seconds)
        utterance = replace(whole, id=f"{whole.id}@{offset:.2f}", audio=audio, text=text, duration_seconds=seconds)
        return Decoded(utterance, decoded[first.decoded : last.decoded])

    run = [seams[0]]
    for first, last in pairwise(seams):
        if fault := _fault(passage := piece(first, last)):
            yield from ((piece(*ends), None) for ends in _spans(run))
            yield passage, fault
            run = []
        run.append(last)
    yield from ((piece(*ends), None) for ends in _spans(run))


def _fault(passage: Decoded) -> str | None:
    """A passage runs from one seam to the next, so all but its first and last words may be unmatched."""
    text = passage.utterance.text
    if passage.seconds > MAX_SECONDS:
        return f"where text and speech do not match for over {MAX_SECONDS} s"
    written, decoded = len(text.split()), len(passage.words)
    if written - decoded >= _UNheardWORDS and written >= 2 * decoded:
        return "with text that is not in the audio"
    return mismatch(text, passage.words, passage.seconds + 0.5)


def _spans(run: Sequence[_Seam]) -> Iterator[tuple[_Seam, _Seam]]:
    """The first and last seam of each utterance, from splitting at the longest pause again and again."""
    pending = [run] if len(run) > 1 else []
    while pending:
        seams = pending.pop()
        start, end = seams[0].end, seams[-1].start
        # Among equal pauses, the one nearest the middle.
        scores = [seam.pause - 0.1 * abs(2 * seam.start - start - end) / (end - start + 1) for seam in seams[1:-1]]
        best = 1 + scores.index(max(scores)) if scores else 0
        if best and (end - start > _USUAL_SECONDS or seams[best].pause > _LONG_PAUSE_SECONDS):
            pending += [seams[best:], seams[: best + 1]]
        else:
            yield seams[0], seams[-1]
