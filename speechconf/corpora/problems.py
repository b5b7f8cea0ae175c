"""What becomes of a faulty line, row or recording."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from speechconf.errors import DataError

logger = logging.getLogger(__name__)


class Problems:
    """Passes each problem to `on_problem`, so that reading goes on. Without one, the first raises."""

    def __init__(self, on_problem: Callable[[str], None] | None, audit: bool = True) -> None:
        self._on_problem = on_problem
        self.all_wanted = audit and on_problem is not None

    def report(self, message: str, path: Path | None = None, line: int | None = None) -> None:
        if path is not None:
            unit = "sample" if path.suffix.lower() in (".tar", ".parquet") else "line"
            message = f"{path}, {unit} {line}: {message}"
        if self._on_problem is None:
            raise DataError(message) from None
        self._on_problem(message)

    @contextmanager
    def at(self, path: Path | None = None, line: int | None = None) -> Iterator[None]:
        """Report a `DataError` of the block, and skip the rest of it. Give no place if the error names its own."""
        try:
            yield
        except DataError as error:
            self.report(str(error), path, line)

    def unlisted(self, recordings: Sequence[Path], listing: str) -> None:
        """Recordings that a list leaves out. People shorten a list to take a subset, so this alone never raises."""
        if self.all_wanted:
            for recording in recordings:
                self.report(f"{recording} has no usable line in {listing}. Give it one, or move the recording away.")
        elif recordings:
            logger.warning(
                "Recordings left out, as not in %s: %d, such as %s.", listing, len(recordings), recordings[0]
            )


class Ids:
    """Keeps the ids of one file's lines unique."""

    def __init__(self) -> None:
        self._lines: dict[str, int] = {}

    def given(self, name: str, line: int) -> str:
        if name in self._lines:
            raise DataError(f"the id {name!r} is also that of line {self._lines[name]}. Give each line its own id.")
        self._lines[name] = line
        return name

    def default(self, stem: str, line: int) -> str:
        """Excerpts of one file, and files of one name in different folders, need ids of their own."""
        return self.given(f"{stem}:{line}" if stem in self._lines else stem, line)
