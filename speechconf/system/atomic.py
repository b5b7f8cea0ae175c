"""Files and folders that appear whole or not at all."""

import gzip
import io
import os
import platform
import shutil
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import TextIO

from speechconf.errors import UsageError, WriteError

DRAFTS = ".*.partial"
_STREAM_FOLDERS = Path("/dev"), Path("/dev/fd"), Path("/proc/self/fd")
_ABANDONED_SECONDS = 24 * 3600


def hold(folder: Path, stack: ExitStack, *, alone: bool = False, wait: bool = False) -> bool | None:
    """Lock a folder until `stack` closes or the process dies. The lock is shared, or exclusive if `alone`.

    Returns whether it was taken, or None where folders cannot be locked: on Windows and some network file systems.
    """
    try:
        import fcntl

        stack.callback(os.close, descriptor := os.open(folder, os.O_RDONLY))
        fcntl.flock(descriptor, (fcntl.LOCK_EX if alone else fcntl.LOCK_SH) | (0 if wait else fcntl.LOCK_NB))
    except BlockingIOError:
        return False
    except (OSError, ImportError):
        return None
    return True


def remove_unless_held(folder: Path, paths: list[Path]) -> None:
    """Remove `paths` unless a process has locked `folder`. Without locks, only long unchanged partial files go."""
    with ExitStack() as stack:
        locked = hold(folder, stack, alone=True) if paths else False
        for path in paths:
            if locked or (locked is None and _is_abandoned(path)):
                _remove(path)


def _is_abandoned(path: Path) -> bool:
    with suppress(OSError):
        changed = max(part.lstat().st_mtime for part in (path, *path.rglob("*")))
        return path.match(DRAFTS) and time.time() - changed > _ABANDONED_SECONDS
    return False


def _remove(path: Path) -> None:
    with suppress(OSError):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()


@lru_cache(maxsize=1024)  # A job may write a million files into one folder.
def _clear_drafts(folder: Path) -> None:
    """Remove the partial files of killed processes. Those of other machines stay, since their locks may not show."""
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
    # A pipe, a device or /dev/stdout is added to. A link is replaced, since others may share what is behind it.
    is_stream = path.parent in _STREAM_FOLDERS or not (os.path.isfile(path) or os.path.isdir(path))  # noqa: PTH112, PTH113
    if is_stream and os.path.exists(path):  # noqa: PTH110 - Path's own tests may raise.
        yield path
        return
    with _draft(path, path.parent) as draft:
        yield draft
        _sync(draft)
        draft.replace(path)


@contextmanager
def new_file(path: Path) -> Iterator[TextIO]:
    """A text file to write, which takes the place of `path` if the block ends without an error. `.gz` is gzipped."""
    with _file_draft(path) as draft, draft.open("ab") as raw:
        binary = gzip.GzipFile("", "wb", 3, raw, mtime=0) if path.suffix.lower() == ".gz" else raw
        with io.TextIOWrapper(binary, "utf-8", "backslashreplace") as file:
            yield file


def write_bytes(path: Path, content: bytes) -> None:
    with _file_draft(path) as draft, draft.open("ab") as file:
        file.write(content)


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
            with suppress(FileNotFoundError):
                path.lstat()  # Path's own tests take a name that is too long for one that is free.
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
    if path.exists() and not is_empty(path):
        raise UsageError(f"{path} already exists and is not an empty folder. Name a new one.")


def is_empty(folder: Path) -> bool:
    """Whether it holds nothing but what a file manager, a new disk or a killed process has left."""
    ignored = (".DS_Store", "lost+found", DRAFTS)
    return folder.is_dir() and all(any(map(path.match, ignored)) for path in folder.iterdir())
