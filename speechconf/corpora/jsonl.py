"""JSON Lines, one object at a time."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from speechconf.corpora.problems import Problems
from speechconf.errors import DataError

EXAMPLE = '{"audio_filepath": "a.wav", "text": "hello"}'
_DECODER = json.JSONDecoder(strict=False)  # A tab typed into a text is harmless.

Objects = Iterator[tuple[int, dict[str, Any]]]


def read_objects(path: Path, lines: Iterable[tuple[int, str]], problems: Problems) -> Objects:
    for number, line in lines:
        try:
            entry = from_json(line, cache_strings="keys")  # Three times as fast as the standard library.
        except ValueError:
            entry = None
        if type(entry) is dict:
            yield number, entry
        elif line := line.strip():
            with problems.at(path, number):
                yield number, _parse(line)


def _parse(line: str) -> dict[str, Any]:
    if not line.startswith("{"):
        raise DataError(f"{line[:40]!r} is not a JSON object. A manifest has one object a line, like {EXAMPLE}.")
    try:
        entry: dict[str, Any] = _DECODER.decode(line)
    except (ValueError, RecursionError) as error:
        cause = f"{error.msg}: column {error.colno}" if isinstance(error, json.JSONDecodeError) else error
        raise DataError(f"not valid JSON ({cause}). Write one whole object a line, like {EXAMPLE}.") from None
    return entry
