"""Subtitles and CTM, read as the whole text of a recording."""

import html
import re
from collections import defaultdict
from itertools import groupby
from pathlib import Path

from speechconf.errors import DataError
from speechconf.scoring.entries import Entry, Lines
from speechconf.scoring.records import parse_channel

CUE_TIMES = re.compile(r"\s*(?:\d+:)?\d+:\d+(?:[.,:]\d+)?\s*-+>\s*\d+:\d+")
CTM_LINE = re.compile(r"\s*\S+\s+\w\s+\d+\.\d+\s+\d+\.\d+\s+\S+(\s+\S+)?\s*$")

# Only known tags are markup, so that <unk> stays a word.
_MARKUP = re.compile(r"</?(?:[ibucv]|font|lang|ruby|rt)(?:[ .][^<>]*)?>|<[\d:.]+>|\{\\[^{}]*\}", re.IGNORECASE)
_VTT_BLOCK = re.compile(r"(WEBVTT|NOTE|STYLE|REGION)(\s|$)")


def read_subtitles(path: Path, lines: Lines) -> str:
    """The text of the cues of an SRT or WebVTT file, without their numbers, times and markup."""
    webvtt = any(line.startswith("WEBVTT") for _, line in lines[:5])
    runs = groupby((line.strip() for _, line in lines), key=bool)
    blocks = [list(block) for filled, block in runs if filled]
    # Blank lines get lost or doubled, so cues are found by their times and not by the gaps between them.
    cues: list[list[str]] = []
    for before, block in zip([[], *blocks], blocks, strict=False):
        if webvtt and _VTT_BLOCK.match(block[0]) and not any(map(CUE_TIMES.match, block)):
            continue
        for index, line in enumerate(block):
            if CUE_TIMES.match(line):
                above = block[:index] or before
                named = (webvtt and index == 1) or (above and above[-1].isdecimal() and (index or len(above) == 1))
                if named and cues and cues[-1]:
                    cues[-1].pop()
                cues.append([])
            elif cues:
                cues[-1].append(line)
    for number, line in lines:
        if re.match(r"[\d\s:.,]*-->|\s*\d+:\d+:\d+[.,]\d+\s", line) and not CUE_TIMES.match(line):
            raise DataError(f"{path}, line {number}: write a cue's times as 00:00:01,000 --> 00:00:02,500.")
    if not cues and not webvtt and blocks:
        raise DataError(f"{path} has no subtitle cues. If it is plain text, rename it to end in .txt.")
    return html.unescape(_MARKUP.sub("", " ".join(line for cue in cues for line in cue)))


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
