"""Runs the tasks of a job, and writes each transcript in each format."""

import errno
import pickle
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import IO, Literal

from speechconf.audio import blocks
from speechconf.errors import AudioError, DataError, WriteError
from speechconf.formats import Format, Source, Style, render
from speechconf.pipeline.jobs.planning import Speakers, Task
from speechconf.pipeline.jobs.provenance import Results
from speechconf.pipeline.recognizer import Recognizer
from speechconf.pipeline.search import Search
from speechconf.pipeline.speakers import dialogues, with_speakers
from speechconf.results import UNKNOWN_LANGUAGE, Transcript
from speechconf.system import progress


@dataclass(frozen=True, slots=True)
class Writer:
    """Writes a task's files in `results`, or without that prints it in `format`."""

    results: Results | None
    format: Format
    style: Style
    labelled: bool

    def write(self, task: Task, parts: Iterable[Transcript]) -> None:
        channel = None if task.channel is None else task.channel + 1
        source = Source(task.name, channel, self.labelled, task.channel_speakers)
        if not self.results:
            return _print(render(self.format, source, parts, self.style))
        for (format, output), copy in zip(task.outputs.items(), _copies(parts, len(task.outputs)), strict=True):
            self.results.write(*output, render(format, source, copy, self.style))


def run(
    recognizer: Recognizer,
    search: Search | None,
    tasks: Sequence[Task],
    writer: Writer,
    track: int | Literal["all"] | None = None,
    speakers: Speakers | None = None,
) -> Iterator[str]:
    """Yields the reason for each task that fails."""
    total = progress.total_seconds(task.duration_seconds for task in tasks)
    names = speakers.names if speakers else ()
    if track == "all" or (speakers and not speakers.diarization):
        paths = [task.path for task in tasks]
        transcripts = dialogues(recognizer, paths, search, names=names, track=track, total_seconds=total)
    else:
        recordings = [blocks(task.path, channel=task.channel, track=track) for task in tasks]
        transcripts = recognizer.stream(recordings, search, total_seconds=total)
    with progress.bar("Transcribing", total, audio_time=True) as advance:
        for task, parts in zip(tasks, transcripts, strict=True):
            attributed = parts if task.turns is None else with_speakers(parts, task.turns, names)
            try:
                writer.write(task, _flagged(task.name, progress.advancing(attributed, advance)))
            except AudioError as error:
                yield task.explain(error)
            except (WriteError, DataError) as error:
                if getattr(error.__cause__, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EROFS):
                    raise  # All the others would fail too.
                yield str(error)


def _copies(parts: Iterable[Transcript], count: int) -> Iterator[Iterable[Transcript]]:
    """The same parts that many times. They wait in a file, so that memory does not grow with a recording."""
    if count == 1:
        yield parts
        return
    with tempfile.SpooledTemporaryFile(1 << 20) as file:
        for part in parts:
            pickle.dump(part, file)
        pickle.dump(None, file)
        yield from (_replayed(file) for _ in range(count))


def _replayed(file: IO[bytes]) -> Iterator[Transcript]:
    file.seek(0)
    while part := pickle.load(file):
        yield part


def _flagged(name: str, parts: Iterable[Transcript]) -> Iterator[Transcript]:
    language = None
    for part in parts:
        language = part.language
        yield part
    if language == UNKNOWN_LANGUAGE:
        progress.note(
            f"warning: the text of {name} is guesswork. It seems to be in a language that the model does not know."
        )


def _print(pieces: Iterable[str]) -> None:
    piece = "\n"
    try:
        for piece in pieces:
            progress.output(piece)
    finally:
        if not piece.endswith("\n"):  # The recording broke off, and the next one needs a line of its own.
            progress.output("\n")
