"""The ids, times and names that layouts have in common. Errors give the cause: the caller adds the place."""

import json
from typing import Any

from speechconf.errors import DataError

MAX_SECONDS = 1e9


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


def json_name(entry: dict[str, Any], key: str) -> str | None:
    """An optional id or label, which tables often export as a number."""
    if (value := entry.get(key)) is None or type(value) is str:
        return value or None
    if type(value) in (int, float):
        return str(value)
    raise DataError(f'"{key}" is {json.dumps(value)}. Write it as a string, in double quotes.')


def json_seconds(entry: dict[str, Any], key: str) -> float | None:
    if (value := entry.get(key)) is None:
        return None
    if type(value) not in (int, float) or not 0 <= value < MAX_SECONDS:
        raise DataError(f'"{key}" is {json.dumps(value)}. Write seconds from 0 up, unquoted, such as 1.5.')
    return float(value)
