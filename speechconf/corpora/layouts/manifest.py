"""Manifests, tables, shards and STM: a record an utterance, which names or holds its audio."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, lru_cache
from itertools import count
from pathlib import Path
from typing import cast

from speechconf.audio import Excerpt, Member
from speechconf.corpora.layouts.finder import Finder, folders_above, usual_roots
from speechconf.corpora.problems import Ids, Problems
from speechconf.corpora.readers.nist import read_stm
from speechconf.corpora.readers.record import Record
from speechconf.corpora.readers.rows import Table
from speechconf.corpora.readers.shards import Members, shard_table
from speechconf.corpora.utterance import Utterance
from speechconf.errors import DataError
from speechconf.text.files import read_lines
from speechconf.text.hotwords import Hotword, hotword_list

NEMO_PARTS = "sharded_manifests"
_AUDIO_FOLDERS = ("clips", "wavs", "wav", "audio")


def read_listed(table: Table, problems: Problems) -> Iterator[Utterance]:
    if table.is_manifest:
        locate = _locator(_manifest_root(table), problems.all_wanted)
    else:
        locate = _finder(table.path, table.audio_names()).audio
    records = table.records(problems)
    if not table.columns.audio:  # An id is often the file's stem.
        records = (record._replace(id="", audio=record.id) for record in records)
    return _utterances(records, locate, Ids(), problems)


def read_turns(paths: Sequence[Path], problems: Problems) -> Iterator[Utterance]:
    ids = Ids()
    for path in paths:
        records = read_stm(path, list(read_lines(path)), problems)
        finder = _finder(path, list(dict.fromkeys(record.audio for record in records)), beside=("sph", "wav", "audio"))
        yield from _utterances(records, finder.audio, ids, problems)


def read_shards(paths: Sequence[Path], problems: Problems, column: str | None) -> Iterator[Utterance]:
    ids, numbers = Ids(), count(1)
    for path in paths:
        with problems.at():
            table = shard_table(path, "corpus", column)
            if table.sample and not table.columns.member:
                yield from read_listed(table, problems)
                continue
            for record in table.records(problems):
                # Data sets repeat their ids, as for each reading of one sentence.
                name = ids.default(record.id or Path(record.audio).stem, next(numbers))
                audio = Excerpt(path, member=cast(Member, record.member))
                yield Utterance(name, audio, record.text, record.speaker, record.label, record.duration_seconds)


def _utterances(
    records: Iterable[Record], locate: Callable[[str], Path], ids: Ids, problems: Problems
) -> Iterator[Utterance]:
    nemo_shard, find_member = cache(_nemo_shard), Members().find
    for text, source, line, name, file, channel, start, speaker, duration, label, hotwords, inside in records:
        try:
            member = None
            if type(inside) is int and (path := nemo_shard(source, inside)):
                # NeMo numbers the further excerpts of one recording.
                member = find_member(path, re.sub(r"-sub\d+(?=\.\w+$)", "", file))
            else:
                path = locate(file)
                member = find_member(path, inside) if type(inside) is str else None
            seconds = None if start is None else duration
            audio = Excerpt(path, start or 0.0, seconds, member, channel - 1 if channel else None)
            name = ids.given(name, line) if name else ids.default((Path(file) if member else path).stem, line)
            yield Utterance(name, audio, text, speaker, label, duration, _hotwords(hotwords), start is None)
        except DataError as error:
            problems.report(str(error), source, line)


def _nemo_shard(manifest: Path, number: int) -> Path | None:
    """Beside the manifest, or above the folder that has a manifest for each shard."""
    folders = [manifest.parent, *folders_above(manifest.parent)[: manifest.parent.resolve().name == NEMO_PARTS]]
    return next((path for folder in folders if (path := folder / f"audio_{number}.tar").is_file()), None)


def _finder(path: Path, names: Sequence[str], beside: Sequence[str] = ()) -> Finder:
    folder, *others = usual_roots(path.parent)
    near = [*(folder / name for name in (*_AUDIO_FOLDERS, *beside)), *(others[0] / name for name in beside)]
    return Finder([folder, *near, *others], names)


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
    return hotword_list(listed) if listed else ()
