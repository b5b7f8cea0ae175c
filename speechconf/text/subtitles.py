"""The cues of SRT and WebVTT files."""

import html
import re
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from speechconf.errors import DataError

CUE_TIMES = re.compile(r"\s*(?:\d+:)?\d+:\d+(?:[.,:]\d+)?\s*-+>\s*\d+:\d+")
BAD_TIMES = "write a cue's times as 00:00:01,000 --> 00:00:02,500."

_MEANT_AS_TIMES = re.compile(r"[\d\s:.,]*-->|\s*\d+:\d+:\d+[.,]\d+\s")
# Only known tags are markup, so that <unk> stays a word. The last is a number too long to stand for a character.
_MARKUP = re.compile(r"(?i)</?(?:[ibucv]|font|lang|ruby|rt)(?:[ .][^<>]*)?>|<[\d:.]+>|\{\\[^{}]*\}|&#\d{99,};?")
_VOICE = re.compile(r"<v(?:\.[^\s<>]+)? ([^<>]+)>")
_VTT_BLOCK = re.compile(r"(WEBVTT|NOTE|STYLE|REGION)(\s|$)")


class Cue(NamedTuple):
    """`times` is the line numbered `line` as it is written, which may be malformed. `text` has no markup."""

    line: int
    times: str
    text: str
    speaker: str | None


def read_cues(path: Path, lines: Sequence[tuple[int, str]]) -> list[Cue]:
    webvtt = any(line.startswith("WEBVTT") for _, line in lines[:5])
    runs = groupby(((number, line.strip()) for number, line in lines), key=lambda pair: bool(pair[1]))
    blocks = [list(block) for filled, block in runs if filled]
    # Blank lines get lost or doubled, so cues are found by their times and not by the gaps between them.
    cues: list[tuple[int, str, list[str]]] = []
    for before, block in zip([[], *blocks], blocks, strict=False):
        if webvtt and _VTT_BLOCK.match(block[0][1]) and not any(_is_times(line) for _, line in block):
            continue
        for index, (number, line) in enumerate(block):
            if _is_times(line):
                above = block[index - 1 : index] or before
                named = (webvtt and index == 1) or (above and above[-1][1].isdecimal() and (index or len(above) == 1))
                if named and cues and cues[-1][2]:
                    cues[-1][2].pop()
                cues.append((number, line, []))
            elif cues:
                cues[-1][2].append(line)
    if not cues and not webvtt and blocks:
        raise DataError(f"{path} has no subtitle cues. If it is plain text, rename it to end in .txt.")
    return [_cue(number, times, " ".join(text)) for number, times, text in cues]


def read_subtitles(path: Path, lines: Sequence[tuple[int, str]]) -> str:
    """The text of the cues of an SRT or WebVTT file, without their numbers, times and markup."""
    cues = read_cues(path, lines)
    for cue in cues:
        if not CUE_TIMES.match(cue.times):
            raise DataError(f"{path}, line {cue.line}: {BAD_TIMES}")
    return " ".join(cue.text for cue in cues if cue.text)


def _is_times(line: str) -> bool:
    return bool(CUE_TIMES.match(line) or _MEANT_AS_TIMES.match(line + " "))


def _cue(line: int, times: str, marked_up: str) -> Cue:
    voices = {voice.strip() for voice in _VOICE.findall(marked_up)}
    return Cue(line, times, html.unescape(_MARKUP.sub("", marked_up)), voices.pop() if len(voices) == 1 else None)
