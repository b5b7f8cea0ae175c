"""Recognise a corpus's layout from what is there."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any

from speechconf.audio import files_under, is_audio
from speechconf.corpora.fields import tidied
from speechconf.corpora.finder import Finder
from speechconf.corpora.jsonl import EXAMPLE, Objects, read_objects
from speechconf.corpora.kaldi import is_wav_scp, read_kaldi
from speechconf.corpora.labels import read_labels, top_folders
from speechconf.corpora.lhotse import is_cut, is_half_of_cuts, read_cuts
from speechconf.corpora.librispeech import is_transcript, read_librispeech
from speechconf.corpora.manifest import read_manifest
from speechconf.corpora.pairs import SUBTITLE_SUFFIXES, pair_files, read_pairs
from speechconf.corpora.problems import Problems
from speechconf.corpora.sphinx import is_transcription, read_sphinx
from speechconf.corpora.table import HEADER_ADVICE, find_header, read_json_table, read_table
from speechconf.corpora.utterance import Utterance
from speechconf.errors import DataError
from speechconf.text.files import read_lines
from speechconf.text.tables import plain_name

_TABLE_SUFFIXES = (".csv", ".tsv")
_LIST_SUFFIXES = (*_TABLE_SUFFIXES, ".json", ".jsonl", ".gz", ".manifest", ".txt")
_HEAD_LINES = 50
_KNOWN = (
    f"A corpus is a LibriSpeech folder; a manifest with lines like {EXAMPLE}; a Kaldi data folder; audio with a "
    "same-named .txt, .srt or .vtt; a CSV or TSV table; lhotse cuts; a Sphinx .transcription; or one folder per label."
)

_JsonReader = Callable[[Path, Objects, Problems], Iterator[Utterance]]


def read_corpus(path: Path, on_problem: Callable[[str], None] | None = None, *, audit: bool = True) -> list[Utterance]:
    """The utterances of a corpus in any layout, in order. No audio is opened.

    A faulty line, row or recording raises `DataError`. With `on_problem`, it is described to that and skipped.
    With `audit` too, so is each recording that is missing from the disk or from the corpus's list.
    A corpus that cannot be recognised, or that has no usable utterance, raises either way.
    """
    return list(iter_corpus(path, on_problem, audit=audit))


def iter_corpus(
    path: Path, on_problem: Callable[[str], None] | None = None, *, audit: bool = True
) -> Iterator[Utterance]:
    """Like `read_corpus`, one at a time. Of a manifest, only the ids stay in memory."""
    problems = Problems(on_problem, audit)
    read = _read_folder if os.path.isdir(path) else _read_file  # noqa: PTH112 - Path's own may raise.
    utterances = read(path, problems)
    if (first := next(utterances, None)) is None:
        raise DataError(
            f"{path} holds no utterances that can be used. Check that it is the right corpus, and complete."
        )
    yield from map(tidied, chain([first], utterances))


def _read_file(path: Path, problems: Problems) -> Iterator[Utterance]:
    suffix = path.suffix.lower()
    if is_transcript(path):
        return read_librispeech([path], files_under(path.parent), problems)
    if is_transcription(path):
        return read_sphinx(path, problems)
    if is_wav_scp(path):
        return read_kaldi(path, problems)
    if is_audio(path) or suffix in SUBTITLE_SUFFIXES:
        return _read_pair(path, problems)
    if suffix in (".xls", ".xlsx", ".ods", ".parquet"):
        raise DataError(f"{path}: {suffix} files are not read. Save the table as CSV in UTF-8.")
    # The file is opened once, so that it may be a pipe. Its content counts for more than its name.
    rest = read_lines(path)
    head = list(islice(rest, _HEAD_LINES))
    first = _first_object(path, head)
    if not first and (suffix in _TABLE_SUFFIXES or _is_table(head)):
        return read_table(path, [*head, *rest], problems)
    if not any(line.lstrip().startswith("{") for _, line in head):
        if path.name == "text" and (wav_scp := Finder([path.parent]).file("wav.scp")):
            return read_kaldi(wav_scp, problems)
        if suffix == ".txt" and Finder([path.parent]).file(path.stem):
            return _read_pair(path, problems)
        if suffix not in (".json", ".jsonl") and any(line.strip() for _, line in head):
            raise DataError(f"{path} is not in a known corpus layout. {_KNOWN} Is it a table? {HEADER_ADVICE}")
    if (reader := _json_reader(first)) is None and is_half_of_cuts(first):
        raise DataError(f"{path} has lhotse's recordings or supervisions. Join the two with `lhotse cut simple`.")
    return (reader or read_manifest)(path, read_objects(path, chain(head, rest), problems), problems)


def _read_pair(path: Path, problems: Problems) -> Iterator[Utterance]:
    if not os.path.isfile(path):  # noqa: PTH113 - Path.is_file raises where access is denied.
        raise DataError(f"Cannot read {path}: there is no such file. Check the path.")
    groups = pair_files(sorted(path.parent.iterdir()))
    return read_pairs(path.parent, [one for one in groups if path in one.recordings + one.transcripts], problems)


def _read_folder(folder: Path, problems: Problems) -> Iterator[Utterance]:
    files = files_under(folder)
    if transcripts := [file for file in files if is_transcript(file)]:
        return read_librispeech(transcripts, files, problems)
    groups = pair_files(files)
    paired = {file for group in groups if group.paired for file in group.transcripts}
    lists = _find_lists(folder, [file for file in files if file not in paired])
    recordings = [file for file in files if is_audio(file)]
    if len(lists) > 1:
        # They are often a training and a test set, so none is picked for the user, nor are they joined.
        names = ", ".join(map(str, lists[:8])) + ", ..." * (len(lists) > 8)
        raise DataError(f"{folder} holds {len(lists)} lists of utterances. Name the one that you mean: {names}")
    if lists and paired:
        raise DataError(
            f"{folder} could be read from {lists[0]}, or from transcripts such as {min(paired)}. "
            f"Name that list, or move it out of the folder to use the transcripts."
        )
    if lists:
        return _read_only_list(lists[0], recordings, problems)
    if paired:
        return read_pairs(folder, groups, problems)
    # Transcripts that were not understood must not turn the folders of speakers into labels.
    if table := next((file for file in files if file.suffix.lower() in _TABLE_SUFFIXES), None):
        list(islice(read_lines(table), _HEAD_LINES))  # It may not be text at all.
        raise DataError(f"{table} names no recordings and texts. {HEADER_ADVICE} Or move it out of {folder}.")
    if recordings and any(file.parent != folder for group in groups for file in group.transcripts):
        return read_pairs(folder, groups, problems)
    if len(top_folders(folder, recordings)) > 1:  # One subfolder alone is only where the audio is kept.
        return read_labels(folder, recordings, problems)
    hint = next((f" If you mean {file}, name it." for file in files if file.suffix.lower() in _LIST_SUFFIXES), "")
    raise DataError(f"{folder} is not in a known corpus layout. {_KNOWN}{hint}")


def _read_only_list(path: Path, recordings: list[Path], problems: Problems) -> Iterator[Utterance]:
    """A folder was named, so its recordings that the list lacks are worth a word."""
    unlisted = {os.path.realpath(recording): recording for recording in recordings}
    for utterance in _read_file(path, problems):
        if unlisted:
            unlisted.pop(os.path.realpath(utterance.audio.path), None)
        yield utterance
    problems.unlisted(list(unlisted.values()), str(path))


def _find_lists(folder: Path, files: list[Path]) -> list[Path]:
    """The files that list utterances."""
    # Kaldi keeps copies of a data folder's parts inside it, under split4/ and the like.
    if own := [file for file in files if is_wav_scp(file) and file.parent == folder]:
        files = [file for file in files if not is_wav_scp(file)] + own
    return [file for file in files if is_wav_scp(file) or is_transcription(file) or _is_list(file)]


def _is_list(path: Path) -> bool:
    if path.suffix.lower() in _LIST_SUFFIXES and path.is_file():
        with suppress(DataError):
            head = list(islice(read_lines(path), _HEAD_LINES))
            return bool(_json_reader(_first_object(path, head)) or _is_table(head))
    return False


def _is_table(head: list[tuple[int, str]]) -> bool:
    start = next((line.lstrip() for _, line in head if line.strip()), "")
    return not start.startswith(("{", "[")) and find_header(head) is not None


def _first_object(path: Path, head: list[tuple[int, str]]) -> dict[str, Any]:
    # Faulty lines are reported when the file is read in earnest.
    return next((entry for _, entry in read_objects(path, head, Problems(lambda _: None))), {})


def _json_reader(first: dict[str, Any]) -> _JsonReader | None:
    keys = set(map(plain_name, first))
    if "audiofilepath" in keys:
        return read_manifest
    if is_cut(first):
        return read_cuts
    return read_json_table if "filename" in keys else None
