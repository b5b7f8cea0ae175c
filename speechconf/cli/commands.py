"""The commands: one thin module each, with heavy imports inside the command."""

from importlib import import_module
from typing import Annotated

import typer

_NAMES = (
    "transcribe serve align classify evaluate wer lm tune prepare tokenizer pack "
    "finetune shrink train average export info"
)

app = typer.Typer(
    help="Conformer speech recognition.",
    add_completion=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for name in _NAMES.split():
    app.command()(getattr(import_module(f"speechconf.cli.{name}"), name))


@app.callback(invoke_without_command=True)
def _options(version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False) -> None:
    if version:
        print("speechconf", import_module("importlib.metadata").version("speechconf"))
        raise typer.Exit
