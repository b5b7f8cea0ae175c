"""The cues of SRT and WebVTT files."""

import html
import logging
import re
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

from speechconf.corpora.problems import Problems
from speechconf.corpora.readers.record import Dialogue, Lines, Record, Times
from speechconf.errors import DataError
from speechconf.text.markup import cue_times, strip_rolling

SUFFIXES = (".srt", ".vtt")
CUE_TIMES = re.compile(r"\s*((?:\d+:)?\d+:\d+(?:[.,:]\d+)?)\s*-+>\s*((?:\d+:)?\d+:\d+(?:[.,:]\d+)?)")

_MEANT_AS_TIMES = re.compile(r"[\d\s:.,]*-->|\s*\d+:\d+:\d+[.,]\d+\s")
# Only known tags are formatting. The last is a number too long to stand for a character.
_TAG = re.compile(r"(?i)</?(?:[ibucv]|font|lang|ruby|rt)(?:[ .][^<>]*)?>|<[\d:.]+>|\{\\[^{}]*\}|&#\d{99,};?")
_WORD_TIME = re.compile(r"<\d+:[\d:.]+>")
_VOICE = re.compile(r"<v(?:\.[^\s<>]+)? ([^<>]+)>")
_VTT_BLOCK = re.compile(r"(WEBVTT|NOTE|STYLE|REGION)(\s|$)")

logger = logging.getLogger(__name__)


def is_subtitles(head: Lines) -> bool:
    return any(line == "WEBVTT" or CUE_TIMES.match(line) for _, line in head)


def read_cues(path: Path, lines: Lines, problems: Problems) -> list[Record]:
    """A record for each cue, at the line of its times. Its id is its number, and its duration may be 0 or less."""
    cues, records = _cues(path, lines), []
    plain = [[text for row in rows if (text := _plain(row))] for *_, rows in cues]
    new, repeats = strip_rolling(plain)
    if repeats:
        logger.warning("%s has rolling captions: left out %d lines that are shown again.", path, repeats)
    for index, ((number, times, rows), spoken) in enumerate(zip(cues, new, strict=True), start=1):
        if repeats and not spoken:
            continue
        with problems.at(path, number):
            if not (found := CUE_TIMES.match(times)):
                raise DataError("write a cue's times as 00:00:01,000 --> 00:00:02,500.")
            # Some editors put a colon before the milliseconds.
            start, end = (Times().seconds(re.sub(r":(\d{3})$", r".\1", time), "time") for time in found.groups())
            voices = {voice.strip() for voice in _VOICE.findall(" ".join(rows))}
            text = "\n".join(spoken)
            if len(voices) > 1 and not repeats:
                unnamed, *turns = _VOICE.split("\n".join(rows))
                turns[1] = f"{unnamed} {turns[1]}"
                text = Dialogue.of(zip(map(str.strip, turns[::2]), map(_plain, turns[1::2]), strict=True))
            speaker = voices.pop() if len(voices) == 1 else None
            records.append(Record(text, path, number, str(index), "", None, start, speaker, round(end - start, 7)))
    return records


def _plain(text: str) -> str:
    return html.unescape(_TAG.sub("", text)).strip()


def with_times(lines: Lines, cues: list[Record], webvtt: bool) -> Iterator[str]:
    """Subtitles with the times of `cues`, which were read from `lines`. All else stays, if the format does."""
    mark = "." if webvtt else ","
    times = {cue.line: cue_times(round(1000 * cue.span[0]), round(1000 * cue.span[1]), mark) for cue in cues}
    if webvtt == _is_webvtt(lines) and len(cues) == sum(_is_times(line) for _, line in lines):
        for number, line in lines:
            yield (CUE_TIMES.sub(times[number], line, count=1) if number in times else _WORD_TIME.sub("", line)) + "\n"
        return
    yield "WEBVTT\n\n" * webvtt
    for index, cue in enumerate(cues, start=1):
        yield f"{index}\n{times[cue.line]}\n{html.escape(cue.text, quote=False) if webvtt else cue.text}\n\n"


def _is_webvtt(lines: Lines) -> bool:
    return any(line.startswith("WEBVTT") for _, line in lines[:5])


def _cues(path: Path, lines: Lines) -> list[tuple[int, str, list[str]]]:
    webvtt = _is_webvtt(lines)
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
    return cues


def _is_times(line: str) -> bool:
    return bool(CUE_TIMES.match(line) or _MEANT_AS_TIMES.match(line + " "))
