"""Plans a job over many recordings: where each result goes, which are done, and whose turn they are."""

import os
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from speechconf import ranks
from speechconf.audio import Recording, find_recordings, probe, spooled
from speechconf.errors import AudioError, UsageError
from speechconf.inference import origin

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
    output: Path | None

    def explain(self, error: AudioError) -> str:
        return str(error).replace(str(self.path), self.name)


@dataclass(frozen=True, slots=True)
class Outputs:
    folder: Path
    extension: str
    overwrite: bool = False


@dataclass(slots=True)
class Plan:
    recordings: int
    tasks: list[Task]
    finished: int
    errors: list[str]


def plan(arguments: Sequence[Path], separate_channels: bool, outputs: Outputs | None, stack: ExitStack) -> Plan:
    """This rank's tasks, in input order. `stack` keeps the copies of pipes."""
    if arguments.count(STDIN) > 1:
        raise UsageError("Standard input (-) can be read only once.")
    recordings = find_recordings(arguments)
    if outputs:
        recordings = list({recording.relative: recording for recording in recordings}.values())
    elif ranks.world_size() > 1:
        raise UsageError("Several ranks cannot share standard output. Add --output-dir.")
    result = Plan(len(recordings), [], 0, [])
    stems = _result_stems(recordings)
    for index in _my_share(recordings):
        try:
            for task in _tasks(recordings[index].path, stems[index], separate_channels, outputs, stack):
                if task is None:
                    result.finished += 1
                else:
                    result.tasks.append(task)
        except (AudioError, UsageError) as error:
            result.errors.append(str(error))
    return result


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


def _tasks(path: Path, stem: Path, separate: bool, outputs: Outputs | None, stack: ExitStack) -> Iterator[Task | None]:
    """The recording's tasks, with None for each one whose result is there."""
    name, readable = str(path), path
    if path == STDIN:
        if sys.stdin is None:
            raise AudioError("Cannot read -: standard input is closed")
        readable = stack.enter_context(spooled(sys.stdin.buffer))
    elif os.path.exists(path) and path.is_fifo():  # noqa: PTH110 - Path.exists raises where access is denied.
        with path.open("rb") as pipe:
            readable = stack.enter_context(spooled(pipe))
    try:
        info = probe(readable)
    except AudioError as error:
        raise AudioError(str(error).replace(str(readable), name)) from error
    for channel in range(info.channels) if separate else [None]:
        label = "" if channel is None else f".channel{channel + 1}"
        output = outputs.folder / f"{stem}{label}.{outputs.extension}" if outputs else None
        if not (outputs and output) or outputs.overwrite or not output.is_file():
            yield Task(name, readable, channel, info.duration_seconds, output)
        elif origin.is_from_another(output, readable):
            raise UsageError(
                f"{output} is the result of another recording than {name}. Name another --output-dir, "
                "transcribe a folder that holds both, or add --overwrite to replace it."
            )
        else:
            yield None


def single_task(path: Path, stack: ExitStack) -> Task:
    (task,) = filter(None, _tasks(path, path, False, None, stack))
    return task
