"""`speechconf evaluate`"""

import json
import time
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from speechconf import progress
from speechconf.atomic import new_file
from speechconf.cli import shared
from speechconf.errors import AudioError, DataError, UsageError
from speechconf.options import DEFAULT_MODEL
from speechconf.results import Transcript

if TYPE_CHECKING:
    from speechconf.corpora import Utterance


def evaluate(
    data: Annotated[Path, typer.Argument(metavar="DATA", help="A manifest, or a folder laid out as LibriSpeech.")],
    model: shared.ModelOption = DEFAULT_MODEL,
    normalize: shared.NormalizeOption = "basic",
    cer: shared.CerOption = False,
    as_json: shared.JsonOption = False,
    output: Annotated[
        Path | None,
        typer.Option(metavar="FILE.jsonl", help="Keep each utterance's id and transcript in a new file."),
    ] = None,
    device: shared.DeviceOption = "auto",
    precision: shared.PrecisionOption = "auto",
    threads: shared.ThreadsOption = None,
) -> None:
    """Transcribe a corpus and score the result."""
    from speechconf.audio import blocks
    from speechconf.corpora import read_corpus
    from speechconf.inference.recognizer import load
    from speechconf.scoring import wer

    if output and output.exists():
        raise UsageError(f"{output} already exists. Name a new file.")
    corpus = read_corpus(data)
    utterances, total = _readable(corpus)
    if not utterances:
        raise DataError(f"None of the audio of {data} can be read.")
    recognizer = load(model, device=device, precision=precision, threads=threads)

    started, audio_seconds = time.perf_counter(), 0.0
    scored: list[tuple[Utterance, str]] = []
    with (
        new_file(output) if output else nullcontext() as file,
        progress.bar("Transcribing", total, audio_time=True) as advance,
    ):
        for utterance, parts in zip(utterances, recognizer.stream(blocks(u.audio) for u in utterances), strict=True):
            try:
                transcript = Transcript.join(shared.advancing(parts, advance))
            except AudioError as error:
                progress.note(f"error: {error}")
                continue
            scored.append((utterance, transcript.text))
            audio_seconds += transcript.duration
            if file:
                print(json.dumps({"id": utterance.id, "text": transcript.text}, ensure_ascii=False), file=file)
    rtfx = audio_seconds / (time.perf_counter() - started)
    if not scored:
        raise DataError(f"None of the audio of {data} can be read.")

    unreadable = len(corpus) - len(scored)
    score = wer([u.text for u, _ in scored], [text for _, text in scored], normalize=normalize, cer=cer)
    if as_json:
        run = {"model": model, "engine": recognizer.engine.description, "unreadable": unreadable}
        print(json.dumps(score.as_dict() | run | {"audio_seconds": round(audio_seconds, 3), "rtfx": round(rtfx, 1)}))
    else:
        print(score.summary())
        print(f"{audio_seconds / 60:,.1f} minutes at {rtfx:.1f}x real time ({recognizer.engine.description})")
    if unreadable:
        raise DataError(f"The score leaves out {unreadable} of {len(corpus)} utterances, whose audio is unreadable.")


def _readable(corpus: "list[Utterance]") -> "tuple[list[Utterance], float | None]":
    """The utterances whose header can be read, and their seconds. The others are reported before any long work."""
    from speechconf.audio import probe

    utterances, durations = [], []
    for utterance in corpus:
        try:
            durations.append(probe(utterance.audio).duration_seconds)
            utterances.append(utterance)
        except AudioError as error:
            progress.note(f"error: {error}")
    return utterances, shared.total_seconds(durations)
