"""Plans a job over many recordings: where each result goes, which are done, and whose turn they are."""

import os
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Literal

from speechconf.audio import AudioInfo, Recording, find_recordings, probe, spooled
from speechconf.corpora.readers.rttm import Turn
from speechconf.errors import AudioError, DataError, UsageError
from speechconf.formats import EXTENSIONS, Format
from speechconf.pipeline.jobs.provenance import Origin, Results, fingerprint, stamp
from speechconf.pipeline.speakers import Diarization, channel_names
from speechconf.system import progress, ranks

STDIN = Path("-")


@dataclass(frozen=True, slots=True)
class Speakers:
    """Where a job's speakers come from: a diariser's turns, or else each recording's channels or tracks."""

    diarization: Diarization | None
    names: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Task:
    """One transcript to make."""

    name: str
    """The recording as the user named it."""
    path: Path
    """Where to read it, which for a pipe is a copy."""
    channel: int | None
    duration_seconds: float | None
    outputs: dict[Format, tuple[Path, Origin]]
    """The files that are still to be written."""
    turns: Sequence[Turn] | None = None
    channel_speakers: tuple[str, ...] = ()

    def explain(self, error: AudioError) -> str:
        return str(error).replace(str(self.path), self.name)


@dataclass(frozen=True, slots=True)
class Outputs:
    results: Results
    formats: Sequence[Format]
    settings: Callable[[Format], str]
    """The fingerprint of the model and the options, which is asked for only once a recording is found."""


@dataclass(slots=True)
class Plan:
    tasks: list[Task]
    finished: int
    several: bool
    """Whether the user has named a folder or more than one file, so that a printed result needs its name."""


def plan(
    names: Sequence[str],
    separate: bool,
    outputs: Outputs | None,
    stack: ExitStack,
    on_problem: Callable[[str], None],
    track: int | Literal["all"] | None = None,
    speakers: Speakers | None = None,
) -> Plan:
    """This rank's tasks, in input order, with `separate` one a channel. `stack` keeps the copies of pipes."""
    if "" in names:  # As a path it would be the current folder, with all that is in it.
        raise UsageError("One of the AUDIO arguments is empty.")
    arguments = list(map(Path, names))
    if arguments.count(STDIN) > 1:
        raise UsageError("Standard input (-) can be read only once.")
    recordings = find_recordings(arguments)
    if outputs:
        recordings = list({recording.relative: recording for recording in recordings}.values())
    elif ranks.world_size() > 1:
        raise UsageError("Several ranks cannot share standard output. Add --output-dir.")
    stems, share = _result_stems(recordings), _my_share(recordings)
    several = len(recordings) > 1 or recordings[0].path != arguments[0]
    diarization = speakers and speakers.diarization
    found: list[Task | None] = []
    with progress.bar("Looking at the files", len(share)) as advance:
        for index in share:
            try:
                path = recordings[index].path
                turns = diarization.turns(path, is_alone=len(recordings) == 1) if diarization else None
                found.extend(_tasks(path, stems[index], separate, outputs, stack, track, speakers, turns))
            except (AudioError, DataError) as error:
                on_problem(str(error))
            advance(1)
    tasks = list(filter(None, found))
    return Plan(tasks, len(found) - len(tasks), several)


def _result_stems(recordings: Sequence[Recording]) -> list[Path]:
    """Each path without its extension, unless that is all that tells two apart, on any file system."""
    stems = [Path("stdin") if r.path == STDIN else r.relative.with_suffix("") for r in recordings]
    wholes = [str(recording.relative).casefold() for recording in recordings]
    uses = Counter(str(stem).casefold() for stem in stems)
    uses.update(whole for whole, stem in zip(wholes, stems, strict=True) if whole != str(stem).casefold())
    return [
        stem if uses[str(stem).casefold()] == 1 else recording.relative
        for stem, recording in zip(stems, recordings, strict=True)
    ]


def _my_share(recordings: Sequence[Recording]) -> Sequence[int]:
    """Dealt out by size, before anything is skipped, so that all ranks agree whenever each of them looks."""
    if ranks.world_size() == 1:
        return range(len(recordings))
    sizes = [r.path.stat().st_size if os.path.isfile(r.path) else 0 for r in recordings]  # noqa: PTH113
    by_size = sorted(range(len(recordings)), key=sizes.__getitem__, reverse=True)
    return sorted(by_size[ranks.rank() :: ranks.world_size()])


def _tasks(
    path: Path,
    stem: Path,
    separate: bool,
    outputs: Outputs | None,
    stack: ExitStack,
    track: int | Literal["all"] | None,
    speakers: Speakers | None = None,
    turns: Sequence[Turn] | None = None,
) -> Iterator[Task | None]:
    """The recording's tasks, with None for each one whose result is there."""
    name, readable = str(path), path
    if path == STDIN:
        if sys.stdin is None:
            raise AudioError("Cannot read -: standard input is closed")
        readable = stack.enter_context(spooled(sys.stdin.buffer))
    elif os.path.exists(path) and path.is_fifo():  # noqa: PTH110 - Path.exists raises where access is denied.
        with path.open("rb") as pipe:
            readable = stack.enter_context(spooled(pipe))
    info = cache(partial(_probe, readable, name, track))  # A recording that is done need not be opened.
    for channel in range(info().channels) if separate else [None]:
        due: dict[Format, tuple[Path, Origin]] = {}
        if outputs and (os.path.isfile(readable) or info()):  # noqa: PTH113
            label = "" if channel is None else f".channel{channel + 1}"
            for format in outputs.formats:
                options: list[object] = [channel, track, *([speakers.names, turns] if speakers else [])]
                options += [str(path.absolute())] * (format == "manifest")
                origin = Origin(name, readable, stamp(readable), fingerprint(outputs.settings(format), *options))
                result = outputs.results.folder / f"{stem}{label}.{EXTENSIONS[format]}"
                if not outputs.results.is_finished(result, origin):
                    due[format] = result, origin
            if not due:
                yield None
                continue
        sides: tuple[str, ...] = ()
        if turns == []:
            progress.note(f"warning: the RTTM file of {name} is empty, so its speakers are unknown.")
        if speakers and turns is None:
            sides = channel_names(info().tracks if track == "all" else info().channels, speakers.names)
            if len(sides) == 1:
                progress.note(f"warning: {name} has one {'track' if track == 'all' else 'channel'}, so one speaker.")
        yield Task(name, readable, channel, info().duration_seconds, due, turns, sides)


def _probe(path: Path, name: str, track: int | Literal["all"] | None) -> AudioInfo:
    try:
        info = probe(path, track=None if track == "all" else track)
    except AudioError as error:
        raise AudioError(str(error).replace(str(path), name)) from error
    if info.tracks > 1 and track is None:
        progress.note(f"{name} has {info.tracks} audio tracks, and track {info.track} is read. --track picks another.")
    return info


def single_task(path: Path, stack: ExitStack, track: int | None = None) -> Task:
    (task,) = filter(None, _tasks(path, path, False, None, stack, track))
    return task
