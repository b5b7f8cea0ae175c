"""A sample of the user's audio, cut into the windows that the model will meet, with the base's transcripts."""

import math
import random
import time
from collections.abc import Iterator, Sequence
from itertools import batched
from pathlib import Path

import numpy as np
import soundfile

from speechconf.audio import SAMPLE_RATE, Excerpt, blocks, probe
from speechconf.corpora import Utterance, seconds_in
from speechconf.corpora.writing import manifest_lines
from speechconf.errors import AudioError, DataError
from speechconf.pipeline.recognizer import Recognizer
from speechconf.pipeline.segmenter import Segmenter
from speechconf.system import progress
from speechconf.system.atomic import new_folder
from speechconf.training.data.exclusions import duration

TRAIN, VALID, CHECK = "train.jsonl", "valid.jsonl", "check.jsonl"
_LEAST_SECONDS, _MOST_SECONDS = 120, 3600
# So many files hold the hour that is sampled, and are opened in a second or two.
_MOST_FILES = 5000
# Long recordings are sampled in parts, so that a few of them do not fill the sample.
_PART_SECONDS = 120
_HELD_OUT_SHARE = 0.1
_WINDOWS_AT_ONCE = 32


def shuffled_parts(paths: Sequence[Path]) -> list[Excerpt]:
    """From the headers alone, so that too little audio is refused before a model loads."""
    parts, total_seconds, shuffler = [], 0.0, random.Random(0)
    for path in shuffler.sample(paths, min(len(paths), _MOST_FILES)):
        try:
            seconds = probe(path).duration_seconds
        except AudioError as error:
            progress.note(f"warning: {error}")
            continue
        total_seconds += math.inf if seconds is None else seconds
        # The last part is open-ended, since a header's duration may be an estimate.
        *starts, last = range(0, max(1, round((seconds or 0) / _PART_SECONDS)) * _PART_SECONDS, _PART_SECONDS)
        parts += [*(Excerpt(path, start, _PART_SECONDS) for start in starts), Excerpt(path, last)]
    _require_enough(total_seconds, "readable audio")
    shuffler.shuffle(parts)
    return parts


def write_sample(
    folder: Path, parts: Sequence[Excerpt], base: Recognizer, language: str | None, deadline: float
) -> None:
    """A WAV file for each window, and their manifests. Past the deadline, it takes no more than the least it needs."""
    by_recording: dict[Path, list[Utterance]] = {}
    count, seconds, speech_seconds = 0, 0.0, 0.0
    with new_folder(folder) as draft, progress.bar("Transcribing", None, audio_time=True) as advance:
        for batch in batched(_windows(parts), _WINDOWS_AT_ONCE):
            arrays = [samples for _, samples in batch]
            transcripts = base.transcribe_many(arrays, sample_rate=SAMPLE_RATE, language=language)
            for (recording, samples), transcript in zip(batch, transcripts, strict=True):
                count, length = count + 1, len(samples) / SAMPLE_RATE
                if transcript.text or seconds < 1.2 * speech_seconds:  # Some noise teaches the model to stay silent.
                    with (path := draft / f"{count}.wav").open("wb") as file:
                        soundfile.write(file, samples, SAMPLE_RATE, "FLOAT", format="WAV")
                    utterance = Utterance(str(count), Excerpt(path), transcript.text, duration_seconds=length)
                    by_recording.setdefault(recording, []).append(utterance)
                    seconds, speech_seconds = seconds + length, speech_seconds + length * bool(transcript.text)
                advance(length)
            if seconds >= _MOST_SECONDS or (speech_seconds >= _LEAST_SECONDS and time.monotonic() > deadline):
                break
        _require_enough(speech_seconds, "speech")
        # In order of recordings, so that at most one has windows on both sides.
        windows = [utterance for group in by_recording.values() for utterance in group]
        spoken = np.cumsum([seconds_in([one]) * bool(one.text) for one in windows])
        cut = 1 + int(spoken.searchsorted(_HELD_OUT_SHARE * speech_seconds))
        valid, train = windows[:cut], random.Random(0).sample(windows[cut:], len(windows) - cut)
        # The trainer's own validation decides nothing here, so it gets one window.
        for name, utterances in (TRAIN, train), (VALID, valid), (CHECK, valid[-1:]):
            (draft / name).write_text("".join(manifest_lines(utterances, draft)), encoding="utf-8")


def _windows(parts: Sequence[Excerpt]) -> Iterator[tuple[Path, np.ndarray]]:
    for part in parts:
        segmenter = Segmenter()
        try:
            for block in blocks(part):
                yield from ((part.path, window.samples) for window in segmenter.push(block) if len(window.samples))
        except AudioError as error:
            progress.note(f"warning: {error}")
        yield from ((part.path, window.samples) for window in segmenter.finish() if len(window.samples))


def _require_enough(seconds: float, what: str) -> None:
    if seconds < _LEAST_SECONDS:
        found = f"only {duration(seconds)} of" if seconds else "no"
        raise DataError(
            f"There is {found} {what}. Shrinking needs at least {duration(_LEAST_SECONDS)} of speech, "
            "and half an hour from many speakers is much better."
        )
