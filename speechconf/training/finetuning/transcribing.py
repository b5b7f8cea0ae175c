"""Goes through a corpus's audio in the time allowed, and keeps what the base model has heard."""

import hashlib
import heapq
import json
import random
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from speechconf.audio import blocks, decoded_seconds
from speechconf.corpora import Utterance, seconds_in
from speechconf.errors import AudioError
from speechconf.pipeline.recognizer import Recognizer
from speechconf.results import Transcript, Word
from speechconf.system import progress
from speechconf.training.data.exclusions import Exclusions
from speechconf.training.finetuning.agreement import Heard

NOTES = "heard.jsonl"
LEAST_EXAMPLES = 3
# This much is heard, whatever the limit on time.
LEAST_SECONDS = 240

Hearing = Sequence[Word] | AudioError
Ear = Callable[[Sequence[Utterance]], Iterator[Hearing]]


def by_lot(utterances: Iterable[Utterance], count: int | None = None) -> list[tuple[int, Utterance]]:
    """`count` of them with their places, in an order of which any start is a fair sample that has every label."""
    lots, examples = random.Random(0), Counter[str | None]()

    def lot(entry: tuple[int, Utterance]) -> tuple[bool, float]:
        examples[label := entry[1].label] += 1
        return label is None or examples[label] > LEAST_EXAMPLES, lots.random()

    return heapq.nsmallest(count or sys.maxsize, enumerate(utterances), key=lot)


def in_time(
    ear: Ear, utterances: Sequence[Utterance], aside: Exclusions, allowed_seconds: float
) -> Iterator[tuple[int, Heard]]:
    """Each utterance's place and hearing, by lot. What is unreadable, or is not reached in time, is set aside."""
    order, seconds, deadline = by_lot(utterances), 0.0, time.monotonic() + allowed_seconds
    waiting = iter(order)
    with progress.bar("Listening", seconds_in(utterances), audio_time=True) as advance:
        for hearing, (index, utterance) in zip(ear([one for _, one in order]), waiting, strict=True):
            advance(seconds_in([utterance]))
            if isinstance(hearing, AudioError):
                aside.add(utterance, "unreadable", str(hearing))
                continue
            yield index, Heard(utterance, hearing)
            seconds += seconds_in([utterance])
            if seconds > LEAST_SECONDS and time.monotonic() > deadline:
                break
    for _, utterance in sorted(waiting):
        aside.add(utterance, "for which --max-minutes leaves no time")


def deaf(utterances: Sequence[Utterance]) -> Iterator[Hearing]:
    """Hears no words, but finds the sound headers that have half a file behind them."""
    for utterance in utterances:
        try:
            decoded_seconds(utterance.audio)
            yield ()
        except AudioError as error:
            yield error


def noting(recognizer: Recognizer, notes: Path, utterances: Sequence[Utterance]) -> Iterator[Hearing]:
    """Each hearing is added to `notes` at once, so that after an interruption only the rest is listened to."""
    model = _stamp(recognizer.model.weights)
    stamps = (f"{model} {_stamp(u.audio.path)} {u.audio.offset_seconds} {u.audio.duration_seconds}" for u in utterances)
    keys = [hashlib.sha256(stamp.encode()).hexdigest()[:32] for stamp in stamps]
    with notes.open("a+", encoding="ascii", errors="replace") as file:
        file.seek(0)
        known = {}
        for line in file:
            with suppress(ValueError):  # A kill or a full disk has cut the line short.
                key, words = json.loads(line)
                known[key] = [Word(*word) for word in words]
        new = (blocks(utterance.audio) for utterance, key in zip(utterances, keys, strict=True) if key not in known)
        transcripts = recognizer.stream(new)
        for key in keys:
            try:
                words = known[key] if key in known else Transcript.join(next(transcripts)).words
            except AudioError as error:
                yield error
                continue
            if key not in known:
                file.write("\n" + json.dumps([key, [(w.text, w.start, w.end, w.confidence) for w in words]]))
                file.flush()
            yield words


def _stamp(path: Path) -> str:
    status = path.stat()
    return ascii((str(path.absolute()), status.st_size, status.st_mtime_ns))
