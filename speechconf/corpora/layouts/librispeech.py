"""The LibriSpeech layout: SPEAKER/CHAPTER/SPEAKER-CHAPTER.trans.txt beside one audio file an utterance."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from speechconf.audio import Excerpt, is_audio
from speechconf.corpora.problems import Problems
from speechconf.corpora.readers.lines import read_id_lines
from speechconf.corpora.utterance import Utterance
from speechconf.errors import DataError
from speechconf.text.files import read_lines

_SUFFIX = ".trans.txt"


def is_transcript(path: Path) -> bool:
    return path.name.lower().endswith(_SUFFIX)


def read_librispeech(transcripts: Sequence[Path], files: Sequence[Path], problems: Problems) -> Iterator[Utterance]:
    """The utterances of `transcripts`. Their audio is among `files`, as FLAC or in another format."""
    recordings: dict[tuple[Path, str], Path] = {}
    for file in filter(is_audio, files):
        if (key := (file.parent, file.stem)) not in recordings or file.suffix.lower() == ".flac":
            recordings[key] = file
    unlisted = dict(recordings)
    places: dict[str, str] = {}
    for transcript in transcripts:
        folder, chapter = transcript.parent, transcript.name[: -len(_SUFFIX)]
        lines = []
        with problems.at():
            lines = list(read_id_lines(transcript, read_lines(transcript)))
        for line in lines:
            name, number = line.id, line.line
            unlisted.pop((folder, name), None)
            with problems.at(transcript, number):
                audio = recordings.get((folder, name)) or _missing(folder, chapter, name, problems)
                if name in places:
                    raise DataError(
                        f"the id {name} is also in {places[name]}. "
                        "Remove one, or name a folder that holds one copy of the corpus."
                    )
                places[name] = f"{transcript}, line {number}"
                yield Utterance(name, Excerpt(audio), line.text, name.partition("-")[0])
    if sum(map(is_transcript, files)) == len(transcripts):  # Or the rest belong to a chapter that was not named.
        problems.unlisted(list(unlisted.values()), f"any *{_SUFFIX}")


def _missing(folder: Path, chapter: str, name: str, problems: Problems) -> Path:
    if not re.fullmatch(rf"{re.escape(chapter)}-\d+", name):
        raise DataError(
            f"{name!r} names no recording in that folder. "
            f"Start each line with an id such as {chapter}-0000, then a space and the text."
        )
    if problems.all_wanted:
        raise DataError(f"found no recording {name}.flac in that folder. Put it there, or remove the line.")
    return folder / f"{name}.flac"  # One missing file is reported when read, and stops no other.
