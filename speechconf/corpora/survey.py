"""Check a corpus against its audio."""

import hashlib
import itertools
import math
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from speechconf.audio import SAMPLE_RATE, decoded_seconds
from speechconf.audio.sndfile import SndfileDecoder
from speechconf.audio.sources import opened
from speechconf.corpora import read_corpus
from speechconf.corpora.utterance import Utterance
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


def survey(corpora: Sequence[Path], on_problem: Report, on_doubt: Report, *, decode: bool = False) -> list[Utterance]:
    """The usable utterances of `corpora`, with true durations and unique ids.

    `on_problem` hears of each entry that is left out, and `on_doubt` of what is odd about those that are kept.
    `decode` reads every sample, even of files whose header gives the exact length.
    """
    listed = [(corpus, utterance) for corpus in corpora for utterance in read_corpus(corpus, on_problem=on_problem)]
    lengths = _measure(list(dict.fromkeys(utterance.audio.path for _, utterance in listed)), decode)
    originals = _originals({path: length for path, length in lengths.items() if isinstance(length, float)})
    taken = {utterance.id for _, utterance in listed}
    kept: dict[str, Utterance] = {}
    first_heard: dict[tuple[Path, float, float | None], Utterance] = {}
    for corpus, stated in listed:
        place = f"{corpus}, utterance {stated.id}"
        try:
            utterance = _fitted(stated, lengths[stated.audio.path])
        except DataError as error:
            on_problem(f"{place}: {error}")
            continue
        doubts = list(_doubts(stated, utterance.duration_seconds or 0))
        sound = originals[utterance.audio.path], utterance.audio.offset_seconds, utterance.duration_seconds
        if twin := first_heard.get(sound):
            if (twin.id, twin.text) == (utterance.id, utterance.text):
                on_problem(f"{place}: an earlier corpus has the same id, audio and text. Name each corpus once.")
                continue
            text = "the same" if twin.text == utterance.text else "another"
            doubts.append(f"its audio is also that of {twin.id}, with {text} text. Remove one unless this is meant.")
        if utterance.id in kept:
            number = next(number for number in itertools.count(2) if f"{stated.id}:{number}" not in taken)
            utterance = replace(utterance, id=f"{stated.id}:{number}")
            taken.add(utterance.id)
            doubts.append(f"an earlier corpus has this id too, so it becomes {utterance.id}.")
        for doubt in doubts:
            on_doubt(f"{place}: {doubt}")
        first_heard.setdefault(sound, utterance)
        kept[utterance.id] = utterance
    if not kept:
        raise DataError(f"No utterance of {', '.join(map(str, corpora))} can be used.")
    return list(kept.values())


def _measure(paths: list[Path], decode: bool) -> dict[Path, float | str]:
    """Each file's seconds, or why it cannot be read."""
    lengths: dict[Path, float | str] = {}

    def record(path: Path, measure: Callable[[], float | None]) -> None:
        try:
            if (seconds := measure()) is None:
                return
            lengths[path] = seconds
        except AudioError as error:
            lengths[path] = str(error)
        advance(1)

    with progress.bar("Checking audio", len(paths)) as advance:
        # Reading a header is mostly Python, which threads only slow down. Decoding runs outside the GIL.
        for path in () if decode else paths:
            record(path, partial(_header_seconds, path))
        rest = [path for path in paths if path not in lengths]
        for path, future in zip(rest, prefetch(decoded_seconds, rest, ranks.usable_cores()), strict=True):
            record(path, future.result)
    return lengths


def _header_seconds(path: Path) -> float | None:
    """None for formats such as MP3, whose header only estimates the length."""
    with opened(path, None, allow_pipe=False) as decoder:
        if not isinstance(decoder, SndfileDecoder):
            return None
        # Only its last samples tell whether a FLAC file is whole.
        deque(decoder.chunks(decoder.duration_seconds or 0, math.inf), maxlen=0)
        return decoder.duration_seconds


def _originals(lengths: dict[Path, float]) -> dict[Path, Path]:
    """For each file the first with the same content. Only files of equal size and length are read."""
    shapes = {path: (path.stat().st_size, seconds) for path, seconds in lengths.items()}
    counts = Counter(shapes.values())
    by_digest: dict[bytes, Path] = {}

    def original(path: Path) -> Path:
        with path.open("rb") as file:
            return by_digest.setdefault(hashlib.file_digest(file, "sha256").digest(), path)

    return {path: original(path) if counts[shape] > 1 else path for path, shape in shapes.items()}


def _fitted(utterance: Utterance, file_seconds: float | str) -> Utterance:
    """The utterance with its true duration, and with an excerpt that ends within the file."""
    audio = utterance.audio
    if isinstance(file_seconds, str):
        raise DataError(file_seconds)
    if not file_seconds:
        raise DataError(f"{audio.path} has no samples. Export it again, or remove the entry.")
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


def _doubts(stated: Utterance, seconds: float) -> Iterator[str]:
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
