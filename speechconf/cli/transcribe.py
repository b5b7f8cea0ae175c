"""`speechconf transcribe`"""

import errno
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from speechconf.cli import decoding, shared
from speechconf.errors import AudioError, DataError, UsageError, WriteError
from speechconf.formats import Format, Source, render
from speechconf.options import DEFAULT_MODEL
from speechconf.search.weights import Weights
from speechconf.system import progress, ranks
from speechconf.system.atomic import new_file

if TYPE_CHECKING:
    from speechconf.pipeline.jobs import Task
    from speechconf.pipeline.recognizer import Recognizer
    from speechconf.pipeline.search import Search


def transcribe(
    audio: shared.AudioArgument,
    model: shared.ModelOption = DEFAULT_MODEL,
    format: shared.FormatOption = "txt",
    output_dir: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", file_okay=False, writable=True, help="A file for each recording. Skips those done."
        ),
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Redo the results that are in DIR.")] = False,
    channels: Annotated[
        Literal["mix", "separate"],
        typer.Option(help="separate transcribes each channel on its own, as for calls."),
    ] = "mix",
    hotwords: decoding.HotwordsOption = None,
    beam: decoding.BeamOption = None,
    lm: decoding.LmOption = None,
    nbest: decoding.NbestOption = None,
    hotword_weight: decoding.HotwordWeightOption = None,
    lm_weight: decoding.LmWeightOption = None,
    word_bonus: decoding.WordBonusOption = None,
    unknown_penalty: decoding.UnknownPenaltyOption = None,
    device: shared.DeviceOption = "auto",
    precision: shared.PrecisionOption = "auto",
    threads: shared.ThreadsOption = None,
) -> None:
    """Transcribe audio or video of any length."""
    from speechconf.pipeline import jobs
    from speechconf.pipeline.loading import load

    if nbest and format != "json":
        raise UsageError(f"{format} has no place for an n-best list. Add --format json.")
    problems = shared.ProblemTally()
    weights = Weights(hotword_weight, lm_weight, word_bonus, unknown_penalty)
    options = decoding.Decoding(hotwords, beam, lm, nbest, weights)
    with ExitStack() as stack:
        outputs = jobs.Outputs(output_dir, format, overwrite) if output_dir else None
        plan = jobs.plan(audio, channels == "separate", outputs, stack, problems.report)
        if output_dir:
            output_dir.mkdir(parents=True, exist_ok=True)
        else:
            _check_one_stream(plan.tasks, format)
        if ranks.world_size() > 1:
            progress.note(f"Rank {ranks.rank()} of {ranks.world_size()}: {len(plan.tasks)} to transcribe")
        if plan.finished:
            progress.note(f"Skipping {plan.finished} with a result in {output_dir}. --overwrite redoes them.")
        if plan.tasks:
            recognizer = load(model, device=device, precision=precision, threads=threads)
            labelled = not output_dir and (plan.several or channels == "separate")
            for message in _run(recognizer, options.search(recognizer), plan.tasks, format, labelled, overwrite):
                problems.report(message)
    ranks.wait_for_all()
    if problems.count:
        raise typer.Exit(1)


def _check_one_stream(tasks: "list[Task]", format: Format) -> None:
    if format in ("srt", "vtt") and len(tasks) > 1:
        raise UsageError(f"One {format} file holds one transcript, and there are {len(tasks)}. Add --output-dir.")
    if format == "ctm" and tasks:
        ((stem, _), count), *_ = Counter((Path(task.name).stem, task.channel) for task in tasks).most_common(1)
        if count > 1:
            raise UsageError(f"CTM names a recording by its stem, and {count} are called {stem}. Add --output-dir.")


def _run(
    recognizer: "Recognizer", search: "Search | None", tasks: "list[Task]", format: Format, labelled: bool, redo: bool
) -> Iterator[str]:
    """Write each task's result, and yield the reason for each that fails."""
    from speechconf.audio import blocks
    from speechconf.pipeline import origin

    total = progress.total_seconds(task.duration_seconds for task in tasks)
    recordings = [blocks(task.path, channel=task.channel) for task in tasks]
    results = recognizer.stream(recordings, search, total_seconds=total)
    with progress.bar("Transcribing", total, audio_time=True) as advance:
        for task, parts in zip(tasks, results, strict=True):
            source = Source(task.name, None if task.channel is None else task.channel + 1, labelled)
            pieces = render(format, source, progress.advancing(parts, advance))
            try:
                if task.output:
                    with new_file(task.output) as file:
                        file.writelines(pieces)
                        origin.record(file.fileno(), task.path)
                        if not redo:  # Another job may have taken the name meanwhile.
                            origin.check(task.output, task.path, task.name)
                else:
                    _print(pieces)
            except AudioError as error:
                yield task.explain(error)
            except (WriteError, DataError) as error:
                if getattr(error.__cause__, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EROFS):
                    raise  # All the others would fail too.
                yield str(error)


def _print(pieces: Iterable[str]) -> None:
    piece = "\n"
    try:
        for piece in pieces:
            progress.output(piece)
    finally:
        if not piece.endswith("\n"):  # The recording broke off, and the next one needs a line of its own.
            progress.output("\n")
