"""Documents as independent parsers read them, and the dropping of fillers."""

import csv
import html
import io
import json
from dataclasses import replace

import pytest
from markdown_it import MarkdownIt
from praatio import textgrid
from scripted import spoken

from speechconf.formats import Source, Style, render
from speechconf.results import Transcript, Word

CALL = spoken(["@Ann", "Hello. Is that Bo?", "@Bo", "It is.", 3700, "Still there?"])
SIGNS = ["*a* _b_ `c` ~~d~~", "<b>x</b> &amp; [y](z) ![y](z)", r"\* # 1) $x$ | > -", '"=1+1" said ""he""']


def written(format, *parts, source=None, **style):
    return "".join(render(format, source or Source("calls/a.wav"), parts, Style(**style)))


def test_text_and_ctm_name_the_speakers():
    assert written("txt", CALL) == "Ann: Hello. Is that Bo?\nBo: It is. Still there?\n"
    lines = written("ctm", CALL, source=Source("a.wav", channel_speakers=("Bo", "Ann"))).splitlines()
    assert lines[0] == "a 2 0.000 0.360 Hello. 1.0000 lex Ann"


def test_markdown():
    assert written("md", CALL) == (
        "# a.wav\n\n**Ann** (0:00) Hello. Is that Bo?\n\n**Bo** (0:01) It is.\n\n**Bo** (1:01:41) Still there?\n"
    )
    paragraphs = written("md", spoken(["This is one more sentence."] * 200)).split("\n\n")[1:]
    assert all(700 < len(one) < 900 and one.endswith(".") for one in paragraphs[:-1]) and len(paragraphs) > 4


@pytest.mark.parametrize("text", SIGNS)
def test_signs_stay_text_in_markdown(text):
    page = written("md", spoken([text], speaker=f"A {text} b"), source=Source("__a__ #"))
    assert html.unescape(MarkdownIt().enable(["strikethrough", "table"]).render(page)) == (
        f"<h1>__a__ #</h1>\n<p><strong>A {text} b</strong> (0:00) {text}</p>\n"
    )


@pytest.mark.parametrize("text", [*SIGNS, "=SUM(A1)", "+44 20", "-5 degrees", "3/4", "007", "TRUE"])
def test_a_cell_is_text(text):
    (row,) = csv.DictReader(io.StringIO(written("tsv", spoken([text], speaker="@me"))), delimiter="\t")
    assert (row["start"], row["speaker"], row["text"]) == ("0.000", "'@me", text if text in SIGNS else f"'{text}")


def tiers(tmp_path, transcript):
    (path := tmp_path / "a.TextGrid").write_text(written("textgrid", transcript))
    grid = textgrid.openTextgrid(str(path), includeEmptyIntervals=False, reportingMode="error")
    return {tier.name: [tuple(entry) for entry in tier.entries] for tier in grid.tiers}


def test_textgrid(tmp_path):
    found = tiers(tmp_path, CALL)
    assert list(found) == ["Ann - sentences", "Ann - words", "Bo - sentences", "Bo - words"]
    assert found["Ann - sentences"] == [(0, 0.36, "Hello."), (0.4, 1.02, "Is that Bo?")]
    words = Word('"a"', 1, 2, 1), Word("b", 2, 2, 1), Word("c", 1.5, 9, 1)
    assert tiers(tmp_path, Transcript(words, 3))["words"] == [(1, 2, '"a" b'), (2, 3, "c")]
    assert tiers(tmp_path, Transcript((), 0)) == {"sentences": [], "words": []}


def test_a_manifest_has_the_sure_segments_with_margins(tmp_path):
    whole = spoken([1, "Sure of this one.", "Not of that.", 1, "Sure again."])
    whole = replace(whole, words=tuple(replace(w, confidence=0.4) if w.text == "Not" else w for w in whole.words))
    source = Source(str(tmp_path / "a.wav"), 2)
    common = {"audio_filepath": source.name, "channel_selector": 1}
    assert list(map(json.loads, written("manifest", whole, source=source).splitlines())) == [
        common | {"offset": 0.8, "duration": 1.18, "text": "Sure of this one."},
        common | {"offset": 3.52, "duration": 0.88, "text": "Sure again."},
    ]
    assert written("manifest", replace(whole, language="und")) == ""


@pytest.mark.parametrize(
    ("language", "text", "expected"),
    [
        ("en", "Um, so I need, uh, a room.", "So I need a room."),
        ("en", "Yes, um, I, uh, think so, um. Uh. Um, uh, right?", "Yes, I think so. Right?"),
        ("en", 'He said "um, no" or, uh?', 'He said "no" or?'),
        ("en", "um we uh left", "we left"),
        ("en", "UM WE UH LEFT", "WE LEFT"),
        ("en", "Uh-huh, the ER. Uh oh, an umbrella.", None),
        ("de", "Er kommt um acht, um zu essen.", None),
        ("pt", "Um, dois, um carro.", None),
        (None, "Um carro, uh, azul", "Um carro azul"),
    ],
)
def test_fillers(language, text, expected):
    whole = replace(spoken([text]), language=language)
    one_by_one = [replace(whole, words=(word,)) for word in whole.words]
    assert written("txt", whole, fillers=False) == f"{expected or text}\n"
    assert written("txt", *one_by_one, fillers=False) == f"{expected or text}\n"
