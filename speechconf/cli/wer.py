"""`speechconf wer`"""

import json
from pathlib import Path
from typing import Annotated

import typer

from speechconf.cli import shared


def wer(
    reference: Annotated[Path, typer.Argument(metavar="REF", help="What was said: a file or a folder.")],
    hypothesis: Annotated[Path, typer.Argument(metavar="HYP", help="What was recognised: a file or a folder.")],
    normalize: shared.NormalizeOption = "basic",
    cer: shared.CerOption = False,
    as_json: shared.JsonOption = False,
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
