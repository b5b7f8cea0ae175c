"""lhotse's cuts: one utterance for each supervision."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any

from speechconf.audio import Excerpt
from speechconf.corpora.layouts.finder import Finder, usual_roots
from speechconf.corpora.problems import Ids, Problems
from speechconf.corpora.readers.record import name_in, seconds_in
from speechconf.corpora.readers.rows import SAMPLE_ROWS, Row
from speechconf.corpora.utterance import Utterance
from speechconf.errors import DataError

_SAVE = "Write the audio to files with lhotse's CutSet.save_audios."
_ROUNDING_SECONDS = 0.001


def is_cut(entry: dict[str, Any]) -> bool:
    return "supervisions" in entry or str(entry.get("type")).endswith("Cut")


def is_half_of_cuts(entry: dict[str, Any]) -> bool:
    """Whether this is from lhotse's list of recordings or its list of supervisions."""
    return "sources" in entry or "recording_id" in entry


def read_cuts(path: Path, cuts: Iterable[Row], problems: Problems) -> Iterator[Utterance]:
    first, names = list(islice(cuts := iter(cuts), SAMPLE_ROWS)), []
    for _, cut in first:
        with suppress(DataError):
            names += [_source(cut)] if isinstance(cut, dict) else []
    finder, ids = Finder(usual_roots(path.parent), names), Ids()
    for number, cut in chain(first, cuts):
        with problems.at(path, number):
            if isinstance(cut, DataError):
                raise cut
            audio = finder.audio(_source(cut))
            if not (supervisions := _objects(cut, "supervisions")):
                raise DataError("the cut has no supervision, and so no transcript. Add one, or remove the cut.")
            utterances = []
            for supervision in supervisions:
                if not isinstance(text := supervision.get("text"), str):
                    raise DataError('a supervision has no "text". Add it, or remove the supervision.')
                excerpt, duration = _excerpt(audio, cut, supervision)
                name = ids.default(name_in(supervision if supervisions[1:] else cut, "id") or audio.stem, number)
                speaker = name_in(supervision, "speaker") or None
                utterances.append(Utterance(name, excerpt, text, speaker, duration_seconds=duration))
            yield from utterances


def _source(cut: dict[str, Any]) -> str:
    """The file that holds the cut's sound as it is."""
    if (kind := cut.get("type", "MonoCut")) not in ("MonoCut", "MultiCut", "Cut"):
        raise DataError(f"a {kind} is not a stretch of one file. {_SAVE}")
    if not isinstance(recording := cut.get("recording"), dict):
        raise DataError('the cut has no "recording", and stored features are not read. Give cuts that have audio.')
    for transform in _objects(recording, "transforms"):
        if transform.get("name") != "Resample":  # All audio is resampled as it is read.
            raise DataError(f"the transform {transform.get('name')} cannot be applied. Give the cuts from before it.")
    channel = cut.get("channel", 0)
    channels = channel if isinstance(channel, list) else [channel]
    source = next((one for one in _objects(recording, "sources") if one.get("channels", [0]) == channels), None)
    if source is None:
        raise DataError(f"the cut takes channel {channel}, and no one file holds just that. {_SAVE}")
    if source.get("type") != "file":
        raise DataError(f"its source is of type {source.get('type')!r}, which is never run or fetched. {_SAVE}")
    return name_in(source, "source")


def _excerpt(path: Path, cut: dict[str, Any], supervision: dict[str, Any]) -> tuple[Excerpt, float]:
    """The audio of a supervision, whose times start at its cut's, and its duration."""
    duration = _seconds(supervision, "duration")
    starts_early = isinstance(start := supervision.get("start"), int | float) and start < 0
    start = 0.0 if starts_early else _seconds(supervision, "start")
    if starts_early or start + duration > _seconds(cut, "duration") + _ROUNDING_SECONDS:
        raise DataError(
            "a supervision reaches outside its cut, which lacks some of its words. "
            "Use lhotse's trim_to_supervisions(keep_overlapping=False)."
        )
    offset = round(_seconds(cut, "start") + start, 7)
    if offset == 0 and abs(duration - _seconds(cut["recording"], "duration")) < _ROUNDING_SECONDS:
        return Excerpt(path), duration
    return Excerpt(path, offset, duration), duration


def _seconds(entry: dict[str, Any], key: str) -> float:
    if (seconds := seconds_in(entry, key)) is None:
        raise DataError(f'a "{key}" is missing. Give it in seconds.')
    return seconds


def _objects(entry: dict[str, Any], key: str) -> list[dict[str, Any]]:
    values = entry.get(key) or []
    if not isinstance(values, list) or not all(isinstance(value, dict) for value in values):
        raise DataError(f'"{key}" is not a list of objects. Write the cuts again with lhotse.')
    return values
