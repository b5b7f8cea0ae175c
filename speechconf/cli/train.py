"""`speechconf train`"""

from typing import Annotated

import typer

from speechconf.system import progress, ranks


def train(
    config: Annotated[
        str, typer.Argument(metavar="CONFIG.yaml", help="The run's settings, or a preset such as conformer-s.")
    ],
    overrides: Annotated[
        list[str] | None, typer.Argument(metavar="[key=value ...]", help="Settings to change: schedule.epochs=10.")
    ] = None,
) -> None:
    """Train a model. The same command again resumes an interrupted run."""
    from speechconf.training.settings_file import read_settings

    settings = read_settings(config, overrides or ())

    from speechconf.training import run

    model = run.train(settings)
    if ranks.rank() == 0:
        progress.note(f"The model is in {model}")
