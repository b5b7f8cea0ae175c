"""`speechconf lm`"""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import batched, chain, islice
from pathlib import Path
from typing import Annotated

import typer

from speechconf.cli import shared
from speechconf.system import progress
from speechconf.system.atomic import check_outputs, new_file
from speechconf.text.files import read_lines

_CORPUS_NAME = re.compile(r"\.([ct]sv(\.gz)?|scp|srt|vtt|stm|textgrid|tar|parquet|trans\.txt|transcription)$")


def lm(
    text: Annotated[
        list[Path], typer.Argument(metavar="TEXT...", help="Text with a sentence a line, or corpora in any layout.")
    ],
    output: Annotated[Path, typer.Option(metavar="FILE.arpa[.gz]", help="The model to write, for --lm.")],
    order: Annotated[int, typer.Option(metavar="N", min=1, max=6, help="The most words in an n-gram.")] = 3,
    overwrite: shared.OverwriteOption = False,
) -> None:
    """Build a word n-gram language model from text."""
    from speechconf.search.ngrams.arpa import arpa_text
    from speechconf.search.ngrams.estimate import estimate
    from speechconf.text.markup import describe_removed, strip_markup

    check_outputs(output, overwrite=overwrite)
    problems = shared.ProblemTally()
    removed = Counter[str]()

    def spoken() -> Iterator[str]:
        for batch in batched((sentence for path in text for sentence in _sentences(path, problems.report)), 10_000):
            sentences, marks = strip_markup(batch)
            removed.update(marks)
            yield from sentences

    words, tables = estimate(spoken(), order)
    if removed:
        progress.note(f"Not counted as words: {describe_removed(removed)}")
    with new_file(output) as file:
        file.writelines(arpa_text(words, tables))
    counts = ", ".join(f"{len(table.words):,} {n}-grams" for n, table in enumerate(tables, start=1))
    progress.note(f"Wrote {output}: {counts}")
    problems.finish()


def _sentences(path: Path, on_problem: Callable[[str], None]) -> Iterator[str]:
    from speechconf.corpora import iter_corpus
    from speechconf.corpora.readers.lines import looks_like_id

    is_kaldi = path.name == "text" and path.with_name("wav.scp").exists()
    if not (path.is_dir() or is_kaldi or _CORPUS_NAME.search(path.name.lower())):
        lines = (line for _, line in read_lines(path) if line.strip())
        head = list(islice(lines, 20))
        if not re.match(r'\s*\{\s*"', "".join(head)):
            if head and all(looks_like_id(line.split()[0]) for line in head):
                progress.note(f"Taking the first word of each line of {path} for an id.")
                return ("".join(line.split(maxsplit=1)[1:]) for line in chain(head, lines))
            return chain(head, lines)
    return (utterance.text for utterance in iter_corpus(path, on_problem, audit=False))
