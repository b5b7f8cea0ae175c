"""Turn the files and folders that a user names into a list of recordings."""

import os
import re
from collections import deque
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath

from speechconf.errors import AudioError

_COMMON = "aac aif aiff flac m4a mp3 ogg opus sph wav"
_RARE = "ac3 aifc amr ape au caf m4b mka mp2 oga rf64 spx w64 wave weba wma wv"
_VIDEO = "3gp avi flv m2ts m4v mkv mov mp4 mpeg mpg mts mxf ogv ts webm wmv"
_EXTENSIONS = frozenset(f".{name}" for name in f"{_COMMON} {_RARE} {_VIDEO}".split())


@dataclass(frozen=True, slots=True)
class Recording:
    """A file, and the path that stands for it under an output folder."""

    path: Path
    relative: Path


def is_audio(path: Path) -> bool:
    return path.suffix.lower() in _EXTENSIONS


def find_recordings(arguments: Sequence[Path]) -> list[Recording]:
    """Files as given, even missing ones, and the recordings within folders in sorted order.

    `relative` starts at the deepest folder that holds all the arguments, so no two files share one.
    """
    paths, folders = [], set()
    for argument in arguments:
        if os.path.isdir(argument):  # noqa: PTH112 - Path.is_dir raises where access is denied.
            if not (found := list(filter(is_audio, files_under(argument)))):
                raise AudioError(
                    f"{argument} holds no file with an audio or video extension, such as .wav, .mp3 or .mp4. "
                    "Files with other extensions are read when they are named one by one"
                )
            paths += found
            folders.add(_absolute(argument))
        else:
            paths.append(argument)
            folders.add(_absolute(argument).parent)
    root = _common_folder(folders)
    return [Recording(path, _relative(_absolute(path), root)) for path in paths]


def _common_folder(folders: Collection[PurePath]) -> PurePath | None:
    """None for folders on several Windows drives."""
    candidates = next(([folder, *folder.parents] for folder in folders), [])
    return next((root for root in candidates if all(folder.is_relative_to(root) for folder in folders)), None)


def _relative(path: PurePath, root: PurePath | None) -> Path:
    if root is None:  # The drive's letter, or the server and its share, become folders.
        return Path(*re.findall(r"[^\\/:?]+", path.drive), *path.parts[1:])
    return Path(*path.parts[len(root.parts) :])


def _absolute(path: Path) -> Path:
    # Unlike Path.resolve, this removes ".." and still keeps the names of links, which are the user's names.
    return Path(os.path.abspath(path))  # noqa: PTH100


def files_under(folder: Path) -> list[Path]:
    """Every file that is not hidden, at any depth, in sorted order."""
    # Corpora are often put together from links, so they are followed: last, and never upwards or to a folder twice.
    files, waiting, seen = [], deque([folder]), set(folder.resolve().parents)
    while waiting:
        if (real := (current := waiting.popleft()).resolve()) in seen:
            continue
        seen.add(real)
        try:
            entries = sorted(os.scandir(current), key=lambda entry: entry.name)
        except OSError as error:
            raise AudioError(f"Cannot search {current}: {error.strerror}") from error
        for entry in entries:
            if entry.name.startswith("."):
                continue
            if entry.is_dir(follow_symlinks=False):
                waiting.appendleft(current / entry.name)
            elif entry.is_symlink() and os.path.isdir(entry):  # noqa: PTH112 - The others raise on a link to itself.
                waiting.append(current / entry.name)
            else:
                files.append(current / entry.name)
    return sorted(files, key=lambda path: path.parts)
