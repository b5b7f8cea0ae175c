"""Files and folders that appear whole or not at all."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from speechconf.errors import UsageError, WriteError


@contextmanager
def _draft_beside(path: Path) -> Iterator[Path]:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield path.with_name(f".{uuid.uuid4().hex}.partial")
    except OSError as error:
        raise WriteError(f"Cannot write {path}: {error.strerror or error}") from error


def _sync(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())


@contextmanager
def _file_draft(path: Path) -> Iterator[Path]:
    with _draft_beside(path) as draft:
        try:
            yield draft
            _sync(draft)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


@contextmanager
def new_file(path: Path) -> Iterator[TextIO]:
    """A text file to write, which takes the place of `path` if the block ends without an error."""
    with _file_draft(path) as draft, draft.open("w", encoding="utf-8", errors="backslashreplace") as file:
        yield file


def write_bytes(path: Path, content: bytes) -> None:
    with _file_draft(path) as draft:
        draft.write_bytes(content)


def copy_file(source: Path, path: Path) -> None:
    with _file_draft(path) as draft:
        shutil.copyfile(source, draft)


def check_replaceable(path: Path, overwrite: bool) -> None:
    """Refuse an output file before the work that would fill it."""
    if path.is_dir():
        raise UsageError(f"{path} is a folder. Name a file to write.")
    if path.exists() and not overwrite:
        raise UsageError(f"{path} already exists. Name a new file, or add --overwrite.")


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """A folder to fill, which becomes `path` if the block ends without an error. Nothing is overwritten."""
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise UsageError(f"{path} already exists and is not an empty folder. Name a new one.")
    with _draft_beside(path.resolve()) as draft:
        try:
            draft.mkdir()
            yield draft
            for name in filter(Path.is_file, draft.rglob("*")):
                _sync(name)
            draft.replace(path.resolve())
        finally:
            shutil.rmtree(draft, ignore_errors=True)
