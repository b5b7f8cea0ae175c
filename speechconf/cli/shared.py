"""The options and steps that several commands have in common."""

from pathlib import Path
from typing import Annotated

import typer

from speechconf.errors import DataError
from speechconf.formats import Format
from speechconf.options import Precision
from speechconf.system import progress
from speechconf.text.normalize import Normalization

AudioArgument = Annotated[
    list[str], typer.Argument(metavar="AUDIO...", help="Files, folders to search, or - for standard input.")
]
ModelOption = Annotated[
    str, typer.Option("--model", metavar="M", help="A model folder, or a name on the Hugging Face Hub.")
]
DeviceOption = Annotated[str, typer.Option(metavar="auto|cpu|cuda[:N]", help="auto takes a GPU if there is one.")]
PrecisionOption = Annotated[Precision, typer.Option(help="auto is int8 on a CPU and bfloat16 on a GPU.")]
ThreadsOption = Annotated[int | None, typer.Option(min=1, help="CPU threads.  [default: all cores]")]
LanguageOption = Annotated[
    str | None, typer.Option(metavar="CODE", help="Keep to this language, such as fr.  [default: detect it]")
]
TrackOption = Annotated[int | None, typer.Option(metavar="N", min=1, help="Which audio track to read, from 1.")]
SpeakersOption = Annotated[
    str | None,
    typer.Option(metavar="channels|FILE.rttm|DIR", help="Who spoke: a speaker a channel, or a diariser's turns."),
]
FormatOption = Annotated[Format, typer.Option(case_sensitive=False, help="What to write.")]
NormalizeOption = Annotated[
    Normalization,
    typer.Option(help="basic ignores case and punctuation; english is the leaderboards' normaliser."),
]
CerOption = Annotated[bool, typer.Option("--cer", help="Count characters instead of words.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
CorporaArgument = Annotated[list[Path], typer.Argument(metavar="DATA...", help="Corpora in any layout.")]
OverwriteOption = Annotated[bool, typer.Option("--overwrite", help="Replace output files that exist.")]


class ProblemTally:
    """Faulty entries are reported as they are found, and fail the command once the rest is done."""

    def __init__(self) -> None:
        self.count = 0

    def report(self, message: str) -> None:
        self.count += 1
        progress.note(f"error: {message}")

    def finish(self) -> None:
        if self.count:
            raise DataError(f"{self.count:,} faulty {'entry was' if self.count == 1 else 'entries were'} left out.")
