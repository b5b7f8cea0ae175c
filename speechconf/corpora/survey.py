"""Check a corpus against its audio, and describe it."""

import hashlib
import itertools
import math
import unicodedata
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from io import BufferedReader
from pathlib import Path
from typing import cast

import numpy as np

from speechconf.audio import SAMPLE_RATE, Excerpt, decoded_seconds
from speechconf.audio.sndfile import SndfileDecoder
from speechconf.audio.sources import opened
from speechconf.corpora import read_corpus
from speechconf.corpora.utterance import Utterance, seconds_in
from speechconf.errors import AudioError, DataError
from speechconf.system import progress, ranks
from speechconf.system.prefetch import prefetch

Report = Callable[[str], None]

# Corpora round their times, often to a tenth of a second.
_ROUNDING_SECONDS = 0.1
# An excerpt that overshoots its recording by more than this probably has words that the audio lacks.
_MAX_OVERSHOOT_SECONDS = 0.5
# Speech has about 15 characters a second, and Chinese about 4. The slack allows for very short clips.
_MAX_CHARACTERS_PER_SECOND, _SLACK_CHARACTERS = 35, 10
_MAX_SECONDS_PER_CHARACTER, _SLACK_SECONDS = 1.0, 5.0


def survey(
    corpora: Sequence[Path],
    on_problem: Report,
    on_warning: Report,
    *,
    decode: bool = False,
    text_column: str | None = None,
) -> list[Utterance]:
    """The usable utterances of `corpora`, with true durations and unique ids.

    `on_problem` is told of each entry that is left out, and `on_warning` of what is odd about those that are kept.
    `decode` reads every sample, even of files whose header gives the exact length.
    """
    listed = [
        (corpus, utterance)
        for corpus in corpora
        for utterance in read_corpus(corpus, on_problem, text_column=text_column)
    ]
    lengths = _measure(list(dict.fromkeys(_whole(utterance.audio) for _, utterance in listed)), decode)
    originals = _originals({path: length for path, length in lengths.items() if isinstance(length, float)})
    taken = {utterance.id for _, utterance in listed}
    kept: dict[str, Utterance] = {}
    first_with_audio: dict[tuple[object, ...], Utterance] = {}
    for corpus, stated in listed:
        place = f"{corpus}, utterance {stated.id}"
        try:
            utterance = _fitted(stated, lengths[_whole(stated.audio)])
        except DataError as error:
            on_problem(f"{place}: {error}")
            continue
        warnings = list(_warnings(stated, utterance.duration_seconds or 0))
        if utterance.audio.duration_seconds and not stated.audio.duration_seconds:
            warnings.append(
                f"only the first {stated.duration_seconds:g} s of {stated.audio.path} are taken, as stated."
            )
        audio = utterance.audio
        sound = originals[_whole(audio)], audio.channel, audio.offset_seconds, utterance.duration_seconds
        if duplicate := first_with_audio.get(sound):
            if (duplicate.id, duplicate.text) == (utterance.id, utterance.text):
                on_problem(f"{place}: an earlier corpus has the same id, audio and text. Name each corpus once.")
                continue
            text = "the same" if duplicate.text == utterance.text else "another"
            warnings.append(
                f"its audio is also that of {duplicate.id}, with {text} text. Remove one unless this is meant."
            )
        if utterance.id in kept:
            number = next(number for number in itertools.count(2) if f"{stated.id}:{number}" not in taken)
            utterance = replace(utterance, id=f"{stated.id}:{number}")
            taken.add(utterance.id)
            warnings.append(f"an earlier corpus has this id too, so it becomes {utterance.id}.")
        for warning in warnings:
            on_warning(f"{place}: {warning}")
        first_with_audio.setdefault(sound, utterance)
        kept[utterance.id] = utterance
    if not kept:
        raise DataError(f"No utterance of {', '.join(map(str, corpora))} can be used.")
    return list(kept.values())


def _whole(audio: Excerpt) -> Excerpt:
    return Excerpt(audio.path, member=audio.member)


def _measure(files: list[Excerpt], decode: bool) -> dict[Excerpt, float | str]:
    """Each file's seconds, or why it cannot be read."""
    lengths: dict[Excerpt, float | str] = {}

    def record(audio: Excerpt, measure: Callable[[], float | None]) -> None:
        try:
            if (seconds := measure()) is None:
                return
            lengths[audio] = seconds
        except AudioError as error:
            lengths[audio] = str(error)
        advance(1)

    with progress.bar("Checking audio", len(files)) as advance:
        # Reading a header is mostly Python, which threads only slow down. Decoding runs outside the GIL.
        for audio in () if decode else files:
            record(audio, partial(_header_seconds, audio))
        rest = [audio for audio in files if audio not in lengths]
        for audio, future in zip(rest, prefetch(decoded_seconds, rest, ranks.usable_cores()), strict=True):
            record(audio, future.result)
    return lengths


def _header_seconds(audio: Excerpt) -> float | None:
    """None for formats such as MP3, whose header only estimates the length."""
    with opened(audio, None, allow_pipe=False) as decoder:
        if not isinstance(decoder, SndfileDecoder):
            return None
        # Only its last samples tell whether a FLAC file is whole.
        deque(decoder.chunks(decoder.duration_seconds or 0, math.inf), maxlen=0)
        return decoder.duration_seconds


def _originals(lengths: dict[Excerpt, float]) -> dict[Excerpt, Excerpt]:
    """For each file the first with the same content. Only files of equal size and length are read."""
    shapes = {audio: (audio.path.stat().st_size * (not audio.member), seconds) for audio, seconds in lengths.items()}
    counts = Counter(shapes.values())
    by_digest: dict[bytes, Excerpt] = {}

    def original(audio: Excerpt) -> Excerpt:
        with audio.member.open() if audio.member else audio.path.open("rb") as file:
            return by_digest.setdefault(hashlib.file_digest(cast(BufferedReader, file), "sha256").digest(), audio)

    return {audio: original(audio) if counts[shape] > 1 else audio for audio, shape in shapes.items()}


def _fitted(utterance: Utterance, file_seconds: float | str) -> Utterance:
    """The utterance with its true duration, and with an excerpt that ends within the file."""
    audio = utterance.audio
    if isinstance(file_seconds, str):
        raise DataError(file_seconds)
    if not file_seconds:
        raise DataError(f"{audio.path} has no samples. Export it again, or remove the entry.")
    audio = utterance.within(file_seconds).audio
    seconds = file_seconds - audio.offset_seconds
    if seconds <= 0 or (audio.duration_seconds or 0) > seconds + _MAX_OVERSHOOT_SECONDS:
        end = f" to {audio.offset_seconds + audio.duration_seconds:g}" if audio.duration_seconds else ""
        raise DataError(
            f"the excerpt from {audio.offset_seconds:g}{end} s goes past the end of {audio.path}, "
            f"which lasts {file_seconds:g} s. Check the file, and that times are in seconds."
        )
    if audio.duration_seconds is not None:
        seconds = min(seconds, audio.duration_seconds)
    if not (seconds := round(seconds * SAMPLE_RATE) / SAMPLE_RATE):
        raise DataError(f"its stretch of {audio.path} has no samples. Correct its times, or remove the entry.")
    if audio.duration_seconds not in (None, seconds):
        audio = replace(audio, duration_seconds=seconds)
    return replace(utterance, audio=audio, duration_seconds=seconds)


def _warnings(stated: Utterance, seconds: float) -> Iterator[str]:
    claimed = stated.audio.duration_seconds or stated.duration_seconds
    if claimed and abs(claimed - seconds) > _ROUNDING_SECONDS:
        yield f"its duration is given as {claimed:g} s, but {stated.audio.path} holds {seconds:g} s of it."
    if stated.text == stated.label:
        return
    if not (count := len(stated.text)):
        yield "its text is empty, which is right only if nothing is said."
    elif (
        count > _MAX_CHARACTERS_PER_SECOND * seconds + _SLACK_CHARACTERS
        or seconds > _MAX_SECONDS_PER_CHARACTER * count + _SLACK_SECONDS
    ):
        yield f"its text has {count:,} characters for {seconds:.1f} s. Check that it belongs to {stated.audio.path}."


def headline(utterances: Sequence[Utterance]) -> str:
    """The size, in one line."""
    seconds = seconds_in(utterances)
    counts = {
        "utterance": len(utterances),
        "speaker": len({utterance.speaker for utterance in utterances} - {None}),
        "label": len({utterance.label for utterance in utterances} - {None}),
    }
    parts = [f"{count:,} {name}{'s' * (count != 1)}" for name, count in counts.items() if count]
    return ", ".join([*parts, f"{seconds / 3600:,.2f} hours" + f" ({seconds:,.1f} s)" * (seconds < 3600)])


def describe(utterances: Sequence[Utterance]) -> str:
    """The size, the spread of lengths, and the labels and characters with their counts."""
    points = {"min": 0, "5%": 5, "25%": 25, "median": 50, "75%": 75, "95%": 95, "max": 100}
    spread = np.percentile([utterance.duration_seconds or 0 for utterance in utterances], list(points.values()))
    lines = [headline(utterances)]
    lines.append("Seconds: " + ", ".join(f"{name} {value:.2f}" for name, value in zip(points, spread, strict=True)))
    labels = Counter(utterance.label for utterance in utterances if utterance.label is not None)
    characters = Counter("".join(utterance.text for utterance in utterances if utterance.text != utterance.label))
    for title, counts in ("Labels", labels), ("Characters", characters):
        if counts:
            cells = [f"{_visible(name)} {count:,}" for name, count in counts.most_common()]
            lines.append(f"{title} ({len(counts):,}):")
            lines += ["  " + "   ".join(cells[start : start + 8]) for start in range(0, len(cells), 8)]
    return "\n".join(lines)


def _visible(name: str) -> str:
    if name == " ":
        return "space"
    return f"U+{ord(name):04X}" if len(name) == 1 and unicodedata.category(name)[0] in "CMZ" else name
