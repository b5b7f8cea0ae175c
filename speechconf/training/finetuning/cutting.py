"""Cuts a long recording into utterances, at pauses where its text and the base model's words are in step."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from speechconf.alignment.words import matched_words, words_to_align
from speechconf.audio import Excerpt
from speechconf.training.finetuning.agreement import Heard, disagreement

MAX_SECONDS = 30
# A transducer's loss grows with the square of the length, and short utterances make fuller batches.
_USUAL_SECONDS = 10
_LONG_PAUSE_SECONDS = 1.0
_MARGIN_SECONDS = 0.5
_UNHEARD_WORDS = 4


class _Seam(NamedTuple):
    """A place to cut: before these written and heard words, in the pause from `start` to `end`."""

    written: int
    heard: int
    start: float
    end: float

    @property
    def pause(self) -> float:
        return self.end - self.start


def cut(recording: Heard) -> Iterator[tuple[Heard, str | None]]:
    """Each piece, with the reason why it cannot be used, if there is one."""
    whole, heard = recording
    written = words_to_align(whole.text)
    found = matched_words(written, heard)
    seams = [_Seam(0, 0, 0.0, heard[0].start if found and found[0].written.start == 0 == found[0].heard.start else 0.0)]
    for left, right in pairwise(found):
        if (left.written.stop, left.heard.stop) == (at := (right.written.start, right.heard.start)):
            seams.append(_Seam(*at, heard[at[1] - 1].end, heard[at[1]].start))
    ends_in_step = found and (found[-1].written.stop, found[-1].heard.stop) == (len(written), len(heard))
    seams.append(
        _Seam(len(written), len(heard), heard[-1].end if ends_in_step else recording.seconds, recording.seconds)
    )

    def piece(first: _Seam, last: _Seam) -> Heard:
        start = first.end - min(_MARGIN_SECONDS, first.pause / (2 if first.written else 1))
        end = last.start + min(_MARGIN_SECONDS, last.pause / (2 if last.written < len(written) else 1))
        offset, seconds = round(whole.audio.offset_seconds + start, 3), max(0.001, round(end - start - 0.001, 3))
        text = " ".join(written[first.written : last.written])
        audio = Excerpt(whole.audio.path, offset, seconds)
        utterance = replace(whole, id=f"{whole.id}@{offset:.2f}", audio=audio, text=text, duration_seconds=seconds)
        return Heard(utterance, heard[first.heard : last.heard])

    run = [seams[0]]
    for first, last in pairwise(seams):
        if fault := _fault(passage := piece(first, last)):
            yield from ((piece(*ends), None) for ends in _spans(run))
            yield passage, fault
            run = []
        run.append(last)
    yield from ((piece(*ends), None) for ends in _spans(run))


def _fault(passage: Heard) -> str | None:
    """A passage runs from one seam to the next, so all but its first and last words may be out of step."""
    text = passage.utterance.text
    if passage.seconds > MAX_SECONDS:
        return f"where text and speech are out of step for over {MAX_SECONDS} s"
    written, heard = len(text.split()), len(passage.words)
    if written - heard >= _UNHEARD_WORDS and written >= 2 * heard:
        return "with text that was not heard"
    return disagreement(text, passage.words, passage.seconds + 0.5)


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
