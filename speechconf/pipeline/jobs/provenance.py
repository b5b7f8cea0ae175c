"""Knows which files in an output folder are our results, and what each was made from.

Each process appends to a log of its own in a hidden folder, so ranks on several machines never write one file.
A result is logged before it takes its name. The logs hold names and digests, and travel with a copy of the folder.
"""

import hashlib
import json
import os
import uuid
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple

from speechconf.errors import DataError
from speechconf.system import progress
from speechconf.system.atomic import new_file

LOGS = ".speechconf"


class Origin(NamedTuple):
    """A recording as it was when the job was planned, and the `fingerprint` of the model and the options."""

    name: str
    path: Path
    stamp: str
    settings: str


class _Record(NamedTuple):
    content: str
    audio: str
    stamp: str
    settings: str


def fingerprint(*values: object) -> str:
    return hashlib.sha256(ascii(values).encode()).hexdigest()[:32]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def stamp(path: Path) -> str:
    """While it stays the same, so does the file, which then need not be read."""
    status = path.stat()
    return fingerprint(status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def model_fingerprint(model: str) -> str:
    from speechconf.engines.ort.cache import model_digest
    from speechconf.store import open_model

    stored = open_model(model)
    return fingerprint(model_digest(stored), stored.tokenizer and bytes(stored.tokenizer))


class Results:
    """The results in a folder. With `overwrite`, ours are made again. No other file is ever replaced."""

    def __init__(self, folder: Path, overwrite: bool = False) -> None:
        self.folder, self._overwrite = folder, overwrite
        self._log = folder / LOGS / f"{uuid.uuid4().hex}.jsonl"
        self._records: dict[str, set[_Record]] = defaultdict(set)
        self._sizes: dict[Path, int] = {}
        self._read_logs()

    def is_finished(self, result: Path, origin: Origin) -> bool:
        """Raises if the name is taken by a file that must stay."""
        if not os.path.isfile(result):  # noqa: PTH113 - Path's own test may raise.
            return False
        if not self._records_of(result):
            self._read_logs()  # Another job may have written it just now.
        if not (records := self._records_of(result)):
            raise DataError(
                f"{result} is not a result of speechconf, and stays. Move it, or name another --output-dir."
            )
        if self._overwrite:
            return False
        content = file_digest(result)
        records = {record for record in records if record.content == content} or records  # A user may correct it.
        audio = next((record.audio for record in records if record.stamp == origin.stamp), None)
        audio = audio or file_digest(origin.path)
        records = {record for record in records if record.audio == audio}
        if any(record.settings == origin.settings for record in records):
            return True
        cause = "another model or other options" if records else f"another recording than {origin.name} is now"
        raise DataError(f"{result} is the result of {cause}. Name another --output-dir, or add --overwrite.")

    def write(self, result: Path, origin: Origin, pieces: Iterable[str]) -> None:
        with new_file(result) as file:
            file.writelines(pieces)
            file.flush()
            self.is_finished(result, origin)  # Another job, or the user, may have taken the name meanwhile.
            self._keep_corrections(result)
            audio = file_digest(origin.path) if stamp(origin.path) == origin.stamp else "changed while it was read"
            record = _Record(file_digest(Path(file.name)), audio, origin.stamp, origin.settings)
            self._log.parent.mkdir(exist_ok=True)
            with self._log.open("a", encoding="ascii") as log:
                log.write("\n" + json.dumps([self._name(result), *record]))

    def _keep_corrections(self, result: Path) -> None:
        is_there = self._overwrite and os.path.isfile(result)  # noqa: PTH113
        if is_there and file_digest(result) not in {record.content for record in self._records_of(result)}:
            names = (result.with_name(f"{result.name}.edited{number or ''}") for number in count())
            kept = result.rename(next(name for name in names if not name.exists()))
            progress.note(f"{result} had been edited, and is kept as {kept.name}")

    def _name(self, result: Path) -> str:
        return result.relative_to(self.folder).as_posix()

    def _records_of(self, result: Path) -> set[_Record]:
        return self._records.get(self._name(result), set())

    def _read_logs(self) -> None:
        for log in (self.folder / LOGS).glob("*.jsonl"):
            if self._sizes.get(log) == (size := log.stat().st_size):
                continue
            self._sizes[log] = size
            for line in log.read_bytes().splitlines():
                with suppress(ValueError, TypeError):  # A kill or a full disk has cut the line short.
                    name, *record = json.loads(line)
                    self._records[name].add(_Record(*record))
