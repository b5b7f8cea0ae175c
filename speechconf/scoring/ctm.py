"""CTM, read as the whole text of a recording."""

import re
from collections import defaultdict
from pathlib import Path

from speechconf.errors import DataError
from speechconf.scoring.entries import Entry, Lines
from speechconf.scoring.records import parse_channel

CTM_LINE = re.compile(r"\s*\S+\s+\w\s+\d+\.\d+\s+\d+\.\d+\s+\S+(\s+\S+)?\s*$")


def read_ctm(path: Path, lines: Lines) -> list[Entry]:
    """One entry for each channel of each recording, with its words in order of time."""
    recordings = defaultdict(list)
    for number, line in lines:
        if not line.strip() or line.lstrip().startswith(";;"):
            continue
        try:
            recording, channel, start, duration, word, *_ = line.split()
            start_seconds, _ = (float(time.replace(",", ".")) for time in (start, duration))
        except ValueError:
            raise DataError(
                f"{path}, line {number}: not a CTM line. Write: recording channel start duration word."
            ) from None
        recordings[recording, channel].append((start_seconds, number, word))
    return [
        Entry(" ".join(word for *_, word in sorted(words)), path, words[0][1], name, "", parse_channel(channel))
        for (name, channel), words in recordings.items()
    ]
