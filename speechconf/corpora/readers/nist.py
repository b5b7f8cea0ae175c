"""NIST's timed transcripts: CTM has a word a line, and STM a turn."""

import re
from collections import Counter, defaultdict
from itertools import groupby
from pathlib import Path

from speechconf.corpora.problems import Problems
from speechconf.corpora.readers.lines import one_reading
from speechconf.corpora.readers.record import (
    Dialogue,
    Lines,
    Record,
    Times,
    check_size,
    duration_between,
    parse_channel,
)
from speechconf.errors import DataError

CTM_LINE = re.compile(r"\s*\S+\s+\w\s+\d+\.\d+\s+\d+\.\d+\s+\S+(\s+\S+(\s+lex\s+\S+)?)?\s*$")
_STM_LABELS = re.compile(r"^<[^<>\s]*>(\s+|$)")
_UNSCORED = "ignore_time_segment_in_scoring"


def read_ctm(path: Path, lines: Lines) -> list[Record]:
    """One record for each channel of each recording, with its words in order of time. A dialogue is one."""
    recordings = defaultdict(list)
    for number, line in lines:
        if not line.strip() or line.lstrip().startswith(";;"):
            continue
        try:
            recording, channel, start, duration, word, *rest = line.split()
            start_seconds, _ = (float(time.replace(",", ".")) for time in (start, duration))
        except ValueError:
            raise DataError(
                f"{path}, line {number}: not a CTM line. Write: recording channel start duration word."
            ) from None
        speaker = rest[2] if rest[2:] and rest[2].lower() not in ("null", "<na>", "unknown") else None
        recordings[recording, "1" if speaker else channel].append((start_seconds, number, word, speaker))
    return [
        Record(_text(sorted(words)), path, words[0][1], name, "", parse_channel(channel))
        for (name, channel), words in recordings.items()
    ]


def _text(words: list[tuple[float, int, str, str | None]]) -> str:
    turns = groupby(words, lambda word: word[3])
    return Dialogue.of((speaker, " ".join([word[2] for word in own])) for speaker, own in turns)


def read_stm(path: Path, lines: Lines, problems: Problems) -> list[Record]:
    """The turns that are scored. Channel 1 alone, as any recording has it, stands for all of the audio."""
    check_size(path, lines)
    rows = [(number, line.split(maxsplit=5)) for number, line in lines if line.strip()[:2] not in ("", ";;")]
    times, counts = Times(time for _, fields in rows for time in fields[3:5]), Counter[str]()
    in_stereo = {fields[0] for _, fields in rows if fields[1:] and (fields[1] == "A" or parse_channel(fields[1]) != 1)}
    records = []
    for number, fields in rows:
        with problems.at(path, number):
            if len(fields) < 5:
                raise DataError("not an STM line. Write: recording channel speaker start end text.")
            recording, side, speaker, start, end, *rest = fields
            text = _STM_LABELS.sub("", "".join(rest)).strip()
            if text.lower() == _UNSCORED or speaker.lower() == "excluded_region":
                continue
            counts[recording] += 1
            offset = times.seconds(start, "start")
            seconds = duration_between(offset, times.seconds(end, "end"))
            channel = parse_channel(side) if recording in in_stereo else None
            name, who = f"{recording}:{counts[recording]}", None if speaker == "inter_segment_gap" else speaker
            records.append(Record(one_reading(text), path, number, name, recording, channel, offset, who, seconds))
    return records
