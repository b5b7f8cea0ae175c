from pathlib import Path

from speechconf.alignment.cues import retimed
from speechconf.alignment.words import align_words
from speechconf.corpora.problems import Problems
from speechconf.corpora.readers.subtitles import read_cues, with_times
from speechconf.results import Transcript, Word

VTT = """WEBVTT

NOTE kept

first
00:05.000 --> 00:08.000 align:start
<i>We walked</i>
home <00:06.000>& slept.

00:09.000 --> 00:10.000
[music]

00:20.000 --> 00:20.500
你好，世界。

00:21.000 --> 00:29.000
Good night.
"""
WRITTEN = [["We", "walked", "home &", "slept."], [], ["你好，世界。"], ["Good", "night."]]
SAID = {"we": 1, "walked": 1.5, "home": 2, "slept": 2.5, "你好": 10, "世界": 10.5, "good": 12, "night": 12.5}


def mended(webvtt):
    lines = list(enumerate(VTT.splitlines(), start=1))
    recognized = Transcript(tuple(Word(text, at, at + 0.5, 1) for text, at in SAID.items()), 30)
    aligned = align_words([word for words in WRITTEN for word in words], recognized)
    cues = retimed(read_cues(Path("a.vtt"), lines, Problems(None)), WRITTEN, aligned)
    return "".join(with_times(lines, cues, webvtt))


def test_only_the_times_change():
    assert mended(webvtt=True) == (
        VTT.replace("00:05.000 --> 00:08.000", "00:00:01.000 --> 00:00:04.000")
        .replace("00:09.000 --> 00:10.000", "00:00:05.000 --> 00:00:06.000")
        .replace("00:20.000 --> 00:20.500", "00:00:10.000 --> 00:00:11.000")
        .replace("00:21.000 --> 00:29.000", "00:00:12.000 --> 00:00:14.000")
        .replace("<00:06.000>", "")
    )


def test_the_other_format_gets_the_same_cues():
    cues = mended(webvtt=False).strip().split("\n\n")
    assert (len(cues), cues[0]) == (4, "1\n00:00:01,000 --> 00:00:04,000\nWe walked\nhome & slept.")
