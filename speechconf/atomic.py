"""Files and folders that appear whole or not at all."""

import os
import platform
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import TextIO

from speechconf.errors import UsageError, WriteError


def hold(folder: Path, stack: ExitStack, *, alone: bool = False, wait: bool = False) -> bool:
    """Lock a folder until `stack` closes or the process dies. Any number may hold it, unless one does so `alone`."""
    with suppress(OSError, ImportError):  # Not every file system or platform has locks.
        import fcntl

        stack.callback(os.close, descriptor := os.open(folder, os.O_RDONLY))
        fcntl.flock(descriptor, (fcntl.LOCK_EX if alone else fcntl.LOCK_SH) | (0 if wait else fcntl.LOCK_NB))
        return True
    return False


def remove_unless_held(folder: Path, paths: list[Path]) -> None:
    with ExitStack() as stack:
        for path in paths if hold(folder, stack, alone=True) else ():
            _remove(path)


def _remove(path: Path) -> None:
    with suppress(OSError):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()


@lru_cache(maxsize=1024)  # A job may write a million files into one folder.
def _clear_drafts(folder: Path) -> None:
    """Those of killed processes. A writer on another machine holds no lock here, so its drafts stay."""
    remove_unless_held(folder, list(folder.glob(f".{platform.node()}.{'[0-9a-f]' * 32}.partial")))


@contextmanager
def _draft(path: Path, folder: Path) -> Iterator[Path]:
    """A hidden name in `folder`, under which `path` is to be made."""
    try:
        with ExitStack() as stack:
            folder.mkdir(parents=True, exist_ok=True)
            _clear_drafts(folder)
            hold(folder, stack)
            stack.callback(_remove, draft := folder / f".{platform.node()}.{uuid.uuid4().hex}.partial")
            yield draft
    except OSError as error:
        raise WriteError(f"Cannot write {path}: {error.strerror or error}") from error


def _sync(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())


@contextmanager
def _file_draft(path: Path) -> Iterator[Path]:
    # A rename would replace a link, a pipe or a device itself, where the user means what is behind it.
    if os.path.exists(path) and not (path.is_file() or path.is_dir()):  # noqa: PTH110 - Path.exists may raise.
        yield path
        return
    target = Path(os.path.realpath(path)) if os.path.islink(path) else path  # noqa: PTH114
    with _draft(path, target.parent) as draft:
        yield draft
        _sync(draft)
        draft.replace(target)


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


def check_outputs(*wanted: Path | None, overwrite: bool | None = None) -> None:
    """Refuse the files that are to be written, before the work that would fill them.

    `overwrite` is None for a command that has no such option.
    """
    paths = [path for path in wanted if path]
    for path in paths:
        try:
            if path.is_dir():
                raise UsageError(f"{path} is a folder. Name a file to write.")
            if path.exists() and not overwrite:
                option = "" if overwrite is None else ", or add --overwrite"
                raise UsageError(f"{path} already exists. Name a new file{option}.")
            if sum(os.path.realpath(path) == os.path.realpath(other) for other in paths) > 1:
                raise UsageError(f"{path} is named for two results. Give each a file of its own.")
            if not path.exists():
                # Permissions do not tell of a read-only disk, so a file is tried in the nearest folder that exists.
                tempfile.TemporaryFile(dir=next(filter(Path.exists, path.absolute().parents))).close()
        except OSError as error:
            raise WriteError(f"Cannot write {path}: {error.strerror}. Name a file that you can write.") from None


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """A folder to fill, which becomes `path` if the block ends without an error. Nothing is overwritten."""
    _check_unused(path)
    target = Path(os.path.realpath(path))
    # A folder that is there stays: it may be the current one, or a container's volume, which cannot be replaced.
    is_there = target.is_dir()
    with _draft(path, target if is_there else target.parent) as draft:
        draft.mkdir()
        yield draft
        for name in filter(Path.is_file, draft.rglob("*")):
            _sync(name)
        _check_unused(path)
        for made in list(draft.iterdir()) if is_there else [draft]:
            made.replace(target / made.relative_to(draft))


def _check_unused(path: Path) -> None:
    if path.exists() and not (path.is_dir() and all(name.match(".*.partial") for name in path.iterdir())):
        raise UsageError(f"{path} already exists and is not an empty folder. Name a new one.")
