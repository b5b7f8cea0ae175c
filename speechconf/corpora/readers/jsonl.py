"""JSON objects: one a line, or indented, or in an array."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from pydantic_core import from_json

from speechconf.corpora.readers.record import Lines
from speechconf.corpora.readers.rows import Row
from speechconf.errors import DataError

EXAMPLE = '{"audio_filepath": "a.wav", "text": "hello"}'
MAX_ARRAY_CHARACTERS = 1_000_000_000

_DECODER = json.JSONDecoder(strict=False)  # A tab typed into a text is harmless.
_START = re.compile(r'\s*(\[\s*)?\{\s*"')
_CONTENT = re.compile(r"[^\s,\[\]]")


def is_json(head: Lines) -> bool:
    return bool(_START.match("".join(islice((line[:100] for _, line in head if line.strip()), 3))))


def read_objects(lines: Iterable[tuple[int, str]]) -> Iterator[Row]:
    """JSON Lines are streamed, and a faulty one spoils no other."""
    lines = iter(lines)
    head = list(islice(lines, 50))
    first, second = [*(line.strip() for _, line in head if line.strip()), "", ""][:2]
    if first.startswith("[") or (first.startswith("{") and not first.endswith("}") and not second.startswith("{")):
        yield from _document(chain(head, lines))
        return
    for number, line in chain(head, lines):
        try:
            entry = from_json(line, cache_strings="keys")  # Three times as fast as the standard library.
        except ValueError:
            entry = None
        if type(entry) is dict:
            yield number, entry
        elif line.lstrip().startswith("{"):
            yield from _document([(number, line)])
        elif line.strip():
            yield number, _not_an_object(line.strip())


def _document(lines: Iterable[tuple[int, str]]) -> Iterator[Row]:
    parts, size, number = [], 0, 0
    for at, line in lines:
        parts.append(line)
        number = number or at
        if (size := size + len(line)) > MAX_ARRAY_CHARACTERS:
            yield at, DataError(f"the JSON has over {MAX_ARRAY_CHARACTERS:,} characters. Write one object a line.")
            return
    text, counted, end = "\n".join(parts), 0, 0
    del parts
    # An array's brackets are passed over, so that each of its objects has its own line.
    while found := _CONTENT.search(text, end):
        number, counted = number + text.count("\n", counted, found.start()), found.start()
        try:
            value, end = _DECODER.raw_decode(text, counted)
        except (ValueError, RecursionError) as error:
            cause = f"{error.msg}: column {error.colno}" if isinstance(error, json.JSONDecodeError) else error
            yield number, DataError(f"not valid JSON ({cause}). Write one whole object a line, like {EXAMPLE}.")
            return
        yield number, value if isinstance(value, dict) else _not_an_object(text[counted:end])


def _not_an_object(text: str) -> DataError:
    return DataError(f"{text[:40]!r} is not a JSON object. A manifest has one object a line, like {EXAMPLE}.")


def first_object(head: Lines) -> dict[str, Any]:
    return next((row for _, row in read_objects(head) if isinstance(row, dict)), {})
