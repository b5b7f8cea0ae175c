"""`speechconf align`"""

import textwrap
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from speechconf import progress
from speechconf.cli import shared
from speechconf.errors import AudioError, DataError, UsageError
from speechconf.formats import Source, render
from speechconf.options import DEFAULT_MODEL
from speechconf.results import Mismatch, Transcript
from speechconf.text.files import read_lines


def align(
    audio: Annotated[Path, typer.Argument(metavar="AUDIO", help="A recording, or - for standard input.")],
    text_file: Annotated[
        Path, typer.Argument(metavar="TEXT_FILE", help="What is said in it, as plain text, SRT or WebVTT.")
    ],
    model: shared.ModelOption = DEFAULT_MODEL,
    format: shared.FormatOption = "json",
    device: shared.DeviceOption = "auto",
    precision: shared.PrecisionOption = "auto",
    threads: shared.ThreadsOption = None,
) -> None:
    """Find the time of each word of a known text."""
    from speechconf.audio import blocks
    from speechconf.decoding.alignment import align_words, words_to_align
    from speechconf.inference import jobs
    from speechconf.inference.recognizer import load
    from speechconf.scoring.timed import CUE_TIMES, read_subtitles

    if audio.is_dir():
        raise UsageError(f"{audio} is a folder, and align takes one recording.")
    lines = list(read_lines(text_file))
    is_subtitles = any(CUE_TIMES.match(line) for _, line in lines)
    text = read_subtitles(text_file, lines) if is_subtitles else "\n".join(line for _, line in lines)
    try:
        written = words_to_align(text)
    except DataError as error:
        raise DataError(f"{text_file}: {error}") from error
    with ExitStack() as stack:
        task = jobs.single_task(audio, stack)
        recognizer = load(model, device=device, precision=precision, threads=threads)
        recognizer.require_word_times()
        with progress.bar("Aligning", task.duration_seconds, audio_time=True) as advance:
            try:
                (heard,) = (
                    Transcript.join(shared.advancing(p, advance)) for p in recognizer.stream([blocks(task.path)])
                )
            except AudioError as error:
                raise AudioError(task.explain(error)) from error
    aligned = align_words(written, heard)
    for piece in render(format, Source(task.name), [aligned]):
        progress.output(piece)
    for mismatch in aligned.mismatches:
        progress.note(_describe(mismatch))


def _describe(mismatch: Mismatch) -> str:
    written, heard = (
        f'"{textwrap.shorten(text, 70, placeholder=" ...")}"' if text else "nothing"
        for text in (mismatch.written, mismatch.heard)
    )
    return f"mismatch from {mismatch.start:.1f} to {mismatch.end:.1f} s: the text has {written}, the audio {heard}"
