"""From a corpus as it is to short utterances that can be trained on. The rest is left out, with the reason."""

import heapq
import json
import math
import random
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from speechconf.alignment.words import MAX_WORDS
from speechconf.audio import blocks, decoded_seconds, read
from speechconf.corpora import Utterance, iter_corpus, seconds_in
from speechconf.errors import AudioError, DataError
from speechconf.pipeline import activity
from speechconf.pipeline.jobs.provenance import fingerprint, stamp
from speechconf.pipeline.recognizer import Recognizer
from speechconf.results import Transcript, Word
from speechconf.system import progress
from speechconf.text.markup import describe_removed, strip_markup
from speechconf.training.checkpoints import append_bytes
from speechconf.training.data.dataset import seconds_of
from speechconf.training.data.exclusions import Exclusions, duration
from speechconf.training.data.fingerprints import selection
from speechconf.training.finetuning.matching import MAX_SECONDS, Decoded, cut, look_shuffled, mismatch
from speechconf.training.finetuning.spelling import plain_characters

# Mismatched data is refused once this many have been transcribed.
_SAMPLE_FILES = 40
_LABELLED_SECONDS = 10
_MIN_UTTERANCE_SECONDS = 0.02
HYPOTHESES = "hypotheses.jsonl"
MIN_EXAMPLES = 3
# This much is transcribed, whatever the limit on time.
_MIN_CHECKED_SECONDS = 240


type Hypotheses = Iterator[Sequence[Word] | AudioError]
type Transcriber = Callable[[Sequence[Utterance]], Hypotheses]


def summary(left_out: Exclusions) -> str:
    return f"Left out {duration(left_out.seconds)}: {left_out.summary()}" if left_out.lines else "Nothing is left out."


def read_timed(data: Path, left_out: Exclusions, most: int | None = None) -> list[Utterance]:
    """The utterances whose audio opens, each with its duration. Of a larger corpus, only `most` are opened."""
    listed = iter_corpus(data, lambda problem: left_out.add(None, "faulty in the corpus", problem), audit=False)
    if len(sampled := sorted(stratified_sample(listed, most))) == most:
        progress.note(f"{most:,} utterances of {data} are sampled, since --max-minutes leaves no time for more.")
    timed = []
    for _, utterance in sampled:
        try:
            utterance = utterance.within(seconds := seconds_of(utterance.audio))
            seconds = min(seconds, utterance.audio.duration_seconds or seconds)
        except AudioError as error:
            left_out.add(replace(utterance, duration_seconds=None), "unreadable", str(error))
            continue
        # A cue may run past the end of its recording.
        audio = replace(utterance.audio, duration_seconds=utterance.audio.duration_seconds and seconds)
        utterance = replace(utterance, audio=audio, duration_seconds=seconds)
        if seconds < _MIN_UTTERANCE_SECONDS:
            left_out.add(utterance, "with no audio", str(audio.path))
        else:
            timed.append(utterance)
    return timed


def with_text(utterances: Sequence[Utterance], left_out: Exclusions) -> list[Utterance]:
    kept = []
    texts, removed = strip_markup(utterance.text for utterance in utterances)
    for utterance, text in zip(utterances, texts, strict=True):
        if text.count(" ") >= MAX_WORDS:
            left_out.add(utterance, f"with over {MAX_WORDS:,} words in one transcript", "Cut the recording into parts.")
        elif any(map(str.isalnum, text)):
            kept.append(replace(utterance, text=plain_characters(text), label=None))
        else:
            left_out.add(utterance, "with no words in the transcript", utterance.text)
    if removed:
        progress.note(f"Cleaned from the transcripts: {describe_removed(removed)}.")
    return kept


def with_labels(utterances: Sequence[Utterance], left_out: Exclusions, allowed_seconds: float) -> Iterator[Utterance]:
    """A long recording gives several examples of its label."""
    labelled = [replace(utterance, text=utterance.category, label=utterance.category) for utterance in utterances]
    for _, (utterance, _) in sorted(transcribe_until(check_audio_only, labelled, left_out, allowed_seconds)):
        seconds, audio = seconds_in([utterance]), utterance.audio
        if not utterance.category.strip():
            left_out.add(utterance, "without a label")
            continue
        if seconds <= MAX_SECONDS:
            yield utterance
            continue
        part_seconds = math.floor(1000 * seconds / (parts := math.ceil(seconds / _LABELLED_SECONDS))) / 1000
        for part in range(parts):
            offset = round(audio.offset_seconds + part * part_seconds, 3)
            excerpt = replace(audio, offset_seconds=offset, duration_seconds=part_seconds)
            yield replace(utterance, id=f"{utterance.id}@{part}", audio=excerpt, duration_seconds=part_seconds)


def check_without_model(
    utterances: Sequence[Utterance], left_out: Exclusions, allowed_seconds: float, trusted: bool
) -> list[Decoded]:
    """For a language that the base model cannot write, and so can neither check nor cut."""
    kept, seconds = [], 0.0
    for index, one in transcribe_until(check_audio_only, utterances, left_out, allowed_seconds):
        seconds += one.seconds
        if one.seconds > MAX_SECONDS:
            advice = "The model cannot align a language that it does not know. Give it subtitles, or cut it."
            left_out.add(one.utterance, f"longer than {MAX_SECONDS} s, in a new alphabet", advice)
        elif not trusted and (fault := _fault(one)):
            left_out.add(one.utterance, fault, one.utterance.text)
        else:
            kept.append((index, one))
    usable = [one for _, one in sorted(kept)]
    _refuse_mismatch(usable, seconds, math.inf, usable, left_out)
    return usable


def check_and_cut(
    transcriber: Transcriber,
    utterances: Sequence[Utterance],
    left_out: Exclusions,
    allowed_seconds: float,
    trusted: bool = False,
) -> list[Decoded]:
    """`trusted` utterances are only cut."""
    kept: list[tuple[int, Decoded]] = []
    sample: list[Decoded] = []
    seconds, faulty_seconds, sampling = 0.0, 0.0, True
    for count, (index, whole) in enumerate(
        transcribe_until(transcriber, utterances, left_out, allowed_seconds), start=1
    ):
        seconds += whole.seconds
        is_long = whole.seconds > MAX_SECONDS
        for piece, fault in cut(whole) if is_long else [(whole, None if trusted else _fault(whole))]:
            if fault:
                faulty_seconds += piece.seconds
                left_out.add(piece.utterance, fault, f"written: {piece.utterance.text} | decoded: {piece.text}")
            else:
                kept.append((index, piece))
        sample += [whole] * (sampling and not is_long)
        if sampling and seconds > _MIN_CHECKED_SECONDS and (count >= _SAMPLE_FILES or seconds > 3600):
            sampling = False
            _refuse_mismatch([piece for _, piece in kept], seconds, faulty_seconds, sample, left_out)
    pieces = [piece for _, piece in sorted(kept, key=lambda entry: entry[0])]
    _refuse_mismatch(pieces, seconds, faulty_seconds, sample, left_out)
    return pieces


def _fault(short: Decoded) -> str | None:
    if not short.words and np.ptp(activity.band_levels(read(short.utterance.audio)), axis=1).max(initial=0) < 10:
        return "with no speech in the audio"
    return mismatch(short.utterance.text, short.words, short.seconds)


def _refuse_mismatch(
    kept: Sequence[Decoded], seconds: float, faulty_seconds: float, sample: Sequence[Decoded], left_out: Exclusions
) -> None:
    """`kept` is what is left of `seconds`, and `sample` holds whole utterances."""
    if look_shuffled(sample):
        example = sample[0]
        decoded = f"\n  decoded: {example.text[:200]}" if example.text else ""
        raise DataError(
            "The transcripts do not belong to their audio: they fit it no better than they fit other utterances. "
            "Check that the names or rows are paired rightly, and that the text is not a translation.\n"
            f"  {example.utterance.id}\n  written: {example.utterance.text[:200]}{decoded}"
        )
    # Pauses are cut away too, so a low share alone proves nothing.
    if (left := sum(piece.seconds for piece in kept)) < min(seconds / 3, faulty_seconds) or not kept:
        raise DataError(
            f"Only {duration(left)} of {duration(seconds)} can be used, so fix the cause first. {summary(left_out)}"
        )


def stratified_sample(utterances: Iterable[Utterance], count: int | None = None) -> list[tuple[int, Utterance]]:
    """`count` of them with their indices, in an order of which any start is a fair sample that has every label."""
    generator, examples = random.Random(0), Counter[str | None]()

    def rank(entry: tuple[int, Utterance]) -> tuple[bool, float]:
        examples[label := entry[1].label] += 1
        return label is None or examples[label] > MIN_EXAMPLES, generator.random()

    return heapq.nsmallest(count or sys.maxsize, enumerate(utterances), key=rank)


def transcribe_until(
    transcriber: Transcriber, utterances: Sequence[Utterance], left_out: Exclusions, allowed_seconds: float
) -> Iterator[tuple[int, Decoded]]:
    """Each utterance's index and hypothesis, in random order. What is unreadable or not reached in time is left out."""
    order, seconds, deadline = stratified_sample(utterances), 0.0, time.monotonic() + allowed_seconds
    waiting = iter(order)
    with progress.bar("Checking the data", seconds_in(utterances), audio_time=True) as advance:
        for words, (index, utterance) in zip(transcriber([one for _, one in order]), waiting, strict=True):
            advance(seconds_in([utterance]))
            if isinstance(words, AudioError):
                left_out.add(utterance, "unreadable", str(words))
                continue
            yield index, Decoded(utterance, words)
            seconds += seconds_in([utterance])
            if seconds > _MIN_CHECKED_SECONDS and time.monotonic() > deadline:
                break
    for _, utterance in sorted(waiting):
        left_out.add(utterance, "for which --max-minutes leaves no time")


def check_audio_only(utterances: Sequence[Utterance]) -> Hypotheses:
    """Decode each file without transcribing it, to find truncated audio."""
    for utterance in utterances:
        try:
            decoded_seconds(utterance.audio)
            yield ()
        except AudioError as error:
            yield error


def transcribe_cached(
    recognizer: Recognizer, cache: Path, utterances: Sequence[Utterance], language: str | None = None
) -> Hypotheses:
    """Each hypothesis is added to `cache` at once, so that after an interruption only the rest is transcribed."""
    model, excerpts = stamp(recognizer.model.weights), [utterance.audio for utterance in utterances]
    keys = [
        fingerprint(model, language, stamp(a.path), a.offset_seconds, a.duration_seconds, selection(a))
        for a in excerpts
    ]
    known = {}
    for line in cache.read_bytes().splitlines() if cache.is_file() else ():
        with suppress(ValueError):  # A kill or a full disk has cut the line short.
            key, words = json.loads(line)
            known[key] = [Word(*word) for word in words]
    transcripts = recognizer.stream(
        [blocks(audio) for audio, key in zip(excerpts, keys, strict=True) if key not in known],
        recognizer.search(language=language),
    )
    with closing(transcripts):
        for key in keys:
            try:
                words = known[key] if key in known else Transcript.join(next(transcripts)).words
            except AudioError as error:
                yield error
                continue
            if key not in known:
                entry = json.dumps([key, [(word.text, word.start, word.end, word.confidence) for word in words]])
                append_bytes(cache, f"\n{entry}".encode())
            yield words
