"""`speechconf wer`"""

import json
from pathlib import Path
from typing import Annotated

import typer

from speechconf.text.normalize import Normalization


def wer(
    reference: Annotated[Path, typer.Argument(metavar="REF", help="What was said: a file or a folder.")],
    hypothesis: Annotated[
        Path, typer.Argument(metavar="HYP", help="What was recognised: a file or a folder.")
    ],
    normalize: Annotated[
        Normalization,
        typer.Option(help="basic ignores case and punctuation; english is the leaderboards' normaliser."),
    ] = "basic",
    cer: Annotated[bool, typer.Option("--cer", help="Count characters instead of words.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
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
    from speechconf import scoring
    from speechconf.scoring.pairing import pair_files

    score = scoring.wer(*pair_files(reference, hypothesis, ids=ids), normalize=normalize, cer=cer)
    print(json.dumps(score.as_dict()) if as_json else score.summary())
