"""`speechconf align`"""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from speechconf.cli import shared, wer
from speechconf.errors import AudioError, DataError, UsageError
from speechconf.formats import Source, render
from speechconf.options import DEFAULT_MODEL
from speechconf.results import Mismatch, Transcript
from speechconf.system import progress
from speechconf.text.files import read_lines


def align(
    audio: Annotated[Path, typer.Argument(metavar="AUDIO", help="A recording, or - for standard input.")],
    text_file: Annotated[
        Path, typer.Argument(metavar="TEXT_FILE", help="What is said in it, as plain text, SRT or WebVTT.")
    ],
    model: shared.ModelOption = DEFAULT_MODEL,
    format: shared.FormatOption = "json",
    language: shared.LanguageOption = None,
    track: shared.TrackOption = None,
    keep_markup: wer.KeepMarkupOption = False,
    device: shared.DeviceOption = "auto",
    precision: shared.PrecisionOption = "auto",
    threads: shared.ThreadsOption = None,
) -> None:
    """Find the time of each word of a known text, or mend the times of subtitles."""
    from speechconf.alignment.cues import retimed
    from speechconf.alignment.words import align_words
    from speechconf.audio import blocks
    from speechconf.corpora.problems import Problems
    from speechconf.corpora.readers import subtitles
    from speechconf.pipeline.jobs import planning
    from speechconf.pipeline.loading import load

    if audio.is_dir():
        raise UsageError(f"{audio} is a folder, and align takes one recording.")
    lines = list(read_lines(text_file))
    cues = subtitles.read_cues(text_file, lines, Problems(None)) if subtitles.is_subtitles(lines) else []
    written = _words(text_file, [cue.text for cue in cues] or ["\n".join(line for _, line in lines)], keep_markup)
    with ExitStack() as stack:
        task = planning.single_task(audio, stack, track)
        recognizer = load(model, device=device, precision=precision, threads=threads)
        recognizer.require_word_times()
        with progress.bar("Aligning", task.duration_seconds, audio_time=True) as advance:
            try:
                search = recognizer.search(language=language)
                results = recognizer.stream(
                    [blocks(task.path, track=track)], search, total_seconds=task.duration_seconds
                )
                (recognized,) = (Transcript.join(progress.advancing(parts, advance)) for parts in results)
            except AudioError as error:
                raise AudioError(task.explain(error)) from error
    aligned = align_words([word for words in written for word in words], recognized)
    aligned = replace(aligned, language=recognized.language)
    if cues and format in ("srt", "vtt"):
        progress.output("".join(subtitles.with_times(lines, retimed(cues, written, aligned), format == "vtt")))
    else:
        for piece in render(format, Source(task.name), [aligned]):
            progress.output(piece)
    for mismatch in aligned.mismatches:
        progress.note(_describe(mismatch))


def _words(path: Path, texts: list[str], keep_markup: bool) -> list[list[str]]:
    """Those of each text."""
    from speechconf.alignment.words import words_to_align
    from speechconf.text.markup import describe_removed, strip_markup

    if not keep_markup:
        texts, removed = strip_markup(texts)
        if removed:
            progress.note(f"Not counted as words: {describe_removed(removed)}")
    try:
        whole = words_to_align("\n".join(texts))
    except DataError as error:
        raise DataError(f"{path}: {error}") from error
    return [words_to_align(text) if any(map(str.isalnum, text)) else [] for text in texts] if texts[1:] else [whole]


def _describe(mismatch: Mismatch) -> str:
    written, recognized = _excerpt(mismatch.written), _excerpt(mismatch.heard)
    return f"mismatch from {mismatch.start:.1f} to {mismatch.end:.1f} s: the text has {written}, the audio {recognized}"


def _excerpt(text: str) -> str:
    shown = text if len(text) <= 70 else text[:66].rsplit(" ", 1)[0] + " ..."
    return f'"{shown}"' if text else "nothing"
