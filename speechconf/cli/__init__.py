"""The command line: one thin module a command, with heavy imports inside the command."""

import io
import os
import signal
import sys

import typer

from speechconf.cli import (
    align,
    average,
    classify,
    evaluate,
    export,
    finetune,
    info,
    lm,
    pack,
    prepare,
    tokenizer,
    train,
    transcribe,
    tune,
    wer,
)
from speechconf.errors import SpeechconfError

app = typer.Typer(
    help="Conformer speech recognition.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    transcribe.transcribe,
    align.align,
    classify.classify,
    evaluate.evaluate,
    wer.wer,
    lm.lm,
    tune.tune,
    prepare.prepare,
    tokenizer.tokenizer,
    pack.pack,
    finetune.finetune,
    train.train,
    average.average,
    export.export,
    info.info,
):
    app.command()(command)


def main() -> None:
    # Leave through the usual clean-up, so that no half-written file stays behind.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    if isinstance(sys.stdout, io.TextIOWrapper):  # Subtitles and JSON are UTF-8, whatever the locale says.
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        app(prog_name="speechconf")
    except (SpeechconfError, OSError) as error:
        sys.exit(f"error: {error}")
    except SystemExit as stop:
        if isinstance(stop.code, int) and stop.code > 128:
            os._exit(stop.code)  # After a signal, do not wait for the batches that are still running.
        raise
