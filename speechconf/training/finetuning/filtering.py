"""From a corpus as it is to short utterances that can be learnt from. The rest is set aside, with the reason."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from speechconf.alignment.words import MAX_WORDS
from speechconf.audio import Excerpt, read
from speechconf.corpora import Utterance, iter_corpus, seconds_in
from speechconf.errors import AudioError, DataError
from speechconf.pipeline import activity
from speechconf.system import progress
from speechconf.training.data.dataset import seconds_of
from speechconf.training.data.exclusions import Exclusions, duration
from speechconf.training.finetuning.agreement import Heard, disagreement, look_shuffled
from speechconf.training.finetuning.alphabet import without_annotations
from speechconf.training.finetuning.cutting import MAX_SECONDS, cut
from speechconf.training.finetuning.transcribing import LEAST_SECONDS, Ear, by_lot, deaf, in_time

_EXAMPLES = 3
# Mismatched data is refused once this many have been heard.
_TRIAL_FILES = 40
_LABELLED_SECONDS = 10
_LEAST_SECONDS = 0.02


def account(aside: Exclusions) -> str:
    return f"Set aside {duration(aside.seconds)}: {aside.summary()}" if aside.lines else "Nothing is set aside."


def read_timed(data: Path, aside: Exclusions, most: int | None = None) -> list[Utterance]:
    """The utterances whose audio opens, each with its duration. Of a larger corpus, only `most` are opened."""
    listed = iter_corpus(data, lambda problem: aside.add(None, "faulty in the corpus", problem), audit=False)
    if len(drawn := sorted(by_lot(listed, most))) == most:
        progress.note(f"{most:,} utterances of {data} are drawn by lot, since --max-minutes leaves no time for more.")
    timed = []
    for _, utterance in drawn:
        try:
            seconds = seconds_of(utterance.audio)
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


def with_text(utterances: Sequence[Utterance], aside: Exclusions) -> list[Utterance]:
    kept, annotations = [], Counter[str]()
    for utterance in utterances:
        if utterance.text.count(" ") >= MAX_WORDS:
            aside.add(utterance, f"with over {MAX_WORDS:,} words in one transcript", "Cut the recording into parts.")
            continue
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


def with_labels(utterances: Sequence[Utterance], aside: Exclusions, allowed_seconds: float) -> Iterator[Utterance]:
    """A long recording gives several examples of its label."""
    labelled = [replace(utterance, text=utterance.category, label=utterance.category) for utterance in utterances]
    for _, (utterance, _) in sorted(in_time(deaf, labelled, aside, allowed_seconds)):
        seconds, audio = seconds_in([utterance]), utterance.audio
        if not utterance.category.strip():
            aside.add(utterance, "without a label")
            continue
        if seconds <= MAX_SECONDS:
            yield utterance
            continue
        part_seconds = math.floor(1000 * seconds / (parts := math.ceil(seconds / _LABELLED_SECONDS))) / 1000
        for part in range(parts):
            excerpt = Excerpt(audio.path, round(audio.offset_seconds + part * part_seconds, 3), part_seconds)
            yield replace(utterance, id=f"{utterance.id}@{part}", audio=excerpt, duration_seconds=part_seconds)


def unheard(utterances: Sequence[Utterance], aside: Exclusions, allowed_seconds: float, trusted: bool) -> list[Heard]:
    """For a language that the base model cannot write, and so can neither check nor cut."""
    kept, seconds = [], 0.0
    for index, one in in_time(deaf, utterances, aside, allowed_seconds):
        seconds += one.seconds
        if one.seconds > MAX_SECONDS:
            advice = "The model cannot align a language that it does not know. Give it subtitles, or cut it."
            aside.add(one.utterance, f"longer than {MAX_SECONDS} s, in a new alphabet", advice)
        elif not trusted and (fault := _fault(one)):
            aside.add(one.utterance, fault, one.utterance.text)
        else:
            kept.append((index, one))
    usable = [one for _, one in sorted(kept)]
    _refuse_mismatch(usable, seconds, math.inf, usable, aside)
    return usable


def heard_and_cut(
    ear: Ear, utterances: Sequence[Utterance], aside: Exclusions, allowed_seconds: float, trusted: bool = False
) -> list[Heard]:
    """`trusted` utterances are only cut."""
    kept: list[tuple[int, Heard]] = []
    trial: list[Heard] = []
    seconds, faulty_seconds, on_trial = 0.0, 0.0, True
    for count, (index, whole) in enumerate(in_time(ear, utterances, aside, allowed_seconds), start=1):
        seconds += whole.seconds
        is_long = whole.seconds > MAX_SECONDS
        for piece, fault in cut(whole) if is_long else [(whole, None if trusted else _fault(whole))]:
            if fault:
                faulty_seconds += piece.seconds
                aside.add(piece.utterance, fault, f"written: {piece.utterance.text} | heard: {piece.text}")
            else:
                kept.append((index, piece))
        trial += [whole] * (on_trial and not is_long)
        if on_trial and seconds > LEAST_SECONDS and (count >= _TRIAL_FILES or seconds > 3600):
            on_trial = False
            _refuse_mismatch([piece for _, piece in kept], seconds, faulty_seconds, trial, aside)
    pieces = [piece for _, piece in sorted(kept, key=lambda entry: entry[0])]
    _refuse_mismatch(pieces, seconds, faulty_seconds, trial, aside)
    return pieces


def _fault(short: Heard) -> str | None:
    if not short.words and np.ptp(activity.band_levels(read(short.utterance.audio)), axis=1).max(initial=0) < 10:
        return "with no speech in the audio"
    return disagreement(short.utterance.text, short.words, short.seconds)


def _refuse_mismatch(
    kept: Sequence[Heard], seconds: float, faulty_seconds: float, trial: Sequence[Heard], aside: Exclusions
) -> None:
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
    if (left := sum(piece.seconds for piece in kept)) < min(seconds / 3, faulty_seconds) or not kept:
        raise DataError(
            f"Only {duration(left)} of {duration(seconds)} can be used, so mend the cause first. {account(aside)}"
        )
