from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from speechconf import DataError, Mismatch, Transcript, Word
from speechconf.alignment import words as alignment


def align(text, heard):
    """Heard word `i` lasts from `i` to `i + 0.75`."""
    words = tuple(Word(word, i, i + 0.75, 0.9) for i, word in enumerate(heard.split()))
    return alignment.align_words(alignment.words_to_align(text), Transcript(words, len(words) + 1))


def starts(transcript):
    return [int(word.start) for word in transcript.words]


def test_keeps_the_users_spelling():
    text = '— "Well," said Mr. Fauchelevent — to-morrow, at SEVEN o’clock!'
    result = align(text, "well said mister foshelevent to morrow at 7 o'clock")
    assert result.text == text
    assert starts(result) == [0, 1, 2, 3, 4, 6, 7, 8]
    assert result.words[4].end == 5.75
    assert all(word.matched for word in result.words)
    assert result.words[3].confidence < result.words[1].confidence == 0.9
    assert result.mismatches == ()


def test_a_number_in_figures_is_no_mismatch():
    result = align("it was in 1984 that we met", "it was in nineteen eighty four that we met")
    assert (starts(result), result.words[3].end, result.mismatches) == ([0, 1, 2, 3, 6, 7, 8], 5.75, ())


def test_a_number_does_not_match_just_anything():
    result = align("it was in 1984 that we met", "it was in the old town hall that we met")
    assert [(m.written, m.heard) for m in result.mismatches] == [("1984", "the old town hall")]
    assert not align("it cost us 15 in the end", "it cost us 90 in the end").words[3].matched


def test_a_misheard_word_gets_its_time_and_is_no_passage():
    result = align("we saw a big dog run past us", "we saw a big cat run past us")
    assert (starts(result), result.mismatches) == (list(range(8)), ())
    assert [word.text for word in result.words if not word.matched] == ["dog"]


def test_speech_that_the_text_lacks():
    result = align(
        "open the door and then the cat came in",
        "open the door and sorry the phone is ringing then the cat came in",
    )
    assert starts(result) == [0, 1, 2, 3, 9, 10, 11, 12, 13]
    assert result.mismatches == (Mismatch(4, 8.75, "", "sorry the phone is ringing"),)


def test_text_that_nobody_says():
    result = align("It was late. Nobody ever read this aloud. We went home", "it was late we went home")
    assert [word.matched for word in result.words] == [True] * 3 + [False] * 5 + [True] * 3
    assert result.mismatches == (Mismatch(2.75, 3, "Nobody ever read this aloud.", ""),)


def test_a_chance_word_does_not_split_a_passage():
    result = align(
        "we left early green ideas the sleep furiously and got there",
        "we left early pass me the salt now and got there",
    )
    assert [(m.written, m.heard) for m in result.mismatches] == [
        ("green ideas the sleep furiously", "pass me the salt now")
    ]


def test_hours_of_words_with_a_long_passage_missing_on_each_side():
    rng = np.random.default_rng(0)
    vocabulary = ["".join(rng.choice(list("bdgklmaiu"), 6)) for _ in range(3000)]
    spoken = [vocabulary[index % 3000] for index in rng.zipf(1.3, 30_000)]
    kept = [*range(5000), *range(7000, 30_000)]
    result = align(" ".join([spoken[i] for i in kept] + ["zzz"] * 500), " ".join(spoken))
    assert np.mean(np.array(starts(result)[:-500]) == kept) > 0.999
    assert [(len(m.written.split()), len(m.heard.split())) for m in result.mismatches] == [
        (0, 2000),
        (500, 0),
    ]


def book(count, seed):
    rng = np.random.default_rng(seed)
    vocabulary = ["".join(letters) for letters in rng.choice(list("bdgklmaiu"), (500, 6))]
    return rng.choice(vocabulary, count).tolist()


@pytest.mark.parametrize("text", [book(900, 0), book(9, 0) * 100], ids=["book", "refrain"])
def test_a_long_text_is_matched_in_pieces(text, monkeypatch):
    monkeypatch.setattr("speechconf.alignment.anchors._MOST_PLACES", 100)
    heard = ["zzz" if index % 50 == 25 else word for index, word in enumerate(text)]
    result = align(" ".join(text), " ".join(heard))
    assert (starts(result), result.mismatches) == (list(range(900)), ())
    assert [word.matched for word in result.words] == [word != "zzz" for word in heard]


@pytest.mark.parametrize("most_places", [100, 30_000])
def test_a_chapter_is_found_in_its_book_though_its_ends_occur_elsewhere(most_places, monkeypatch):
    monkeypatch.setattr("speechconf.alignment.anchors._MOST_PLACES", most_places)
    text = book(1000, 1)
    text[200:204], text[800:804] = text[400:404], text[496:500]
    result = align(" ".join(text), " ".join(text[400:500]))
    assert [index for index, word in enumerate(result.words) if word.matched] == list(range(400, 500))
    assert starts(align(" ".join(text[400:500]), " ".join(text))) == list(range(400, 500))


def test_a_few_words_are_found_in_a_long_text():
    text = book(500, 2)
    result = align(" ".join(text), " ".join(text[250:254]))
    assert [index for index, word in enumerate(result.words) if word.matched] == [250, 251, 252, 253]


def test_text_without_spaces_is_timed_by_clause():
    result = align(
        "今天天气很好，「我们去公园。」没有人读过这句话！他用iPhone拍照。", "今天天气 很好我们 去公圆 他用 iphone 拍照"
    )
    assert [(word.text, word.start, word.end, word.matched) for word in result.words] == [
        ("今天天气很好，", 0, 1.375, True),
        ("「我们去公园。」", 1.375, 2.5625, True),
        ("没有人读过这句话！", 2.5625, 2.75, False),
        ("他用iPhone拍照。", 3, 5.75, True),
    ]
    assert [(m.written, m.heard) for m in result.mismatches] == [("园。」没有人读过这句话！", "圆")]


SENTENCES = st.lists(st.sampled_from(["a", "the", "cat", "cats", "the-cat", "19", "é", "um", "…", "你好"]), max_size=25)


@given(SENTENCES, SENTENCES)
def test_every_word_is_kept_and_times_only_rise(written, heard):
    text = " ".join(["so", *written])
    result = align(text, " ".join(heard))
    assert result.text == text
    times = [0, *(time for word in result.words for time in (word.start, word.end)), result.duration]
    assert all(a <= b + 1e-9 for a, b in pairwise(times))


@pytest.mark.parametrize(
    ("text", "message"),
    [(" \n… ", "no words"), ("a " * 1_000_001, "more than 1,000,000"), ("你" * 1_000_001, "more than")],
    ids=["none", "many", "unspaced"],
)
def test_refusals(text, message):
    with pytest.raises(DataError, match=message):
        alignment.words_to_align(text)


def test_a_long_vowel_stays_inside_its_japanese_word():
    assert alignment._joined(alignment._units("コーヒーを飲む")) == "コーヒーを飲む"
