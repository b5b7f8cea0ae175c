"""`speechconf transcribe`"""

import errno
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from speechconf.cli import decoding, shared
from speechconf.errors import AudioError, DataError, UsageError, WriteError
from speechconf.formats import Format, Source, render
from speechconf.options import DEFAULT_MODEL
from speechconf.results import UNKNOWN_LANGUAGE, Transcript
from speechconf.search.weights import Weights
from speechconf.system import progress, ranks

if TYPE_CHECKING:
    from speechconf.pipeline.jobs import Task
    from speechconf.pipeline.provenance import Results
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
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Redo our results in DIR. Other files stay.")] = False,
    channels: Annotated[
        Literal["mix", "separate"],
        typer.Option(help="separate transcribes each channel on its own, as for calls."),
    ] = "mix",
    track: shared.TrackOption = None,
    language: shared.LanguageOption = None,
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
    from speechconf.pipeline import jobs, provenance
    from speechconf.pipeline.loading import load

    if nbest and format != "json":
        raise UsageError(f"{format} has no place for an n-best list. Add --format json.")
    problems = shared.ProblemTally()
    weights = Weights(hotword_weight, lm_weight, word_bonus, unknown_penalty)
    options = decoding.Decoding(hotwords, beam, lm, nbest, weights, language)
    with ExitStack() as stack:
        results = provenance.Results(output_dir, overwrite) if output_dir else None
        settings = cache(lambda: f"{provenance.model_fingerprint(model)} {precision} {options.fingerprint()}")
        outputs = jobs.Outputs(results, format, settings) if results else None
        plan = jobs.plan(audio, channels == "separate", outputs, stack, problems.report, track)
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
            for message in _run(recognizer, options.search(recognizer), plan.tasks, format, labelled, results, track):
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
    recognizer: "Recognizer",
    search: "Search | None",
    tasks: "list[Task]",
    format: Format,
    labelled: bool,
    results: "Results | None",
    track: int | None,
) -> Iterator[str]:
    """Write each task's result, and yield the reason for each that fails."""
    from speechconf.audio import blocks

    total = progress.total_seconds(task.duration_seconds for task in tasks)
    recordings = [blocks(task.path, channel=task.channel, track=track) for task in tasks]
    transcripts = recognizer.stream(recordings, search, total_seconds=total)
    with progress.bar("Transcribing", total, audio_time=True) as advance:
        for task, parts in zip(tasks, transcripts, strict=True):
            source = Source(task.name, None if task.channel is None else task.channel + 1, labelled)
            pieces = render(format, source, _flagged(task.name, progress.advancing(parts, advance)))
            try:
                if results and task.output:
                    results.write(*task.output, pieces)
                else:
                    _print(pieces)
            except AudioError as error:
                yield task.explain(error)
            except (WriteError, DataError) as error:
                if getattr(error.__cause__, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EROFS):
                    raise  # All the others would fail too.
                yield str(error)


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
