"""`speechconf average`"""

from pathlib import Path
from typing import Annotated

import typer

from speechconf.system import progress


def average(
    folders: Annotated[list[Path], typer.Argument(metavar="FOLDER...", help="Training runs, or model folders.")],
    output: Annotated[Path, typer.Option(metavar="DIR", help="The model folder to create.")],
    last: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Of a run, take the last N checkpoints.  [default: all]")
    ] = None,
) -> None:
    """Average the weights of checkpoints into one model."""
    from speechconf.training.averaging import average_models, chosen_models

    models = chosen_models(folders, last)
    average_models(models, output)
    progress.note(f"Wrote {output}, the mean of {', '.join(model.name for model in models)}")
