"""Recognise a corpus's layout from what is there."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

from speechconf.audio import files_under
from speechconf.corpora.jsonl import EXAMPLE, read_objects
from speechconf.corpora.librispeech import is_transcript, read_librispeech
from speechconf.corpora.manifest import read_manifest
from speechconf.corpora.problems import Problems
from speechconf.corpora.sphinx import is_transcription, read_sphinx
from speechconf.corpora.utterance import Utterance
from speechconf.errors import DataError
from speechconf.text.files import read_lines


def read_corpus(path: Path, on_problem: Callable[[str], None] | None = None) -> list[Utterance]:
    """The utterances of a corpus in any layout, in order. No audio is opened.

    A faulty line, row or recording raises `DataError`. With `on_problem`, it is described to that and skipped.
    A corpus that cannot be recognised, or that has no usable utterance, raises either way.
    """
    return list(iter_corpus(path, on_problem))


def iter_corpus(path: Path, on_problem: Callable[[str], None] | None = None) -> Iterator[Utterance]:
    """Like `read_corpus`, one at a time. Of a manifest, only the ids stay in memory."""
    problems = Problems(on_problem)
    is_folder = os.path.isdir(path)  # noqa: PTH112 - Path.is_dir raises where access is denied.
    utterances = _read_folder(path, problems) if is_folder else _read_file(path, problems)
    if (first := next(utterances, None)) is None:
        raise DataError(
            f"{path} holds no utterances that can be used. Check that it is the right corpus, and complete."
        )
    yield first
    yield from utterances


def _read_file(path: Path, problems: Problems) -> Iterator[Utterance]:
    if is_transcript(path):
        return read_librispeech([path], files_under(path.parent), problems)
    if is_transcription(path):
        return read_sphinx(path, problems)
    return read_manifest(path, read_objects(path, read_lines(path), problems), problems)


def _read_folder(folder: Path, problems: Problems) -> Iterator[Utterance]:
    files = list(files_under(folder))
    if transcripts := [file for file in files if is_transcript(file)]:
        return read_librispeech(transcripts, files, problems)
    # A folder often holds both a training and a test manifest, so none is picked for the user.
    manifests = [str(file) for file in files if file.suffix.lower() in (".json", ".jsonl")]
    hint = f" If you mean a manifest in it, name the file: {', '.join(manifests[:3])}" if manifests else ""
    raise DataError(
        f"{folder} is not in a known corpus layout. A corpus is a LibriSpeech folder, with *.trans.txt files "
        f"beside the audio, or a manifest file with lines like {EXAMPLE}.{hint}"
    )
