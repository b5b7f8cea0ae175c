"""Corpora of transcribed speech, read as lists of `Utterance`s."""

from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path

from speechconf.corpora.problems import Problems
from speechconf.corpora.utterance import Utterance, seconds_in, tidied
from speechconf.errors import DataError

__all__ = ["Utterance", "iter_corpus", "read_corpus", "seconds_in"]


def read_corpus(
    path: Path, on_problem: Callable[[str], None] | None = None, *, audit: bool = True, text_column: str | None = None
) -> list[Utterance]:
    """The utterances of a corpus in any layout, in order. No audio is opened.

    A faulty line, row or recording raises `DataError`. With `on_problem`, it is described to that and skipped.
    With `audit` too, so is each recording that is missing from the disk or from the corpus's list.
    A corpus that cannot be recognised, or that has no usable utterance, raises either way.
    `text_column` names the column of a table, or the tier of a TextGrid, that holds the text.
    """
    return list(iter_corpus(path, on_problem, audit=audit, text_column=text_column))


def iter_corpus(
    path: Path, on_problem: Callable[[str], None] | None = None, *, audit: bool = True, text_column: str | None = None
) -> Iterator[Utterance]:
    """Like `read_corpus`, one at a time. Of a manifest, only the ids stay in memory."""
    from speechconf.corpora.layouts.detection import read_layout  # It loads NumPy, which `wer` does without.

    utterances = read_layout(path, Problems(on_problem, audit), text_column)
    if (first := next(utterances, None)) is None:
        raise DataError(
            f"{path} holds no utterances that can be used. Check that it is the right corpus, and complete."
        )
    yield from map(tidied, chain([first], utterances))
