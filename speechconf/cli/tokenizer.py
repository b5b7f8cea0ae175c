"""`speechconf tokenizer`"""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Annotated

import typer

from speechconf.cli import shared
from speechconf.system import progress
from speechconf.system.atomic import check_outputs, write_bytes
from speechconf.text.tokenizer_training import DEFAULT_SIZE, Kind, train_tokenizer


def tokenizer(
    data: shared.CorporaArgument,
    output: Annotated[Path, typer.Option(metavar="FILE.model", help="The SentencePiece model to write.")],
    kind: Annotated[Kind, typer.Option(case_sensitive=False, help="char suits a few hours of speech.")] = "unigram",
    size: Annotated[
        int | None, typer.Option(metavar="N", min=1, help=f"Tokens, for unigram and bpe.  [default: {DEFAULT_SIZE}]")
    ] = None,
    overwrite: shared.OverwriteOption = False,
) -> None:
    """Train a SentencePiece tokenizer on the transcripts of corpora."""
    from speechconf.corpora import iter_corpus

    check_outputs(output, overwrite=overwrite)
    problems = shared.ProblemTally()
    texts = [utterance.text for corpus in data for utterance in iter_corpus(corpus, on_problem=problems.report)]
    # In this thread, SentencePiece would put off Ctrl-C until it has finished.
    trained = ThreadPoolExecutor(1).submit(train_tokenizer, texts, kind, size).result()
    check_outputs(output, overwrite=overwrite)  # Another process may have written it meanwhile.
    write_bytes(output, bytes(trained))
    progress.note(f"Wrote {output}: {len(trained):,} {kind} tokens from {len(texts):,} transcripts")
    problems.finish()
