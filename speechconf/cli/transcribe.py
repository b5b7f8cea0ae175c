"""`speechconf transcribe`"""

from collections import Counter
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, cast

import typer

from speechconf.cli import decoding, shared
from speechconf.errors import UsageError
from speechconf.formats import EXTENSIONS, Format, Source, Style, render
from speechconf.options import DEFAULT_MODEL
from speechconf.search.weights import Weights
from speechconf.system import progress, ranks

if TYPE_CHECKING:
    from speechconf.pipeline.jobs.planning import Speakers, Task


def transcribe(
    context: typer.Context,
    audio: Annotated[
        list[str] | None,
        typer.Argument(metavar="AUDIO", help="Files, folders to search, or - for standard input."),
    ] = None,
    model: shared.ModelOption = DEFAULT_MODEL,
    format: Annotated[str, typer.Option(metavar="NAME,...", help=f"What to write: {', '.join(EXTENSIONS)}.")] = "txt",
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
    track: Annotated[
        str | None, typer.Option(metavar="N|all", help="Which audio track to read, from 1. all makes each a speaker.")
    ] = None,
    speakers: shared.SpeakersOption = None,
    speaker_names: Annotated[
        str | None, typer.Option(metavar="NAME,...", help="In the order of the channels, or of the first turns.")
    ] = None,
    no_fillers: Annotated[bool, typer.Option("--no-fillers", help='Drop "uh" and "um".')] = False,
    max_line_chars: Annotated[int, typer.Option(metavar="N", min=10, max=200, help="In a subtitle's line.")] = 42,
    max_lines: Annotated[int, typer.Option(metavar="N", min=1, max=4, help="In a subtitle.")] = 2,
    live: Annotated[
        bool, typer.Option("--live", help="Transcribe audio as it comes. Without AUDIO, the microphone.")
    ] = False,
    sample_rate: Annotated[
        int | None, typer.Option(metavar="HZ", min=1000, max=768_000, help="With --live, AUDIO is raw 16-bit mono.")
    ] = None,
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
    if not audio and not live:
        context.fail("Missing argument 'AUDIO...'.")
    audio, formats, picked = audio or [], _formats(format), _track(track)
    style, separate = Style(not no_fillers, max_line_chars, max_lines), channels == "separate"
    has_sides = speakers == "channels" or picked == "all"
    _refuse(live, "--live", {
        "several recordings": audio[1:],
        "several formats": formats[1:],
        "--output-dir": output_dir,
        "--speakers": speakers is not None,
        "--track all": picked == "all",
        "--channels separate": separate,
        "--nbest": nbest,
        "--format manifest": "manifest" in formats,
        "--no-fillers in json": no_fillers and "json" in formats,
    })  # fmt: skip
    _refuse(separate and not has_sides, "--channels separate", {"--speakers": speakers is not None})
    # A manifest points into the recording, which the trainer must be able to open in the same way.
    is_piped = any(name == "-" or Path(name).is_fifo() for name in audio if "manifest" in formats)
    _refuse("manifest" in formats, "--format manifest", {"--track": track, "audio from a pipe": is_piped})
    if nbest and "json" not in formats:
        raise UsageError(f"{formats[0]} has no place for an n-best list. Add --format json.")
    if formats[1:] and not output_dir:
        raise UsageError("Each format needs a file of its own. Add --output-dir.")
    if sample_rate and not live:
        raise UsageError("--sample-rate is for raw samples, which only --live reads. Add --live.")

    from speechconf.pipeline.jobs import planning, provenance, running
    from speechconf.pipeline.loading import load
    from speechconf.pipeline.speakers import check_dialogue

    if has_sides:
        check_dialogue(speakers, separate, nbest)
    who = _speakers("channels" if has_sides else speakers, speaker_names)
    weights = Weights(hotword_weight, lm_weight, word_bonus, unknown_penalty)
    options = decoding.Decoding(hotwords, beam, lm, nbest, weights, language)
    if live:
        from speechconf.cli.live import run

        recognizer = load(model, device=device, precision=precision, threads=threads)
        source = audio[0] if audio else None
        write = partial(render, formats[0], Source(source or "microphone"), style=style)
        return run(source, sample_rate, formats[0], recognizer, options.search(recognizer), write, cast(int, picked))

    problems = shared.ProblemTally()
    with ExitStack() as stack:
        results = provenance.Results(output_dir, overwrite) if output_dir else None
        settings = cache(lambda: f"{provenance.model_fingerprint(model)} {precision} {options.fingerprint()}")
        outputs = planning.Outputs(results, formats, lambda one: settings() + style.changes(one)) if results else None
        plan = planning.plan(audio, separate, outputs, stack, problems.report, picked, who)
        if output_dir:
            output_dir.mkdir(parents=True, exist_ok=True)
        else:
            _check_one_stream(plan.tasks, formats[0])
        if ranks.world_size() > 1:
            progress.note(f"Rank {ranks.rank()} of {ranks.world_size()}: {len(plan.tasks)} to transcribe")
        if plan.finished:
            progress.note(f"Skipping {plan.finished} with a result in {output_dir}. --overwrite redoes them.")
        if plan.tasks:
            recognizer = load(model, device=device, precision=precision, threads=threads)
            writer = running.Writer(results, formats[0], style, not output_dir and (plan.several or separate))
            for message in running.run(recognizer, options.search(recognizer), plan.tasks, writer, picked, who):
                problems.report(message)
    ranks.wait_for_all()
    if problems.count:
        raise typer.Exit(1)


def _formats(listed: str) -> list[Format]:
    names = list(dict.fromkeys(name.strip().lower() for name in listed.split(",")))
    for name in names:
        if name not in EXTENSIONS:
            raise typer.BadParameter(f"{name!r} is not one of {', '.join(EXTENSIONS)}.", param_hint="'--format'")
    return cast(list[Format], names)


def _track(text: str | None) -> int | Literal["all"] | None:
    if text is None or text == "all":
        return "all" if text else None
    if not (text.isdecimal() and len(text) < 10 and int(text)):
        raise typer.BadParameter(f"{text!r} is neither a number from 1 up nor all.", param_hint="'--track'")
    return int(text)


def _refuse(is_given: bool, option: str, others: dict[str, object]) -> None:
    if is_given and (other := next((name for name, value in others.items() if value), None)):
        raise UsageError(f"{option} does not go with {other}. Leave one of them out.")


def _speakers(source: str | None, names: str | None) -> "Speakers | None":
    from speechconf.pipeline.jobs.planning import Speakers
    from speechconf.pipeline.speakers import Diarization, checked_names

    if not source:
        if source is not None or names is not None:
            raise UsageError("Say where the speakers come from: --speakers channels, or --speakers FILE.rttm.")
        return None
    diarization = None if source == "channels" else Diarization(Path(source))
    return Speakers(diarization, checked_names(() if names is None else names.split(",")))


def _check_one_stream(tasks: "list[Task]", format: Format) -> None:
    if format in ("srt", "vtt", "tsv", "textgrid") and len(tasks) > 1:
        raise UsageError(f"One {format} file holds one transcript, and there are {len(tasks)}. Add --output-dir.")
    if format == "ctm" and tasks:
        ((stem, _), count), *_ = Counter((Path(task.name).stem, task.channel) for task in tasks).most_common(1)
        if count > 1:
            raise UsageError(f"CTM names a recording by its stem, and {count} are called {stem}. Add --output-dir.")
