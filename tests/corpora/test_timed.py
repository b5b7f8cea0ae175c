"""STM and TextGrid."""

import random
import time
from contextlib import suppress
from pathlib import Path

import pytest

from speechconf.audio import Excerpt
from speechconf.corpora import Utterance, read_corpus
from speechconf.corpora.transcripts import read_transcripts
from speechconf.errors import DataError
from speechconf.scoring.pairing import pair_systems

STM = """;; LABEL "o" "Overall" "All"
call A ann 0.5 2.0 <o,f0,female> hello there
call B bob 1.5 3.0 hi
call A inter_segment_gap 2.0 4.0 <o,,unknown> IGNORE_TIME_SEGMENT_IN_SCORING
call A ann 4.0 5.0 bye
talk 1 cy 0 1
"""


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, text="", encoding="utf-8"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text, encoding)
    return Path(name)


def grid(tiers, short=False):
    rows = [("xmin", 0), ("xmax", 99), ("tiers? <exists>\nsize", len(tiers))]
    for index, (name, intervals) in enumerate(tiers.items(), start=1):
        rows += [(f"item [{index}]:\nclass", "IntervalTier"), ("name", name), ("xmin", 0), ("xmax", 99)]
        rows += [("intervals: size", len(intervals))]
        for number, (start, end, text) in enumerate(intervals, start=1):
            rows += [(f"intervals [{number}]:\nxmin", start), ("xmax", end), ("text", text)]
    values = ('"' + value.replace('"', '""') + '"' if isinstance(value, str) else value for _, value in rows)
    body = "".join(f"{'' if short else key + ' = '}{value} \n" for (key, _), value in zip(rows, values, strict=True))
    return 'File type = "ooTextFile"\nObject class = "TextGrid"\n\n' + body


def test_stm_gives_turns_on_their_channels():
    write("sph/call.sph"), write("sph/talk.sph"), write("stm/a.stm", STM)
    call = Path("sph/call.sph")
    assert (
        read_corpus(Path("stm/a.stm"))
        == read_corpus(Path())
        == [
            Utterance("call:1", Excerpt(call, 0.5, 1.5, channel=0), "hello there", "ann", None, 1.5),
            Utterance("call:2", Excerpt(call, 1.5, 1.5, channel=1), "hi", "bob", None, 1.5),
            Utterance("call:3", Excerpt(call, 4, 1, channel=0), "bye", "ann", None, 1),
            Utterance("talk:1", Excerpt(Path("sph/talk.sph"), 0, 1), "", "cy", None, 1),
        ]
    )


@pytest.mark.parametrize(
    ("hypotheses", "expected"),
    [
        ("call.wav#1\ta\ncall.wav#2\tb\ntalk.wav\tc\n", {"hello there\nbye": "a", "hi": "b", "": "c"}),
        ("call 1 0.0 1.0 a\ncall 2 0.0 1.0 b\n", {"hello there\nbye": "a", "hi": "b", "": ""}),
        ("call:1\ta\ncall:2\tb\ncall:3\tc\ntalk:1\td\n", {"hello there": "a", "hi": "b", "bye": "c", "": "d"}),
    ],
)
def test_stm_is_scored_by_turn_or_by_recording(hypotheses, expected):
    entries, (texts,) = pair_systems(read_transcripts(write("a.stm", STM), "reference"), [write("hyp", hypotheses)])
    assert dict(zip((entry.text for entry in entries), texts, strict=True)) == expected


@pytest.mark.parametrize(
    ("line", "cause"),
    [("a 1 x 1", "not an STM line"), ("a 1 x 2 1 no", "the end"), ("a 1 x 0 1 { a / b }", "alternatives")],
)
def test_a_faulty_stm_line_is_named(line, cause):
    with pytest.raises(DataError, match=f"a.stm, line 2: {cause}"):
        read_corpus(write("a.stm", f";;\n{line}\n"))


@pytest.mark.parametrize("seed", range(10))
def test_any_intervals_come_back_from_either_format(seed):
    draw, intervals, end = random.Random(seed), [], 0.0
    for _ in range(20):
        start, end = end, round(end + draw.uniform(0.1, 2), 2)
        intervals.append((start, end, " ".join(draw.choices(['"so"', "12", "é!", "猫", "item [2]:", "x = 1"], k=3))))
    write("a.wav"), write("a.TextGrid", grid({"ann": intervals}, seed % 2), draw.choice(["utf-8", "utf-16"]))
    write("a.stm", "".join(f"a 1 ann {start} {end} {text}\n" for start, end, text in intervals))
    expected = [
        Utterance(f"a:{n}", Excerpt(Path("a.wav"), a, round(b - a, 7)), text, "ann", None, round(b - a, 7))
        for n, (a, b, text) in enumerate(intervals, start=1)
    ]
    assert read_corpus(Path("a.TextGrid")) == read_corpus(Path("a.stm")) == read_corpus(Path("a.wav")) == expected


def test_word_tiers_become_utterances_and_phones_are_left_out():
    tiers = {
        "ann - words": [(0, 1, "good"), (1, 1.1, "sp"), (1.1, 2, "day"), (2, 5, ""), (5, 6, "bye")],
        "ann - phones": [(0, 1, "G")],
        "bob - words": [(3, 4, "hi")],
    }
    write("a.wav"), write("a.TextGrid", grid(tiers))
    found = [(one.speaker, one.text, one.audio.offset_seconds, one.duration_seconds) for one in read_corpus(Path())]
    assert found == [("ann", "good day", 0, 2), ("bob", "hi", 3, 1), ("ann", "bye", 5, 1)]
    assert read_transcripts(Path(), "reference").entries[0].text.split() == ["good", "day", "hi", "bye"]
    write("a.txt", "given to an aligner")
    assert [one.text for one in read_corpus(Path())] == ["given to an aligner"]


def test_tiers_that_cover_the_same_time_need_a_choice():
    write("a.wav"), write("a.TextGrid", grid({"fr": [(0, 1, "oui")], "en": [(0, 1, "yes")]}))
    with pytest.raises(DataError, match="cannot tell which of the tiers 'fr', 'en'"):
        read_corpus(Path())
    assert [one.text for one in read_corpus(Path(), text_column="fr")] == ["oui"]


def test_a_textgrid_that_is_cut_short_or_too_large_is_refused(monkeypatch):
    text = grid({"ann": [(0, 1, "a"), (1, 2, "b")]}, short=True)
    with pytest.raises(DataError, match="not a whole TextGrid"):
        read_transcripts(write("a.TextGrid", text[:-6]), "reference")
    monkeypatch.setattr("speechconf.corpora.readers.record.MAX_CHARACTERS", 50)
    for path in write("a.TextGrid", text), write("a.stm", STM):
        with pytest.raises(DataError, match="over 50 characters"):
            read_transcripts(path, "reference")


SAMPLES = {
    "a.stm": STM,
    "a.TextGrid": grid({"ann": [(0, 1, "a")], "words": [(1, 2, "b")]}),
    "a.csv": 'file,text,start,end\na.wav,"x, y",0,1\n',
    "a.tsv": "a.wav\tx y\n",
    "a.json": '[{"audio_filepath": "a.wav", "text": "x", "offset": 1, "shard_id": 0, "channel_selector": 1}]',
    "a.vtt": "WEBVTT\n\n00:01.000 --> 00:02.000\n<v A>x\n",
    "wav.scp": "u sox 'a.wav' -t wav -r 16k - |\n",
}


@pytest.mark.parametrize("name", SAMPLES)
def test_damaged_text_is_read_or_refused_quickly(name):
    write("a.wav"), write("call.wav"), write("talk.wav"), write("text", "u x")
    draw, started = random.Random(0), time.process_time()
    for attempt in range(60):
        text = SAMPLES[name]
        for _ in range(2):
            at, piece = draw.randrange(len(text)), draw.choice([*'"\n ,\t-.[{:<|9', "e999", ""])
            text = text[:at] + piece * (20_000 if attempt < 4 else 1) + text[at + draw.randrange(6) :]
        for read in read_corpus, lambda path: read_transcripts(path, "hypothesis"):
            with suppress(DataError):
                read(write(name, text))
    assert time.process_time() - started < 3
