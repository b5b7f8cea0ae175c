"""Subtitles as independent parsers read them."""

import random
import unicodedata
from itertools import pairwise

import pytest
import srt
import webvtt
from scripted import spoken

from speechconf.formats import Source, render
from speechconf.results import Transcript, Word


def parse_srt(*parts):
    cues = srt.parse("".join(render("srt", Source("a"), parts)))
    return [(cue.start.total_seconds(), cue.end.total_seconds(), cue.content) for cue in cues]


def parse_vtt(*parts):
    def seconds(stamp):
        hours, minutes, whole, ms = stamp.to_tuple()
        return (((hours * 60 + minutes) * 60 + whole) * 1000 + ms) / 1000

    cues = webvtt.from_string("".join(render("vtt", Source("a"), parts)))
    return [(seconds(cue.start_time), seconds(cue.end_time), cue.text) for cue in cues]


def texts(*script):
    return [text for _, _, text in parse_srt(spoken(script))]


def test_cues_end_with_sentences_but_not_with_titles():
    assert texts('We wrote to Dr. Okafor and J. Smith. "Did they answer your letter?" Not so far, I fear.') == [
        "We wrote to Dr. Okafor and J. Smith.",
        '"Did they answer your letter?"',
        "Not so far, I fear.",
    ]


def test_a_long_sentence_breaks_at_its_clauses():
    assert texts(
        "When the storm had passed over the harbour and the sea was calm, "
        "the boats went out again, one after another in a long line."
    ) == [
        "When the storm had passed over\nthe harbour and the sea was calm,",
        "the boats went out again,\none after another in a long line.",
    ]


def test_text_without_punctuation_breaks_at_pauses_and_before_conjunctions():
    assert texts("we left early that morning", 0.7, "the road was nearly empty but the bridge was shut") == [
        "we left early that morning",
        "the road was nearly empty\nbut the bridge was shut",
    ]


def test_no_word_is_left_alone_needlessly():
    assert texts("Yes. That is what I told them.") == ["Yes. That is what I told them."]
    assert min(len(text.split()) for text in texts("word " * 17)) >= 7
    assert texts("it was over by", 1.0, "noon") == ["it was over by noon"]


def test_spaced_punctuation_stays_with_its_word():
    assert texts("Est-ce que vous venez avec nous ? Oui, nous arrivons tout de suite !") == [
        "Est-ce que vous venez avec nous ?",
        "Oui, nous arrivons tout de suite !",
    ]


def test_no_cue_spans_a_silence():
    assert parse_srt(spoken(["Wait", 20, "now"])) == [(0, 1, "Wait"), (20.28, 20.5, "now")]


@pytest.mark.parametrize(
    "text",
    ["<i>a</i> <unk>", "a --> b", r"{\an8}up {x}", r"C:\New", "R&D &amp;", "00:00:01,000 --> 00:00:02,000"],
)
def test_markup_stays_text(text):
    assert [cue[2] for cue in parse_vtt(spoken([text]))] == [text]
    ((_, _, content),) = parse_srt(spoken([text]))
    assert unicodedata.normalize("NFKC", content) == text
    assert not any(markup in content for markup in ["<", "{", "-->", r"\N", "&amp;"])


def test_harmless_signs_are_left_alone_in_srt():
    assert texts("R&D costs < 3") == ["R&D costs < 3"]


def test_words_without_length_are_still_shown():
    words = tuple(Word("unheard", 1.0, 1.0, 0.0) for _ in range(30))
    cues = parse_srt(Transcript(words, 5.0))
    assert all(start < end for start, end, _ in cues)
    assert " ".join(text for _, _, text in cues).split() == ["unheard"] * 30


@pytest.mark.parametrize("seed", range(40))
def test_limits_hold_for_any_words(seed):
    rng = random.Random(seed)
    words, time = [], rng.choice([0, 3590])
    for _ in range(rng.randrange(1, 250)):
        length = rng.choices([rng.randint(1, 9), rng.randint(20, 130)], [30, 1])[0]
        text = "".join(rng.choices("abIé語1", k=length)) + rng.choices(["", ".", ",", "\n\nx"], [20, 2, 2, 1])[0]
        start = time + rng.choices([0, rng.random(), 20 * rng.random()], [30, 5, 1])[0]
        time = start + rng.choices([0.01, 0.5 * rng.random() + 0.01, 9], [2, 40, 1])[0]
        words.append(Word(text, start, time, 1.0))
    whole = Transcript(tuple(words), time + rng.choice([0, 0.3, 5]))

    cues = parse_srt(whole)
    assert parse_vtt(whole) == cues
    assert "".join("".join(text for _, _, text in cues).split()) == "".join(whole.text.split())
    assert cues[-1][1] <= whole.duration
    assert all(before[1] <= after[0] for before, after in pairwise(cues))
    silences = [(a.end, b.start) for a, b in pairwise(words) if b.start - a.end > 1.51]
    for start, end, text in cues:
        assert 0 < end - start <= 7.0001
        assert len(text.splitlines()) <= 2
        assert all(0 < len(line) <= 42 for line in text.splitlines())
        assert not any(start < first and end > first + 1.001 for first, _ in silences)

    parts = [Transcript((word,), word.end + 0.002) for word in words[:-1]]
    assert parse_srt(*parts, Transcript((words[-1],), whole.duration)) == cues
