"""Manifests: JSON Lines with NeMo's keys."""

import json
import os
from pathlib import Path
from typing import Any

from speechconf.audio import Excerpt
from speechconf.corpora.utterance import Utterance
from speechconf.errors import DataError
from speechconf.text.files import read_lines

EXAMPLE = '{"audio_filepath": "a.wav", "text": "hello"}'
_KEYS = frozenset(("audio_filepath", "text", "id", "offset", "duration", "speaker"))
_MAX_SECONDS = 1e9
_DECODER = json.JSONDecoder(strict=False)  # A tab typed into a text is harmless.


def read_manifest(path: Path) -> list[Utterance]:
    folder = path.parent
    utterances = []
    lines_by_id: dict[str, int] = {}
    for number, line in read_lines(path):
        if not (line := line.strip()):
            continue
        try:
            entry = _parse(line)
            audio = _excerpt(entry, folder)
            if (name := _name(entry, "id")) is None:
                # Excerpts of one file, and files of one name in different folders, need ids of their own.
                name = audio.path.stem
                if name in lines_by_id:
                    name = f"{name}:{number}"
            if (first := lines_by_id.setdefault(name, number)) != number:
                raise DataError(f"the id {name!r} is also that of line {first}. Give each line its own id.")
            text = " ".join(_string(entry, "text").split())
            utterances.append(Utterance(name, audio, text, _name(entry, "speaker")))
        except DataError as error:
            raise DataError(f"{path}, line {number}: {error}") from None
    return utterances


def _parse(line: str) -> dict[str, Any]:
    if not line.startswith("{"):
        raise DataError(
            f"{line[:40]!r} is not a JSON object. A corpus is a LibriSpeech folder, or a manifest file "
            f"with one object a line, like {EXAMPLE}."
        )
    try:
        entry = _DECODER.decode(line)
    except (ValueError, RecursionError) as error:
        cause = f"{error.msg}: column {error.colno}" if isinstance(error, json.JSONDecodeError) else error
        raise DataError(f"not valid JSON ({cause}). Write one whole object a line, like {EXAMPLE}.") from None
    # Other keys are ignored, but ignoring "Offset" would silently read the wrong audio.
    for key in entry.keys() - _KEYS:
        if (meant := key.strip().lower()) in _KEYS and meant not in entry:
            entry[meant] = entry[key]
    return entry


def _excerpt(entry: dict[str, Any], folder: Path) -> Excerpt:
    name = _string(entry, "audio_filepath")
    if not name or "\0" in name:
        raise DataError(f'"audio_filepath" is {name!r}. Give the path of the audio file.')
    path = folder / os.path.expanduser(name)  # noqa: PTH111 - Path's own raises on a file named "~a.wav".
    # Without an offset, "duration" only describes the file, and is often rounded down into the last word.
    if (offset := _seconds(entry, "offset")) is None:
        return Excerpt(path)
    return Excerpt(path, offset, _seconds(entry, "duration") or None)


def _string(entry: dict[str, Any], key: str) -> str:
    if isinstance(value := entry.get(key), str):
        return value
    if key not in entry:
        raise DataError(f'there is no "{key}" among the keys {list(entry)}. Write lines like {EXAMPLE}.')
    raise DataError(f'"{key}" is {json.dumps(value)}. Write it as a string, in double quotes.')


def _name(entry: dict[str, Any], key: str) -> str | None:
    """An optional id, which tables often export as a number."""
    if (value := entry.get(key)) is None or value == "":
        return None
    return str(value) if type(value) in (int, float) else _string(entry, key)


def _seconds(entry: dict[str, Any], key: str) -> float | None:
    if (value := entry.get(key)) is None:
        return None
    if type(value) not in (int, float) or not 0 <= value < _MAX_SECONDS:
        raise DataError(f'"{key}" is {json.dumps(value)}. Write seconds from 0 up, unquoted, such as 1.5.')
    return float(value)
