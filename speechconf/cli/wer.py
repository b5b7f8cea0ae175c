"""`speechconf wer`"""

import gc
import json
import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated

import typer

from speechconf.cli import shared
from speechconf.system.atomic import check_outputs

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
ReferenceColumnOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="The column, or TextGrid tier, that holds the references.")
]
CompareColumnOption = Annotated[str | None, typer.Option(metavar="NAME", help="The column of HYP2 to score.")]
KeepMarkupOption = Annotated[
    bool, typer.Option("--keep-markup", help="Take noise marks, speaker labels and time stamps for words.")
]


def wer(
    reference: Annotated[Path, typer.Argument(metavar="REF", help="What was said: a file or a folder.")],
    hypothesis: Annotated[Path, typer.Argument(metavar="HYP", help="What was recognised: a file, a folder or -.")],
    normalize: shared.NormalizeOption = "basic",
    cer: shared.CerOption = False,
    as_json: shared.JsonOption = False,
    compare: CompareOption = None,
    details: DetailsOption = 0,
    report: ReportOption = None,
    ids: Annotated[
        bool | None,
        typer.Option(
            "--ids/--no-ids",
            help="Whether the first word of each line of a text file is an id. Worked out by default.",
            show_default=False,
        ),
    ] = None,
    reference_column: ReferenceColumnOption = None,
    hypothesis_column: Annotated[str | None, typer.Option(metavar="NAME", help="The column of HYP to score.")] = None,
    compare_column: CompareColumnOption = None,
    keep_markup: KeepMarkupOption = False,
) -> None:
    """Score transcripts against references.

    Each side may be Kaldi text, sclite trn, TSV, CSV, JSON Lines, Parquet, SRT, WebVTT, CTM, STM, TextGrid, plain
    lines, what transcribe writes except md, a folder with a transcript for each recording, or a LibriSpeech or Kaldi
    folder. Paths pair with ids by file stem.
    """
    from speechconf.scoring.summary import Scorer

    check_outputs(report)
    scorer = Scorer(normalize, cer, compare, details, report, reference_column, compare_column, keep_markup)
    with _only_computing():
        results = scorer.of_files(
            reference, Path("/dev/stdin") if hypothesis == Path("-") else hypothesis, ids, hypothesis_column
        )
        figures = json.dumps(results.as_dict()) if as_json else results.summary()
    try:
        print(figures, flush=True)
    finally:  # A full disk does not cost the figures, nor a closed pipe the report.
        scorer.write_report(results)


@contextmanager
def _only_computing() -> Iterator[None]:
    with ExitStack() as stack:
        # Millions of small objects are made, with no cycles. Searching them for some would nearly double the time.
        gc.disable()
        stack.callback(gc.enable)
        # Python's handlers would wait for the end of an alignment, which can be minutes away. Nothing needs clean-up.
        for number in signal.SIGINT, signal.SIGTERM:
            if callable(signal.getsignal(number)):
                stack.callback(signal.signal, number, signal.signal(number, signal.SIG_DFL))
        yield
