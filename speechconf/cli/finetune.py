"""`speechconf finetune`"""

from pathlib import Path
from typing import Annotated

import typer

from speechconf.cli import shared
from speechconf.errors import UsageError
from speechconf.options import DEFAULT_MODEL
from speechconf.training.finetuning.request import Goal, Method, Request


def finetune(
    data: Annotated[Path, typer.Argument(metavar="DATA", help="Audio with transcripts or labels, in any layout.")],
    output: Annotated[Path, typer.Option(metavar="DIR", help="A new folder for the model, or a run to resume.")],
    model: shared.ModelOption = DEFAULT_MODEL,
    valid: Annotated[
        Path | None, typer.Option(metavar="DATA", help="Speech to measure on.  [default: a tenth of DATA]")
    ] = None,
    max_minutes: Annotated[
        float | None, typer.Option(metavar="N", help="Fit the whole run into about this time.")
    ] = None,
    method: Annotated[Method, typer.Option(help="full trains every weight, and wants a GPU.")] = "adapters",
    task: Annotated[Goal, typer.Option(help="auto classifies where the data has labels and no transcripts.")] = "auto",
    language: shared.LanguageOption = None,
    normalize: shared.NormalizeOption = "basic",
    device: shared.DeviceOption = "auto",
    precision: shared.PrecisionOption = "auto",
    threads: shared.ThreadsOption = None,
) -> None:
    """Adapt a model to your own audio, and show what that gained. The same command again resumes."""
    if max_minutes is not None and not 0 < max_minutes <= 1e6:
        raise UsageError(f"--max-minutes must be above zero and at most a million, not {max_minutes:g}.")

    from speechconf.training.finetuning import run

    request = Request(
        data, output, model, valid, max_minutes, method, task, normalize, device, precision, threads, language
    )
    print(run.finetune(request), end="")
