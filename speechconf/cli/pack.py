"""`speechconf pack`"""

from pathlib import Path
from typing import Annotated

import typer

from speechconf.cli import shared
from speechconf.system import progress, ranks
from speechconf.system.atomic import new_folder


def pack(
    data: Annotated[Path, typer.Argument(metavar="DATA", help="A corpus in any layout.")],
    output: Annotated[Path, typer.Option(metavar="DIR", help="The folder to create.")],
    threads: shared.ThreadsOption = None,
) -> None:
    """Decode a corpus into 16-bit WAV shards and a manifest, which training reads fastest."""
    from speechconf.corpora import packing, read_corpus
    from speechconf.corpora.survey import headline

    problems = shared.ProblemTally()
    with new_folder(output) as draft:
        utterances = read_corpus(data, on_problem=problems.report)
        packed = packing.pack(utterances, draft, problems.report, threads=threads or ranks.usable_cores())
    progress.note(f"Wrote {output / packing.MANIFEST}: {headline(packed)}")
    problems.finish()
