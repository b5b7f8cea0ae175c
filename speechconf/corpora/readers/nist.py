"""NIST's timed transcripts."""

import re
from collections import defaultdict
from pathlib import Path

from speechconf.corpora.readers.record import Lines, Record, parse_channel
from speechconf.errors import DataError

CTM_LINE = re.compile(r"\s*\S+\s+\w\s+\d+\.\d+\s+\d+\.\d+\s+\S+(\s+\S+)?\s*$")


def read_ctm(path: Path, lines: Lines) -> list[Record]:
    """One record for each channel of each recording, with its words in order of time."""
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
        Record(" ".join(word for *_, word in sorted(words)), path, words[0][1], name, "", parse_channel(channel))
        for (name, channel), words in recordings.items()
    ]
