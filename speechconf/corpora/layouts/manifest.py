"""Manifests and tables: a row an utterance, which names its audio."""

import os
import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from pathlib import Path

from speechconf.audio import Excerpt
from speechconf.corpora.layouts.finder import Finder, usual_roots
from speechconf.corpora.problems import Ids, Problems
from speechconf.corpora.readers.rows import Table
from speechconf.corpora.utterance import Utterance
from speechconf.errors import DataError
from speechconf.text.hotwords import Hotword, hotword_list

_AUDIO_FOLDERS = ("clips", "wavs", "wav", "audio")


def read_listed(table: Table, problems: Problems) -> Iterator[Utterance]:
    folder, *others = usual_roots(table.path.parent)
    if table.is_manifest:
        locate = _locator(_manifest_root(table), problems.all_wanted)
    else:
        locate = Finder([folder, *(folder / name for name in _AUDIO_FOLDERS), *others], table.audio_names()).audio
    ids, has_audio = Ids(), bool(table.columns.audio)
    for record in table.records(problems):
        try:
            path = locate(record.audio if has_audio else record.id)  # An id is often the file's stem.
            start, duration = record.offset_seconds, record.duration_seconds
            audio = Excerpt(path) if start is None else Excerpt(path, start, duration)
            hotwords = _hotwords(record.hotwords) if record.hotwords else ()
            name = ids.given(record.id, record.line) if record.id and has_audio else ids.default(path.stem, record.line)
        except DataError as error:
            problems.report(str(error), record.path, record.line)
        else:
            yield Utterance(name, audio, record.text, record.speaker, record.label, duration, hotwords, start is None)


def _manifest_root(table: Table) -> Path:
    """Its own folder, or the working directory if only that holds its recordings."""
    names = [name.replace("\\", "/") for name in table.audio_names() if not name.startswith(("/", "~"))]
    roots = (root for root in (table.path.parent, Path()) if any(os.path.isfile(root / name) for name in names))  # noqa: PTH113
    return next(roots, table.path.parent)


def _locator(root: Path, must_exist: bool) -> Callable[[str], Path]:
    """A manifest may have millions of lines, so its paths are taken as they are."""

    # Most of a Path's cost is in parsing its folders, which neighbouring lines share, as excerpts share their file.
    @lru_cache(maxsize=16_384)
    def joined(name: str) -> Path:
        if (cut := name.rfind("/") + 1) < len(name):
            return joined(name[:cut]) / name[cut:]
        return root / os.path.expanduser(name)  # noqa: PTH111 - Path's own raises on a folder named "~a".

    def locate(name: str) -> Path:
        if not name or "\0" in name:
            raise DataError(f'"audio_filepath" is {name!r}. Give the path of the audio.')
        if "\\" in name and not os.path.lexists(root / name):
            name = name.replace("\\", "/")
        path = joined(name)
        if must_exist and not os.path.exists(path):  # noqa: PTH110 - Path's own may raise.
            raise DataError(f"found no recording {path}. Correct the path, or remove the line.")
        return path

    return locate


def _hotwords(listed: object) -> tuple[Hotword, ...]:
    if isinstance(listed, str):
        listed = [phrase for phrase in re.split(r"[;|\t\n]|,(?!\d)", listed) if any(map(str.isalnum, phrase))]
    return hotword_list(listed)
