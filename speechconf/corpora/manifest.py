"""Manifests: JSON Lines with NeMo's keys. They may have millions of lines, so the usual one takes few calls."""

import json
import os
import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

from speechconf.audio import Excerpt
from speechconf.corpora.fields import Ids, json_name, json_seconds
from speechconf.corpora.jsonl import EXAMPLE, Objects
from speechconf.corpora.problems import Problems
from speechconf.corpora.utterance import Utterance
from speechconf.errors import DataError
from speechconf.text.hotwords import Hotword, hotword_list

_KEYS = frozenset(("audio_filepath", "text", "label", "id", "offset", "duration", "speaker", "hotwords"))


def read_manifest(path: Path, objects: Objects, problems: Problems) -> Iterator[Utterance]:
    folder, ids = path.parent, Ids()

    # Most of a Path's cost is in parsing its folders, which neighbouring lines share, as excerpts share their file.
    @lru_cache(maxsize=16_384)
    def located(name: str) -> Path:
        if (cut := name.rfind("/") + 1) < len(name):
            return located(name[:cut]) / name[cut:]
        return folder / os.path.expanduser(name)  # noqa: PTH111 - Path's own raises on a folder named "~a".

    for number, entry in objects:
        try:
            if not _KEYS.issuperset(entry):
                _respell_keys(entry)
            if not (name := _string(entry, "audio_filepath")) or "\0" in name:
                raise DataError(f'"audio_filepath" is {name!r}. Give the path of the audio.')
            if "\\" in name and not os.path.lexists(folder / name):
                name = name.replace("\\", "/")
            audio, duration = _excerpt(entry, located(name))
            text, label = _text_and_label(entry)
            speaker, given = json_name(entry, "speaker"), json_name(entry, "id")
            hotwords = _hotwords(entry.get("hotwords"))
            name = ids.given(given, number) if given else ids.default(audio.path.stem, number)
            if problems.all_wanted and not os.path.exists(audio.path):  # noqa: PTH110 - Path's own may raise.
                raise DataError(f"found no recording {audio.path}. Correct the path, or remove the line.")
        except DataError as error:
            problems.report(str(error), path, number)
        else:
            yield Utterance(name, audio, text, speaker, label, duration, hotwords)


def _hotwords(listed: object) -> tuple[Hotword, ...]:
    if isinstance(listed, str):
        listed = [phrase for phrase in re.split(r"[;|\t\n]|,(?!\d)", listed) if any(map(str.isalnum, phrase))]
    return hotword_list(listed) if listed else ()


def _respell_keys(entry: dict[str, Any]) -> None:
    # Other keys are ignored, but ignoring "Offset" would silently read the wrong audio.
    for key in entry.keys() - _KEYS:
        if (meant := key.strip().lower()) in _KEYS and meant not in entry:
            entry[meant] = entry[key]


def _excerpt(entry: dict[str, Any], path: Path) -> tuple[Excerpt, float | None]:
    """The audio, and its stated duration."""
    if entry.get("offset") is not None:
        duration = json_seconds(entry, "duration") or None
        return Excerpt(path, json_seconds(entry, "offset") or 0.0, duration), duration
    # Without an offset, "duration" only describes the file, and is often rounded down into the last word.
    try:
        return Excerpt(path), json_seconds(entry, "duration") or None
    except DataError:  # Such as -1 for "unknown": the audio can be asked.
        return Excerpt(path), None


def _text_and_label(entry: dict[str, Any]) -> tuple[str, str | None]:
    text, label = entry.get("text"), None
    # Beside a text, "label" may be some other tool's list or object.
    if "label" in entry and (text is None or type(entry["label"]) in (str, int, float)):
        label = (json_name(entry, "label") or "").strip() or None
    return label if label and text is None else _string(entry, "text"), label


def _string(entry: dict[str, Any], key: str) -> str:
    if isinstance(value := entry.get(key), str):
        return value
    if key not in entry:
        raise DataError(f'there is no "{key}" among the keys {list(entry)}. Write lines like {EXAMPLE}.')
    raise DataError(f'"{key}" is {json.dumps(value)}. Write it as a string, in double quotes.')
