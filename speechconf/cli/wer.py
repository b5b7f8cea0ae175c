"""`speechconf wer`"""

import json
from pathlib import Path
from typing import Annotated

import typer

from speechconf.cli import analysis, shared


def wer(
    reference: Annotated[Path, typer.Argument(metavar="REF", help="What was said: a file or a folder.")],
    hypothesis: Annotated[Path, typer.Argument(metavar="HYP", help="What was recognised: a file or a folder.")],
    normalize: shared.NormalizeOption = "basic",
    cer: shared.CerOption = False,
    as_json: shared.JsonOption = False,
    compare: analysis.CompareOption = None,
    details: analysis.DetailsOption = 0,
    report: analysis.ReportOption = None,
    ids: Annotated[
        bool | None,
        typer.Option(
            "--ids/--no-ids",
            help="Whether the first word of each line of a text file is an id. Worked out by default.",
            show_default=False,
        ),
    ] = None,
) -> None:
    """Score transcripts against references.

    Each side may be Kaldi text, sclite trn, TSV, CSV, JSON Lines, SRT, WebVTT, CTM, plain lines, any output
    of transcribe, a folder with a transcript for each recording, or a LibriSpeech or Kaldi folder.
    Paths pair with ids by file stem.
    """
    review = analysis.Review(normalize, cer, compare, details, report)
    findings = review.of_files(reference, hypothesis, ids)
    print(json.dumps(findings.as_dict()) if as_json else findings.summary(), flush=True)
    review.write_report(findings)
