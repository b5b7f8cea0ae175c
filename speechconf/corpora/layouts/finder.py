"""Find the files that a corpus names, also where it was written on another system."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path

from speechconf.audio import is_audio
from speechconf.errors import DataError


def folded(name: str) -> str:
    """A name as Windows and macOS compare it: whatever its letter case, and however its accents are composed."""
    return unicodedata.normalize("NFC", name).casefold()


def folders_above(folder: Path) -> list[Path]:
    """The folders that hold `folder`, the nearest first, and as relative as it is."""
    depth = len(folder.resolve().parents)
    return [Path(os.path.normpath(folder.joinpath(*[".."] * steps))) for steps in range(1, depth + 1)]


def usual_roots(folder: Path) -> list[Path]:
    """Where a list's relative paths may start: its folder, a corpus's root above it, or the working directory."""
    return [folder, *folders_above(folder), Path()]


class Finder:
    """Looks under each of `roots` in turn, and keeps to the first that holds a file.

    So a missing recording is never replaced by a file of the same name in another place.
    """

    def __init__(self, roots: Sequence[Path]) -> None:
        self._roots = list(roots)
        self._listing = cache(_listing)
        self.audio = lru_cache(maxsize=16_384)(self._audio)  # The excerpts of a recording each name it.

    def _audio(self, name: str) -> Path:
        """The recording `name`, which may lack its extension."""
        if not name:
            raise DataError("no recording is named. Give the path of the audio file.")
        if found := self.file(name):
            return found
        if "://" in name:
            raise DataError(f"{name!r} is a URL, and nothing is downloaded. Save the audio, and give its path.")
        where = "" if Path(name).is_absolute() else f" from {self._roots[0].absolute()}"
        raise DataError(f"found no recording {name!r}{where}. Correct the path, or remove the line.")

    def file(self, name: str) -> Path | None:
        name = os.path.expanduser(name)  # noqa: PTH111 - Path's own raises on a file named "~a.wav".
        for root in self._roots:
            path = root / name
            # Path.is_file raises where access is denied.
            found = path if os.path.isfile(path) else self._follow(root, Path(name.replace("\\", "/")).parts)  # noqa: PTH113
            if found:
                if not name.startswith("/"):
                    self._roots = [root]
                return found
        return None

    def _follow(self, path: Path, parts: Sequence[str]) -> Path | None:
        for index, part in enumerate(parts, start=1):
            if index < len(parts) and os.path.isdir(path / part):  # noqa: PTH112
                path /= part
                continue
            names = self._listing(path).get(folded(part), [])
            if index == len(parts):
                names = [name for name in names if os.path.isfile(path / name)]  # noqa: PTH113
            if not names:
                return None
            if len(names) > 1 and part not in names:
                raise DataError(f"{part!r} could be {' or '.join(names)} in {path}. Give the exact name, or keep one.")
            path /= part if part in names else names[0]
        return path if parts else None


def _listing(folder: Path) -> dict[str, list[str]]:
    """What is in `folder` by folded name, and its recordings by folded stem too."""
    listing = defaultdict(list)
    with suppress(OSError, ValueError):
        for path in sorted(folder.iterdir(), key=str):
            listing[folded(path.name)].append(path.name)
            if is_audio(path):
                listing[folded(path.stem)].append(path.name)
    return listing
