"""`speechconf export`"""

from pathlib import Path
from typing import Annotated, Literal

import typer

from speechconf.cli import shared
from speechconf.errors import UsageError
from speechconf.options import DEFAULT_MODEL
from speechconf.system import progress
from speechconf.system.atomic import new_folder


def export(
    output: Annotated[Path, typer.Option(metavar="DIR", help="The folder to create.")],
    model: shared.ModelOption = DEFAULT_MODEL,
    format: Annotated[
        Literal["folder", "onnx"],
        typer.Option(help="folder holds the float32 weights; onnx holds graphs, which your own program can run too."),
    ] = "folder",
    precision: Annotated[
        Literal["auto", "int8", "float32"],
        typer.Option(help="auto is float32 for a folder or a small classifier, and otherwise int8."),
    ] = "auto",
) -> None:
    """Write a model as a self-contained folder, or as ONNX graphs."""
    from speechconf.store.folder import open_model, write_description

    if format == "folder" and precision == "int8":
        raise UsageError("A model folder holds float32, and int8 is derived from it on first use. Try --format onnx.")
    with new_folder(output) as draft:
        stored = open_model(model)
        write_description(draft, stored.config, stored.tokenizer, stored.card())
        if format == "folder":
            from speechconf.store.weights import load_network, write_weights

            write_weights(draft, load_network(stored))
        else:
            from speechconf.engines.ort.cache import suits_int8
            from speechconf.engines.ort.export import export as export_onnx
            from speechconf.engines.ort.saturation import PORTABLE_BITS

            int8 = suits_int8(stored.config) if precision == "auto" else precision == "int8"
            export_onnx(stored, draft, weight_bits=PORTABLE_BITS if int8 else None)
    progress.note(f"Wrote {output}")
