"""Find the files that a corpus names, also where it was written on another system."""

import logging
import os
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path

from speechconf.audio import is_audio
from speechconf.errors import DataError

_SAMPLE_NAMES = 200

logger = logging.getLogger(__name__)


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
    """Keeps to the first of `roots` that holds any of a list's `names`, or else any file that is asked for.

    So a missing recording is never replaced by a file of the same name in another place.
    """

    def __init__(self, roots: Sequence[Path], names: Sequence[str] = ()) -> None:
        self._roots = list(roots)
        self._listing = cache(_listing)
        self.audio = lru_cache(maxsize=16_384)(self._audio)  # The excerpts of a recording each name it.
        names = [name for name in names[:: len(names) // _SAMPLE_NAMES + 1] if name and name[0] not in "/~"]
        for root in roots:
            if found := next((name for name in names if self._holds(root, name)), None):
                self._roots = [root]
                if root in folders_above(roots[0]) and not any("/" in name or "\\" in name for name in names):
                    logger.warning("Found %s not in %s but in %s, and so look for all there.", found, roots[0], root)
                break

    def _holds(self, root: Path, name: str) -> bool:
        try:
            return self._under(root, name) is not None
        except DataError:  # Several files fit.
            return True

    def _under(self, root: Path, name: str) -> Path | None:
        # Path.is_file raises where access is denied.
        path = root / name
        return path if os.path.isfile(path) else self._follow(root, Path(name.replace("\\", "/")).parts)  # noqa: PTH113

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
            if found := self._under(root, name):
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
