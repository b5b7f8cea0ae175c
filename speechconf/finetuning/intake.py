"""From a corpus as it is to short utterances that can be learnt from. The rest is set aside, with the reason."""

import math
import random
import time
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path

import numpy as np

from speechconf import progress
from speechconf.audio import Excerpt, blocks, probe, read
from speechconf.corpora import Utterance, read_corpus
from speechconf.errors import AudioError, DataError
from speechconf.finetuning.agreement import Heard, disagreement, look_shuffled
from speechconf.finetuning.alphabet import without_annotations
from speechconf.finetuning.cutting import MAX_SECONDS, cut
from speechconf.inference import activity
from speechconf.inference.recognizer import Recognizer
from speechconf.results import Transcript
from speechconf.training.dataset import seconds_of

_EXAMPLES = 3
# Mismatched data is refused once this much has been heard.
_TRIAL_SECONDS, _TRIAL_FILES = 240, 40
_LABELLED_SECONDS = 10
_LEAST_SECONDS = 0.02


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.0f} seconds"
    return f"{seconds / 60:.1f} minutes" if seconds < 3600 else f"{seconds / 3600:,.1f} hours"


def seconds_in(utterances: Sequence[Utterance]) -> float:
    return sum(utterance.duration_seconds or 0 for utterance in utterances)


@dataclass
class SetAside:
    lines: list[str] = field(default_factory=list)
    reasons: Counter[str] = field(default_factory=Counter)
    seconds: float = 0.0

    def add(self, utterance: Utterance | None, reason: str, detail: str = "") -> None:
        self.lines.append("\t".join([utterance.id if utterance else "-", reason, " ".join(detail.split())]))
        self.reasons[reason] += 1
        self.seconds += seconds_in([utterance]) if utterance else 0

    def summary(self) -> str:
        reasons = "; ".join(f"{count:,} {reason}" for reason, count in self.reasons.most_common())
        examples = [line[:300].strip().replace("\t", ": ") for line in self.lines[:_EXAMPLES]]
        return "\n  ".join([f"Set aside {duration(self.seconds)}: {reasons}.", *examples])


def read_timed(data: Path, aside: SetAside) -> list[Utterance]:
    """The utterances whose audio opens, each with its duration."""
    timed = []
    for utterance in read_corpus(data, lambda problem: aside.add(None, "faulty in the corpus", problem), audit=False):
        try:
            seconds = probe(utterance.audio).duration_seconds
            seconds = seconds_of(utterance) if seconds is None else seconds
        except AudioError as error:
            aside.add(replace(utterance, duration_seconds=None), "unreadable", str(error))
            continue
        # A cue may run past the end of its recording.
        audio = replace(utterance.audio, duration_seconds=utterance.audio.duration_seconds and seconds)
        utterance = replace(utterance, audio=audio, duration_seconds=seconds)
        if seconds < _LEAST_SECONDS:
            aside.add(utterance, "with no audio", str(audio.path))
        else:
            timed.append(utterance)
    return timed


def decodable(utterances: Sequence[Utterance], aside: SetAside) -> list[Utterance]:
    """A sound header may have half a file behind it."""
    kept = []
    for utterance in utterances:
        try:
            deque(blocks(utterance.audio), maxlen=0)
            kept.append(utterance)
        except AudioError as error:
            aside.add(utterance, "unreadable", str(error))
    return kept


def with_text(utterances: Sequence[Utterance], aside: SetAside) -> list[Utterance]:
    kept, annotations = [], Counter[str]()
    for utterance in utterances:
        text, removed = without_annotations(utterance.text)
        annotations.update(removed)
        if any(map(str.isalnum, text)):
            kept.append(replace(utterance, text=text, label=None))
        else:
            aside.add(utterance, "with no words in the transcript", utterance.text)
    if annotations:
        examples = ", ".join(repr(text) for text, _ in annotations.most_common(_EXAMPLES))
        progress.note(f"{annotations.total():,} tags, names and times are taken as not spoken, such as {examples}.")
    return kept


def with_labels(utterances: Sequence[Utterance], aside: SetAside) -> Iterator[Utterance]:
    """A long recording gives several examples of its label."""
    for utterance in decodable(utterances, aside):
        seconds, audio = seconds_in([utterance]), utterance.audio
        if not utterance.category.strip():
            aside.add(utterance, "without a label")
            continue
        utterance = replace(utterance, text=utterance.category, label=utterance.category)
        if seconds <= MAX_SECONDS:
            yield utterance
            continue
        part_seconds = math.floor(1000 * seconds / (parts := math.ceil(seconds / _LABELLED_SECONDS))) / 1000
        for part in range(parts):
            excerpt = Excerpt(audio.path, round(audio.offset_seconds + part * part_seconds, 3), part_seconds)
            yield replace(utterance, id=f"{utterance.id}@{part}", audio=excerpt, duration_seconds=part_seconds)


def unheard(utterances: Sequence[Utterance], aside: SetAside, trusted: bool = False) -> list[Heard]:
    """For a language that the base model cannot write, and so can neither check nor cut."""
    kept = []
    for utterance in decodable(utterances, aside):
        if (seconds := seconds_in([utterance])) > MAX_SECONDS:
            advice = "The model cannot align a language that it does not know. Give it subtitles, or cut it."
            aside.add(utterance, f"longer than {MAX_SECONDS} s, in a new alphabet", advice)
        elif not trusted and (fault := disagreement(utterance.text, (), seconds)):
            aside.add(utterance, fault, utterance.text)
        else:
            kept.append(Heard(utterance, ()))
    _refuse_mismatch(kept, seconds_in(utterances), kept, aside)
    return kept


def heard_and_cut(
    recognizer: Recognizer, utterances: Sequence[Utterance], aside: SetAside, deadline: float, trusted: bool = False
) -> list[Heard]:
    """What is not heard by `deadline`, on the monotonic clock, is set aside. `trusted` utterances are only cut."""
    order = random.Random(0).sample(range(len(utterances)), len(utterances))  # So that any start is a fair sample.
    pieces: dict[int, list[Heard]] = {}
    trial: list[Heard] = []
    seconds, on_trial = 0.0, True
    transcripts = recognizer.stream(blocks(utterances[index].audio) for index in order)
    with progress.bar("Listening", seconds_in(utterances), audio_time=True) as advance:
        for index, parts in zip(order, transcripts, strict=True):
            pieces[index] = []
            try:
                whole = Heard(utterances[index], Transcript.join(parts).words)
            except AudioError as error:
                aside.add(utterances[index], "unreadable", str(error))
                continue
            advance(whole.seconds)
            seconds += whole.seconds
            is_long = whole.seconds > MAX_SECONDS
            for piece, fault in cut(whole) if is_long else [(whole, None if trusted else _fault(whole))]:
                if fault:
                    aside.add(piece.utterance, fault, f"written: {piece.utterance.text} | heard: {piece.text}")
                else:
                    pieces[index].append(piece)
            trial += [whole] * (on_trial and not is_long)
            if on_trial and seconds > _TRIAL_SECONDS and (len(pieces) >= _TRIAL_FILES or seconds > 3600):
                on_trial = False
                _refuse_mismatch(list(chain(*pieces.values())), seconds, trial, aside)
            if seconds > _TRIAL_SECONDS and time.monotonic() > deadline:
                break
    kept = [piece for index in sorted(pieces) for piece in pieces[index]]
    _refuse_mismatch(kept, seconds, trial, aside)
    for index in sorted(set(order) - pieces.keys()):
        aside.add(utterances[index], "for which --max-minutes leaves no time")
    return kept


def _fault(short: Heard) -> str | None:
    if not short.words and np.ptp(activity.band_levels(read(short.utterance.audio)), axis=1).max(initial=0) < 10:
        return "with no speech in the audio"
    return disagreement(short.utterance.text, short.words, short.seconds)


def _refuse_mismatch(kept: Sequence[Heard], seconds: float, trial: Sequence[Heard], aside: SetAside) -> None:
    """`kept` is what is left of `seconds`, and `trial` is a sample of whole utterances."""
    if look_shuffled(trial):
        example = trial[0]
        heard = f"\n  heard:   {example.text[:200]}" if example.text else ""
        raise DataError(
            "The transcripts do not belong to their audio: they fit it no better than they fit other utterances. "
            "Check that the names or rows are paired rightly, and that the text is not a translation.\n"
            f"  {example.utterance.id}\n  written: {example.utterance.text[:200]}{heard}"
        )
    # Pauses are cut away too, so a low share alone proves nothing.
    if (left := sum(piece.seconds for piece in kept)) < min(seconds / 3, aside.seconds) or not kept:
        raise DataError(
            f"Only {duration(left)} of {duration(seconds)} can be used, so mend the cause first. {aside.summary()}"
        )
