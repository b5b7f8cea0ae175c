"""Subtitles as independent parsers read them."""

import random
import unicodedata
from itertools import pairwise

import pytest
import srt
import webvtt
from scripted import spoken

from speechconf.formats import Source, Style, render
from speechconf.results import Transcript, Word


def parse_srt(*parts, style=None):
    cues = srt.parse("".join(render("srt", Source("a"), parts, style)))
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


def test_a_cue_marks_its_speakers():
    call = spoken(["@A<&>", "Ready?", "@B", "Yes.", 3, "Then let us go down to the harbour and look at the boats."])
    assert parse_srt(call)[0][2] == "- Ready?\n- Yes."
    first, second = webvtt.from_string("".join(render("vtt", Source("a"), [call])))
    assert first.lines == ["<v A&lt;&amp;&gt;>- Ready?</v>", "<v B>- Yes.</v>"]
    assert (second.voice, second.text) == ("B", parse_srt(call)[1][2])


def test_an_interruption_is_shown_when_it_is_said():
    long = spoken(["We went down to the harbour early, and we looked at all the boats, " * 3], speaker="A")
    cues = parse_srt(Transcript((*long.words, Word("Really?", 3.0, 3.4, 1, speaker="B")), long.duration))
    ((start, end, _),) = [cue for cue in cues if "Really?" in cue[2]]
    assert start <= 3.0 and end >= 3.4


def test_fast_speech_takes_the_free_time_around_it():
    text = "Thirty-nine characters, spoken quickly."
    words = tuple(Word(word, 5 + index / 8, 5.125 + index / 8, 1) for index, word in enumerate(text.split()))
    assert parse_srt(Transcript(words, 9)) == [(4.549, 6.5, text)]


@pytest.mark.parametrize("seed", range(24))
def test_limits_hold_for_any_dialogue_and_size(seed):
    rng, sentences = random.Random(seed), []
    style = Style(max_line_chars=rng.choice([10, 32, 60]), max_lines=1 + seed % 4)
    for speaker in "abc":
        script = [
            x for _ in range(9) for x in (6 * rng.random(), f"{speaker * rng.randint(1, 12)} " * rng.randint(1, 9))
        ]
        sentences += spoken(script, speaker).segments
    words = tuple(word for sentence in sorted(sentences, key=lambda s: s.start) for word in sentence.words)
    cues = parse_srt(Transcript(words, 100), style=style)
    assert all(before[1] <= after[0] for before, after in pairwise(cues))
    assert sum(character in "abc" for *_, text in cues for character in text) == sum(len(w.text) for w in words)
    for start, end, text in cues:
        lines = text.splitlines()
        assert 0.3 < end - start <= 7.0001 and len(lines) <= style.max_lines
        assert all(len(line) <= style.max_line_chars and len(set(line) & set("abc")) == 1 for line in lines)
        assert all(line.startswith("- ") == (len(set(text) & set("abc")) > 1) for line in lines)
