"""Plans a job over many recordings: where each result goes, which are done, and whose turn they are."""

import os
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from speechconf.audio import AudioInfo, Recording, find_recordings, probe, spooled
from speechconf.errors import AudioError, DataError, UsageError
from speechconf.pipeline.provenance import Origin, Results, fingerprint, stamp
from speechconf.system import progress, ranks

STDIN = Path("-")


@dataclass(frozen=True, slots=True)
class Task:
    """One transcript to make."""

    name: str
    """The recording as the user named it."""
    path: Path
    """Where to read it, which for a pipe is a copy."""
    channel: int | None
    duration_seconds: float | None
    output: tuple[Path, Origin] | None

    def explain(self, error: AudioError) -> str:
        return str(error).replace(str(self.path), self.name)


@dataclass(frozen=True, slots=True)
class Outputs:
    results: Results
    extension: str
    settings: Callable[[], str]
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
    track: int | None = None,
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
    found: list[Task | None] = []
    with progress.bar("Looking at the files", len(share)) as advance:
        for index in share:
            try:
                found.extend(_tasks(recordings[index].path, stems[index], separate, outputs, stack, track))
            except (AudioError, DataError) as error:
                on_problem(str(error))
            advance(1)
    tasks = list(filter(None, found))
    return Plan(tasks, len(found) - len(tasks), len(recordings) > 1 or recordings[0].path != arguments[0])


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
    path: Path, stem: Path, separate: bool, outputs: Outputs | None, stack: ExitStack, track: int | None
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
        output = None
        if outputs and (os.path.isfile(readable) or info()):  # noqa: PTH113
            label = "" if channel is None else f".channel{channel + 1}"
            origin = Origin(name, readable, stamp(readable), fingerprint(outputs.settings(), channel, track))
            output = outputs.results.folder / f"{stem}{label}.{outputs.extension}", origin
            if outputs.results.is_finished(*output):
                yield None
                continue
        yield Task(name, readable, channel, info().duration_seconds, output)


def _probe(path: Path, name: str, track: int | None) -> AudioInfo:
    try:
        info = probe(path, track=track)
    except AudioError as error:
        raise AudioError(str(error).replace(str(path), name)) from error
    if info.tracks > 1 and track is None:
        progress.note(f"{name} has {info.tracks} audio tracks, and track {info.track} is read. --track picks another.")
    return info


def single_task(path: Path, stack: ExitStack, track: int | None = None) -> Task:
    (task,) = filter(None, _tasks(path, path, False, None, stack, track))
    return task
