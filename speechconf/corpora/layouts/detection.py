"""Recognise a corpus's layout from what is there."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any

from speechconf.audio import files_under, is_audio
from speechconf.corpora.layouts.finder import Finder
from speechconf.corpora.layouts.kaldi import is_wav_scp, read_kaldi
from speechconf.corpora.layouts.labels import read_labels, top_folders
from speechconf.corpora.layouts.lhotse import is_cut, is_half_of_cuts, read_cuts
from speechconf.corpora.layouts.librispeech import is_transcript, read_librispeech
from speechconf.corpora.layouts.manifest import NEMO_PARTS, read_listed, read_shards, read_turns
from speechconf.corpora.layouts.pairs import pair_files, read_pairs
from speechconf.corpora.layouts.sphinx import is_transcription, read_sphinx
from speechconf.corpora.problems import Problems
from speechconf.corpora.readers import shards, subtitles, table, textgrid
from speechconf.corpora.readers.jsonl import EXAMPLE, first_object, is_json, read_objects
from speechconf.corpora.readers.lines import AUDIO_SUFFIX
from speechconf.corpora.readers.record import Lines
from speechconf.corpora.readers.rows import Table
from speechconf.corpora.utterance import Utterance
from speechconf.errors import DataError
from speechconf.text.files import read_lines
from speechconf.text.tables import filled_lines, plain_name

_HEADER_ADVICE = "Start it with a header row that names the columns file_name and text, or file_name and label."
_LIST_SUFFIXES = (*table.SUFFIXES, ".json", ".jsonl", ".gz", ".manifest", ".txt")
_HEAD_LINES = 50
_KNOWN = (
    f"A corpus is a LibriSpeech folder; a manifest with lines like {EXAMPLE}; a Kaldi data folder; audio with a "
    "same-named .txt, .srt, .vtt or .TextGrid; a CSV or TSV table; STM; tar or Parquet shards; lhotse cuts; a Sphinx "
    ".transcription; or one folder per label."
)


def read_layout(path: Path, problems: Problems, column: str | None) -> Iterator[Utterance]:
    read = _read_folder if os.path.isdir(path) else _read_file  # noqa: PTH112 - Path's own may raise.
    return read(path, problems, column)


def _read_file(path: Path, problems: Problems, column: str | None) -> Iterator[Utterance]:
    suffix = path.suffix.lower()
    if is_transcript(path):
        return read_librispeech([path], files_under(path.parent), problems)
    if is_transcription(path):
        return read_sphinx(path, problems)
    if is_wav_scp(path):
        return read_kaldi(path, problems)
    if is_audio(path) or suffix in (*subtitles.SUFFIXES, textgrid.SUFFIX):
        return _read_pair(path, problems, column)
    if suffix == ".stm":
        return read_turns([path], problems)
    if suffix in shards.SUFFIXES:
        return read_shards(shards.shards_named(path), problems, column)
    if path.name.lower().endswith((".tar.gz", ".tgz")):
        raise DataError(f"{path} is compressed, so its recordings cannot be reached one by one. Run gunzip on it.")
    if suffix in (".xls", ".xlsx", ".ods"):
        raise DataError(f"{path}: {suffix} files are not read. Save the table as CSV in UTF-8.")
    # The file is opened once, so that it may be a pipe. Its content counts for more than its name.
    rest = read_lines(path)
    head = list(islice(rest, _HEAD_LINES))
    if is_json(head) or first_object(head) or (suffix in (".json", ".jsonl") and not _is_table(head)):
        return _read_json(path, chain(head, rest), problems, column)
    if suffix in table.SUFFIXES or _is_table(head, column) or _starts_with_recordings(head):
        if not (rows := table.read_table(path, [*head, *rest], "corpus", problems, column)):
            raise DataError(f"{path}: found no header with a column of recordings and one of texts. {_HEADER_ADVICE}")
        return read_listed(rows, problems)
    if path.name == "text" and (wav_scp := Finder([path.parent]).file("wav.scp")):
        return read_kaldi(wav_scp, problems)
    if suffix == ".txt" and Finder([path.parent]).file(path.stem):
        return _read_pair(path, problems, column)
    if any(line.strip() for _, line in head):
        raise DataError(f"{path} is not in a known corpus layout. {_KNOWN} Is it a table? {_HEADER_ADVICE}")
    return iter(())


def _read_json(
    path: Path, lines: Iterable[tuple[int, str]], problems: Problems, column: str | None
) -> Iterator[Utterance]:
    objects = read_objects(lines)
    head = list(islice(objects, _HEAD_LINES))
    first = next((row for _, row in head if isinstance(row, dict)), {})
    if "audiofilepath" not in map(plain_name, first):
        if is_cut(first):
            return read_cuts(path, chain(head, objects), problems)
        if is_half_of_cuts(first) and not _lists_utterances(first):
            raise DataError(f"{path} has lhotse's recordings or supervisions. Join the two with `lhotse cut simple`.")
    with Problems(None).at(path, head[0][0] if head else 1):
        rows = Table(path, chain(head, objects), "corpus", column=column)
        if first and not (rows.columns.audio or rows.columns.id):
            raise DataError(f'there is no "audio_filepath" among the keys {list(first)}. Write lines like {EXAMPLE}.')
    return read_listed(rows, problems)


def _read_pair(path: Path, problems: Problems, column: str | None) -> Iterator[Utterance]:
    if not os.path.isfile(path):  # noqa: PTH113 - Path.is_file raises where access is denied.
        raise DataError(f"Cannot read {path}: there is no such file. Check the path.")
    files = sorted(path.parent.iterdir())
    own, grids = (
        [one for one in pair_files(files, textgrids=textgrids) if path in one.recordings + one.transcripts]
        for textgrids in (False, True)
    )
    use_grids = not any(one.paired for one in own) and any(one.transcripts for one in grids)
    return read_pairs(path.parent, grids if use_grids else own, problems, column)


def _read_folder(folder: Path, problems: Problems, column: str | None) -> Iterator[Utterance]:
    files = files_under(folder)
    if transcripts := [file for file in files if is_transcript(file)]:
        return read_librispeech(transcripts, files, problems)
    groups = pair_files(files)
    paired = {file for group in groups if group.paired for file in group.transcripts}
    lists = _find_lists(folder, [file for file in files if file not in paired])
    recordings = [file for file in files if is_audio(file)]
    _require_one(folder, lists, "lists of utterances")
    if lists and paired:
        raise DataError(
            f"{folder} could be read from {lists[0]}, or from transcripts such as {min(paired)}. "
            f"Name that list, or move it out of the folder to use the transcripts."
        )
    if lists:
        return _read_only_list(lists[0], recordings, problems, column)
    if paired:
        return read_pairs(folder, groups, problems)
    # These are often made from a corpus and kept with it, so they count only where there is nothing else.
    if turns := [file for file in files if file.suffix.lower() == ".stm"]:
        _require_one(folder, list(dict.fromkeys(file.parent for file in turns)), "folders of STM files")
        return read_turns(turns, problems)
    if any(file.suffix.lower() == textgrid.SUFFIX for file in files) and recordings:
        return read_pairs(folder, pair_files(files, textgrids=True), problems, column)
    if (sets := shards.shard_sets(files)) and not recordings:
        _require_one(folder, list(sets), "sets of shards")
        return read_shards(next(iter(sets.values())), problems, column)
    # Transcripts that were not understood must not turn the folders of speakers into labels.
    if tables := [file for file in files if file.suffix.lower() in table.SUFFIXES]:
        head = list(islice(read_lines(tables[0]), _HEAD_LINES))
        if len(tables) == 1 and (_starts_with_recordings(head) or _is_table(head, column)):
            return _read_only_list(tables[0], recordings, problems, column)
        raise DataError(f"{tables[0]} names no recordings and texts. {_HEADER_ADVICE} Or move it out of {folder}.")
    if recordings and any(file.parent != folder for group in groups for file in group.transcripts):
        return read_pairs(folder, groups, problems)
    if len(top_folders(folder, recordings)) > 1:  # One subfolder alone is only where the audio is kept.
        return read_labels(folder, recordings, problems)
    hint = next((f" If you mean {file}, name it." for file in files if file.suffix.lower() in _LIST_SUFFIXES), "")
    raise DataError(f"{folder} is not in a known corpus layout. {_KNOWN}{hint}")


def _require_one(folder: Path, choices: list[Path], what: str) -> None:
    """They are often a training and a test set, so none is picked for the user, nor are they joined."""
    if len(choices) > 1:
        names = ", ".join(map(str, choices[:8])) + ", ..." * (len(choices) > 8)
        quoted = ", in quotes" * ("*" in names)
        raise DataError(f"{folder} holds {len(choices)} {what}. Name the one that you mean{quoted}: {names}")


def _read_only_list(path: Path, recordings: list[Path], problems: Problems, column: str | None) -> Iterator[Utterance]:
    """A folder was named, so its recordings that the list lacks are worth a word."""
    unlisted = {os.path.realpath(recording): recording for recording in recordings}
    for utterance in _read_file(path, problems, column):
        if unlisted:
            unlisted.pop(os.path.realpath(utterance.audio.path), None)
        yield utterance
    problems.unlisted(list(unlisted.values()), str(path))


def _find_lists(folder: Path, files: list[Path]) -> list[Path]:
    """The files that list utterances."""
    # Kaldi keeps copies of a data folder's parts inside it, under split4/ and the like.
    if own := [file for file in files if is_wav_scp(file) and file.parent == folder]:
        files = [file for file in files if not is_wav_scp(file)] + own
    files = [file for file in files if file.parent != folder / NEMO_PARTS]  # NeMo does the same with its manifest.
    return [file for file in files if is_wav_scp(file) or is_transcription(file) or _is_list(file)]


def _is_list(path: Path) -> bool:
    if path.suffix.lower() in _LIST_SUFFIXES and path.is_file():
        with suppress(DataError):
            head = list(islice(read_lines(path), _HEAD_LINES))
            return _lists_utterances(first_object(head)) or _is_table(head)
    return False


def _starts_with_recordings(head: Lines) -> bool:
    """As a table without a header does."""
    cells = [re.split("[\t,;|]", line, maxsplit=1) for _, line in filled_lines(head)]
    return bool(cells) and all(len(row) == 2 and AUDIO_SUFFIX.search(row[0].strip(' "')) for row in cells)


def _is_table(head: Lines, column: str | None = None) -> bool:
    start = next((line.lstrip() for _, line in head if line.strip()), "")
    return not start.startswith(("{", "[")) and table.find_header(head, "corpus", column) is not None


def _lists_utterances(first: dict[str, Any]) -> bool:
    """A folder may also hold results as JSON, so only these count."""
    return is_cut(first) or not {"audiofilepath", "filename"}.isdisjoint(map(plain_name, first))
