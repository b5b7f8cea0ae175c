"""NIST's RTTM, in which diarisers write who spoke when."""

from pathlib import Path
from typing import NamedTuple

from speechconf.corpora.problems import Problems
from speechconf.corpora.readers.record import Times
from speechconf.errors import DataError
from speechconf.text.files import read_lines

_OTHER_TYPES = "SEGMENT NOSCORE NO_RT_METADATA LEXEME NON-LEX NON-SPEECH FILLER EDIT IP SU CB A/P SPKR-INFO"


class Turn(NamedTuple):
    """In seconds."""

    start: float
    end: float
    speaker: str


def read_rttm(path: Path) -> dict[str, list[Turn]]:
    """The turns of each recording."""
    recordings: dict[str, list[Turn]] = {}
    for number, line in read_lines(path):
        kind, *fields = line.split() or [";"]
        if kind.startswith((";", "#")) or kind.upper() in _OTHER_TYPES.split():
            continue
        with Problems(None).at(path, number):
            if kind.upper() != "SPEAKER" or len(fields) < 7 or fields[6] == "<NA>" or "SPEAKER" in fields[8:]:
                raise DataError("not an RTTM line. Write: SPEAKER recording 1 start duration <NA> <NA> name <NA> <NA>")
            start, seconds = Times().seconds(fields[2], "start"), Times().seconds(fields[3], "duration")
        # The last two fields are optional, and a name may have spaces if they are there.
        name = " ".join(fields[6:-2]) if len(fields) > 9 and "<NA>" not in fields[6:-2] else fields[6]
        recordings.setdefault(fields[0], []).append(Turn(start, start + seconds, name))
    return recordings
