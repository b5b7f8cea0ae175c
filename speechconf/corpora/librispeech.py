"""The LibriSpeech layout: SPEAKER/CHAPTER/SPEAKER-CHAPTER.trans.txt beside one audio file an utterance."""

import re
from collections.abc import Iterable
from pathlib import Path

from speechconf.audio import EXTENSIONS, Excerpt
from speechconf.corpora.utterance import Utterance
from speechconf.errors import DataError
from speechconf.text.files import read_lines

_SUFFIX = ".trans.txt"


def is_transcript(path: Path) -> bool:
    return path.name.lower().endswith(_SUFFIX)


def read_librispeech(transcripts: Iterable[Path], files: Iterable[Path]) -> list[Utterance]:
    """The utterances of `transcripts`. Their audio is among `files`, as FLAC or in another format."""
    recordings: dict[tuple[Path, str], Path] = {}
    for file in files:
        if (suffix := file.suffix.lower()) == ".flac":
            recordings[file.parent, file.stem] = file
        elif suffix in EXTENSIONS:
            recordings.setdefault((file.parent, file.stem), file)

    utterances = []
    places: dict[str, tuple[Path, int]] = {}
    for transcript in transcripts:
        folder, chapter = transcript.parent, transcript.name[: -len(_SUFFIX)]
        for number, line in read_lines(transcript):
            if not line.strip():
                continue
            name, *words = line.split()
            if (audio := recordings.get((folder, name))) is None:
                if not re.fullmatch(rf"{re.escape(chapter)}-\d+", name):
                    raise DataError(
                        f"{transcript}, line {number}: {name!r} names no recording in that folder. "
                        f"Start each line with an id such as {chapter}-0000, then a space and the text."
                    )
                audio = folder / f"{name}.flac"  # One missing file is reported when read, and stops no other.
            if name in places:
                raise DataError(
                    f"{transcript}, line {number}: the id {name} is also in {places[name][0]}, "
                    f"line {places[name][1]}. Remove one, or name a folder that holds one copy of the corpus."
                )
            places[name] = transcript, number
            utterances.append(Utterance(name, Excerpt(audio), " ".join(words), name.partition("-")[0]))
    return utterances
