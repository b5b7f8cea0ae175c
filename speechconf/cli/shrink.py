"""`speechconf shrink`"""

from pathlib import Path
from typing import Annotated

import typer

from speechconf.cli import shared
from speechconf.errors import UsageError
from speechconf.options import DEFAULT_MODEL


def shrink(
    audio: Annotated[list[Path], typer.Argument(metavar="AUDIO...", help="Files or folders, with no transcripts.")],
    output: Annotated[Path, typer.Option(metavar="DIR", help="A new folder for the model.")],
    model: shared.ModelOption = DEFAULT_MODEL,
    keep: Annotated[float, typer.Option(metavar="SHARE", help="The share of feed-forward units to keep.")] = 0.5,
    max_minutes: Annotated[
        float | None, typer.Option(metavar="N", help="Fit the whole run into about this time.")
    ] = None,
    language: shared.LanguageOption = None,
    device: shared.DeviceOption = "auto",
    threads: shared.ThreadsOption = None,
) -> None:
    """Make a smaller, faster model for audio like yours. The same command again resumes."""
    if not 0 < keep < 1:
        raise UsageError(f"--keep must be above 0 and below 1, such as 0.5, not {keep:g}.")
    if max_minutes is not None and not 0 < max_minutes <= 1e6:
        raise UsageError(f"--max-minutes must be above zero and at most a million, not {max_minutes:g}.")

    from speechconf.training.shrinking import run

    print(run.shrink(run.Request(audio, output, model, keep, max_minutes, language, device, threads)), end="")
