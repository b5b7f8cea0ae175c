"""One folder per label: LABEL/clip.wav."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from speechconf.audio import Excerpt
from speechconf.corpora.problems import Problems
from speechconf.corpora.utterance import Utterance
from speechconf.errors import DataError

_SPLIT = re.compile(r"(train(ing)?|dev|val(id(ation)?)?|test(ing)?|eval)([-_].*)?", re.IGNORECASE)


def top_folders(folder: Path, recordings: Sequence[Path]) -> list[str]:
    return sorted({recording.parts[len(folder.parts)] for recording in recordings if recording.parent != folder})


def read_labels(folder: Path, recordings: Sequence[Path], problems: Problems) -> Iterator[Utterance]:
    # "train" alone may be the vehicle.
    if len(splits := list(filter(_SPLIT.fullmatch, top_folders(folder, recordings)))) > 1:
        raise DataError(
            f"{folder} seems to hold the sets {', '.join(splits)}, not labels. Name one: {folder / splits[0]}"
        )
    if not any(recording.parent.parent == folder for recording in recordings):
        raise DataError(
            f"{folder} has no transcripts, and it is unclear which folder of {recordings[0]} is its label. "
            "Name the folder that holds LABEL/clip.wav."
        )
    names = set()
    for recording in recordings:
        relative = recording.relative_to(folder)
        if len(relative.parts) == 1:
            problems.report(f"{recording} is in no label's folder. Move it into one, or away.")
            continue
        if (name := relative.with_suffix("").as_posix()) in names:
            name = relative.as_posix()
        names.add(name)
        yield Utterance(name, Excerpt(recording), relative.parts[0], label=relative.parts[0])
