"""Tar and Parquet files that hold their audio. Nothing is unpacked: each recording is read where it lies."""

import io
import json
import re
import tarfile
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from itertools import chain, islice
from pathlib import Path
from typing import Any

from speechconf.corpora.readers.columns import MEMBER, Role, is_audio_column, is_time
from speechconf.corpora.readers.jsonl import first_object
from speechconf.corpora.readers.lines import AUDIO_SUFFIX
from speechconf.corpora.readers.rows import SAMPLE_ROWS, Row, Table
from speechconf.errors import AudioError, DataError, UsageError
from speechconf.text.files import decoded_lines

SUFFIXES = (".tar", ".parquet")
# A recording in a tar file, or a Parquet file's row group, is held in memory whole.
MAX_AUDIO_BYTES = 2**31
MAX_TEXT_BYTES = 2**24
MAX_TAR_MEMBERS = 1_000_000

_CACHE_BYTES = 2**28
_row_groups: dict[tuple[object, ...], Any] = {}  # The one that was used last comes last.
_row_groups_lock = threading.Lock()


@dataclass(frozen=True, slots=True)
class TarMember:
    path: Path
    name: str
    offset: int
    size: int

    def open(self) -> io.BytesIO:
        if self.size > MAX_AUDIO_BYTES:
            raise AudioError(f"it has over {MAX_AUDIO_BYTES >> 30} GiB. Unpack it, and list it in a manifest")
        with self.path.open("rb") as file:
            file.seek(self.offset)
            return io.BytesIO(file.read(self.size))


@dataclass(frozen=True, slots=True)
class ParquetMember:
    path: Path
    column: str
    group: int
    row: int

    @property
    def name(self) -> str:
        return f"{self.column}/{self.group}/{self.row}"

    def open(self) -> io.BytesIO:
        try:
            values = _row_group(self.path, self.column, self.group)
        except DataError as error:
            raise AudioError(str(error)) from None
        value = values[self.row].as_py() if self.row < len(values) else None
        if not isinstance(data := value.get("bytes") if isinstance(value, dict) else value, bytes):
            raise AudioError("that row holds no audio")
        return io.BytesIO(data)


def shard_table(path: Path, role: Role, column: str | None) -> Table:
    """A row for each recording. One whose audio is inside has it under `MEMBER`, and its name under "audio"."""
    rows = _tar_rows(path) if path.suffix.lower() == ".tar" else _parquet_rows(path)
    sample = list(islice(rows, SAMPLE_ROWS))
    try:
        return Table(path, chain(sample, rows), role, sample, column=column)
    except DataError as error:
        raise DataError(f"{path}: {error}") from None


def shard_sets(paths: Iterable[Path]) -> dict[Path, list[Path]]:
    """Shards whose names differ only in their last number belong together. Each set is under a pattern for it."""
    sets = defaultdict(list)
    for path in paths:
        if path.suffix.lower() in SUFFIXES:
            stem = re.sub(r"\d+-of-\d+.*$|\d+$", "*", path.stem, count=1)
            sets[path.with_stem(stem)].append(path)
    return sets


def shards_named(path: Path) -> list[Path]:
    """One file, or those that fit a * in its name."""
    return (sorted(path.parent.glob(path.name)) if "*" in path.name else []) or [path]


class Members:
    """Finds the members that one manifest names. Its lines may come in any order, so each tar file's index is kept."""

    def __init__(self) -> None:
        self._tar_index = cache(_tar_index)

    def find(self, path: Path, name: str) -> TarMember | ParquetMember:
        if path.suffix.lower() == ".parquet":
            if found := re.fullmatch(r"(.+)/(\d{1,9})/(\d{1,9})", name):
                return ParquetMember(path, found[1], int(found[2]), int(found[3]))
        elif member := self._tar_index(path)[0].get(name):
            return member
        raise DataError(f"{path} does not hold {name!r}. Check that it is the right shard, and complete.")


def _tar_index(path: Path) -> tuple[dict[str, TarMember], str | None]:
    """The files by name, as far as they can be read, and why the rest cannot."""
    members: dict[str, TarMember] = {}
    fault = "the tar file is damaged or cut short from here on. Copy or download it again."
    try:
        with path.open("rb") as file, tarfile.open(fileobj=file, mode="r:") as archive:
            for count, info in enumerate(archive):
                if count == MAX_TAR_MEMBERS:
                    return members, f"the tar file has over {MAX_TAR_MEMBERS:,} members. Divide it into shards."
                if info.isfile() and not info.issparse():
                    if (name := info.name.removeprefix("./")) in members:
                        return members, f"the tar file holds {name!r} twice. Give each file its own name."
                    members[name] = TarMember(path, name, info.offset_data, info.size)
            file.seek(archive.offset)  # tarfile takes a damaged header for the end.
            return members, None if file.read(tarfile.BLOCKSIZE) == bytes(tarfile.BLOCKSIZE) else fault
    except (tarfile.TarError, ValueError, OverflowError, OSError) as error:
        if not members:
            cause = getattr(error, "strerror", None) or error
            raise DataError(f"Cannot read {path}: {cause}. Give a whole tar file, without compression.") from None
        members.popitem()  # It may be the one that is cut short.
        return members, fault


def _tar_rows(path: Path) -> Iterator[Row]:
    """As WebDataset has it, the files of one sample have the same name up to its first dot."""
    members, fault = _tar_index(path)
    samples = defaultdict(list)
    for name, member in members.items():
        folder, _, base = name.rpartition("/")
        if not base.startswith("."):
            samples[f"{folder}/{base.partition('.')[0]}".lstrip("/")].append(member)
    if not any(name.lower().endswith((".txt", ".json", ".cls")) for name in members):
        raise DataError(f"{path} holds no .txt or .json beside its recordings. If it is NeMo's, name its manifest.")
    for number, (key, files) in enumerate(samples.items(), start=1):
        try:
            yield number, _sample(key, files)
        except DataError as error:
            yield number, error
    if fault:
        yield len(samples) + 1, DataError(fault)


def _sample(key: str, files: list[TarMember]) -> dict[str, Any]:
    recordings = [file for file in files if AUDIO_SUFFIX.search(file.name)]
    if len(recordings) != 1:
        raise DataError(f"the sample {key!r} has {len(recordings)} recordings. Give it one, beside its .txt or .json.")
    parts = {}
    for file in files:
        if (kind := file.name.rpartition(".")[2].lower()) in ("json", "txt", "cls"):
            if file.size > MAX_TEXT_BYTES or kind in parts:
                raise DataError(f"{file.name} is a second .{kind}, or has over {MAX_TEXT_BYTES >> 20} MiB. Remove it.")
            parts[kind] = list(decoded_lines(io.BufferedReader(file.open()), file.name))
    row = first_object(parts.get("json", []))
    for kind, name in ("txt", "text"), ("cls", "label"):
        if kind in parts:
            row[name] = " ".join(line for _, line in parts[kind])
    return {"id": key} | _with_audio(row, recordings[0].name, recordings[0])


def _with_audio(row: dict[str, Any], name: str, member: object) -> dict[str, Any]:
    # The audio is already cut out. Other paths and times only say where it came from.
    kept = {key: value for key, value in row.items() if key == "duration" or not (is_time(key) or is_audio_column(key))}
    return kept | {"audio": name, MEMBER: member}


@contextmanager
def _parquet(path: Path) -> Iterator[Any]:
    try:
        import pyarrow.parquet
    except ImportError:
        raise UsageError(f"Reading {path} takes pyarrow. Install it with: pip install pyarrow") from None
    try:
        with path.open("rb") as source, pyarrow.parquet.ParquetFile(source) as file:
            yield file
    except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
        cause = getattr(error, "strerror", None) or str(error).strip()[:200]
        raise DataError(f"Cannot read {path}: {cause}. Give a whole Parquet file.") from None


def _parquet_rows(path: Path) -> Iterator[Row]:
    with _parquet(path) as file:
        leaves = [file.schema.column(index) for index in range(len(file.schema))]
        binary = [
            leaf.path for leaf in leaves if leaf.physical_type == "BYTE_ARRAY" and leaf.logical_type.type == "NONE"
        ]
        columns = [name.removesuffix(".bytes") for name in binary]
        if len(columns := [name for name in columns if is_audio_column(name)] or columns) > 1:
            raise DataError(f"{path} has audio in the columns {', '.join(columns)}. Name just one of them 'audio'.")
        # Lists, such as the times of words, are left unread, as the audio is.
        wanted = [leaf.path for leaf in leaves if leaf.path not in binary and not leaf.max_repetition_level]
        classes, number = _class_names(file.schema_arrow.metadata), 0
        for group in range(file.num_row_groups):
            _check_group(file, path, group)
            for index, row in enumerate(file.read_row_group(group, wanted, use_threads=False).to_pylist()):
                number += 1
                for key, names in classes.items():
                    if type(row.get(key)) is int:
                        row[key] = names[row[key]] if 0 <= row[key] < len(names) else None
                if columns:
                    name = audio.get("path") if isinstance(audio := row.pop(columns[0], None), dict) else None
                    row = _with_audio(
                        row, name or f"{path.stem}-{number}", ParquetMember(path, columns[0], group, index)
                    )
                yield number, row


def _class_names(metadata: dict[bytes, bytes] | None) -> dict[str, list[str]]:
    """Hugging Face stores a class as a number, and the names beside the table."""
    with suppress(ValueError, KeyError, TypeError, AttributeError, RecursionError):
        features = json.loads((metadata or {})[b"huggingface"])["info"]["features"]
        return {key: list(one["names"]) for key, one in features.items() if isinstance(one, dict) and "names" in one}
    return {}


def _check_group(file: Any, path: Path, group: int) -> None:
    if group >= file.num_row_groups or file.metadata.row_group(group).total_byte_size > MAX_AUDIO_BYTES:
        limit = f"{MAX_AUDIO_BYTES >> 30} GiB"
        raise DataError(f"Row group {group} of {path} is missing or has over {limit}. Write it with smaller groups.")


def _row_group(path: Path, column: str, group: int) -> Any:
    """Parquet gives no less than a group's column at once, so the latest ones are kept for their other rows."""
    key = path, (stat := path.stat()).st_mtime_ns, stat.st_size, column, group
    with _row_groups_lock:
        if (values := _row_groups.pop(key, None)) is None:
            with _parquet(path) as file:
                _check_group(file, path, group)
                table = file.read_row_group(group, [column], use_threads=False)
            if not table.num_columns:
                raise DataError(f"there is no column {column!r}")
            values = table.column(0)
            while len(_row_groups) > 1 and sum(one.nbytes for one in _row_groups.values()) > _CACHE_BYTES:
                del _row_groups[next(iter(_row_groups))]
        _row_groups[key] = values
        return values
