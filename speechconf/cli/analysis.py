"""The options and the output that `wer` and `evaluate` share."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

CompareOption = Annotated[
    Path | None, typer.Option(metavar="HYP2", help="A second system's transcripts: test whether it really differs.")
]
DetailsOption = Annotated[
    int,
    typer.Option(
        metavar="N", min=0, show_default=False, help="List the N worst speakers, confusions and aligned utterances."
    ),
]
ReportOption = Annotated[
    Path | None, typer.Option(metavar="FILE.html", help="Write the analysis as one page, in a new file.")
]


@contextmanager
def printed(figures: str) -> Iterator[None]:
    """Print, and then let the block write files. A full disk does not cost the figures, nor a closed pipe the files."""
    try:
        print(figures, flush=True)
    except OSError:
        yield
        raise
    yield
