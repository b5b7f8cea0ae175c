import json
import subprocess
import sys
from typing import get_args

import numpy as np
import pytest

from speechconf.errors import AudioError, UsageError
from speechconf.formats import Format, Source, render
from speechconf.results import Transcript, Word

PARTS = [
    Transcript((), 0.5),
    Transcript((Word("Grüß", 0.5004, 0.8, 0.98761), Word("dich.", 0.8, 1.2396, 0.5)), 2.0),
    Transcript((Word("Ja", 3661.0, 3661.25, 0.0, matched=False),), 3661.5),
    Transcript((), 3700.12345),
]


def text(format, source, parts=PARTS):
    return "".join(render(format, source, iter(parts)))


@pytest.mark.parametrize(
    ("source", "label"),
    [
        (Source("a.wav"), ""),
        (Source("a b.wav", labelled=True), "a b.wav\t"),
        (Source("a.wav", 2, labelled=True), "a.wav#2\t"),
        (Source("a\tb\n\udce9.wav", labelled=True), "a\\tb\\n\\udce9.wav\t"),
    ],
)
def test_txt(source, label):
    assert text("txt", source) == f"{label}Grüß dich. Ja\n"
    assert text("txt", source, PARTS[:1]) == f"{label}\n"


def test_json():
    assert text("json", Source("a.wav")) == (
        '{"audio": "a.wav", "text": "Grüß dich. Ja", "language": null, "duration": 3700.123, "words": ['
        '{"text": "Grüß", "start": 0.5, "end": 0.8, "confidence": 0.9876}, '
        '{"text": "dich.", "start": 0.8, "end": 1.24, "confidence": 0.5}, '
        '{"text": "Ja", "start": 3661.0, "end": 3661.25, "confidence": 0.0, "matched": false}], "segments": ['
        '{"start": 0.5, "end": 1.24, "text": "Grüß dich."}, {"start": 3661.0, "end": 3661.25, "text": "Ja"}]}\n'
    )


def test_json_stays_one_line_of_utf8():
    name = "a\n\u2028\udce9.wav"
    word = Word("a", np.float32(0.1), np.float32(0.2), np.float32(0.3))
    (line,) = text("json", Source(name, 1), [Transcript((word,), 1)]).encode().decode().splitlines()
    record = json.loads(line)
    assert (record["audio"], record["channel"], record["words"][0]["start"]) == (name, 1, 0.1)


def test_ctm():
    assert text("ctm", Source("calls/my\tfirst call.v2.wav", 2)) == (
        "my_first_call.v2 2 0.500 0.300 Grüß 0.9876\n"
        "my_first_call.v2 2 0.800 0.440 dich. 0.5000\n"
        "my_first_call.v2 2 3661.000 0.250 Ja 0.0000\n"
    )
    assert text("ctm", Source("a.wav")).startswith("a 1 ")


def test_srt():
    assert text("srt", Source("a.wav")) == (
        "1\n00:00:00,500 --> 00:00:01,500\nGrüß dich.\n\n2\n01:01:01,000 --> 01:01:02,000\nJa\n\n"
    )


def test_vtt():
    assert text("vtt", Source("a.wav")) == (
        "WEBVTT\n\n00:00:00.500 --> 00:00:01.500\nGrüß dich.\n\n01:01:01.000 --> 01:01:02.000\nJa\n\n"
    )


@pytest.mark.parametrize(("format", "expected"), [("srt", ""), ("vtt", "WEBVTT\n\n"), ("ctm", "")])
def test_silence(format, expected):
    assert text(format, Source("a.wav"), [Transcript((), 0.0)]) == expected


@pytest.mark.parametrize("format", ["txt", "srt", "vtt", "ctm", "md", "tsv"])
def test_text_keeps_up_with_decoding(format):
    written = []

    def parts():
        for second in range(200):
            assert "".join(written).count("word") >= 3 * second - 75
            starts = (second + third / 3 for third in range(3))
            yield Transcript(tuple(Word("word", start, start + 0.3, 1) for start in starts), second + 1)

    for piece in render(format, Source("a"), parts()):
        written.append(piece)
    assert "".join(written).count("word") == 600


@pytest.mark.parametrize("format", get_args(Format))
def test_an_unreadable_file_writes_nothing(format):
    def parts():
        raise AudioError
        yield

    with pytest.raises(AudioError):
        next(render(format, Source("a", labelled=True), parts()))


def test_wrong_arguments():
    with pytest.raises(UsageError, match="txt, json, srt, vtt, ctm"):
        render("docx", Source("a"), PARTS)
    with pytest.raises(ValueError, match="count from 1"):
        Source("a", channel=0)


def test_importing_formats_is_light():
    code = "import sys, speechconf.formats; assert 'numpy' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
