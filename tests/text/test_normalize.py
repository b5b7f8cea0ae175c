import random
import unicodedata

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from speechconf.errors import DataError, UsageError
from speechconf.text.normalize import normalize_text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("  Hello,\tWORLD! ", "hello world"),
        ("Don’t say 'boys' or ‘rock'n'roll’", "don't say boys or rock'n'roll"),
        ("Don`t", "don't"),
        ("well-known—really", "well known really"),
        ("[noise] <unk> (um) ♪", "noise unk um"),
        ("It costs $5.", "it costs $5"),
        ("STRASSE Straße İzmir ﬁne ＡＢ", "strasse strasse izmir fine ab"),
        ("नमस्ते, दुनिया।", "नमस्ते दुनिया"),
        ("ที่นี่", "ที่นี่"),
        ("你好，世界。", "你好 世界"),
        ("co\u00adoperate\u200bnow ❤\ufe0f", "cooperate now"),
        ("...", ""),
        ("It was -5, (−5) or –5; 5.", "it was -5 -5 or -5 5"),
        ("3.5 or 3,5 or .5 or -.5 or -$5, 1, 2...3", "3.5 or 3,5 or .5 or -.5 or -$5 1 2 3"),
        ("1/2, ½ and 1½", "1/2 1/2 and 1 1/2"),
        ("5-10, 5–10, 5 - 10, 5%-10 %", "5-10 5-10 5 10 5 % 10 %"),
        ("COVID-19, a 10-year wait--5 more, Ту-154, 气温-5度", "covid 19 a 10 year wait 5 more ту 154 气温 -5度"),
    ],
)
def test_basic(text, expected):
    assert normalize_text(text) == expected


def test_none_keeps_case_and_punctuation():
    assert normalize_text(" Don’t,\u00a0 Go! ", "none") == "Don’t, Go!"


def test_english_is_whispers():
    text = "Mr. Lee's colour, um, can't cost twenty-five dollars [laughs]."
    assert normalize_text(text, "english") == "mister lee is color can not cost $25"
    assert normalize_text("can’t", "english") == "can not"


@pytest.mark.parametrize("normalization", ["none", "basic"])
@given(text=st.text())
def test_composition_never_matters(text, normalization):
    composed, decomposed = (unicodedata.normalize(form, text + "é") for form in ("NFC", "NFD"))
    assert normalize_text(composed, normalization) == normalize_text(decomposed, normalization)


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(UsageError, match="none, basic, english"):
        normalize_text("a", "whisper")


def test_a_number_too_long_for_whisper_is_refused():
    with pytest.raises(DataError, match="digits"):
        normalize_text("it is " + "9" * 5000, "english")


def test_english_agrees_with_transformers_copy_of_whispers():
    from transformers.models.whisper.english_normalizer import EnglishTextNormalizer

    whisper, draw = EnglishTextNormalizer({}), random.Random(0)
    words = [
        "John's",
        "he's",
        "kinda",
        "cause",
        "St",
        "Dr.",
        "ave",
        "mm",
        "o",
        "oh",
        "four",
        "fifteen",
        "forty",
        "hundred",
        "and",
        "3:30",
        "0042",
        "p",
        "m",
        "the",
        "car",
    ]
    for _ in range(300):
        text = "".join(draw.choice(words) + draw.choice([" ", " ", ", ", ". "]) for _ in range(6))
        assert normalize_text(text, "english").split() == whisper(text).split(), text


@example("'A''b' $'c'$ rock'n'roll " + "".join(map(chr, range(128))))
@example("a".join(chr(code) for code in range(128) if chr(code) != "'"))
@example("a'b$c d'$e")
@given(st.text(st.characters(max_codepoint=127)))
def test_the_ascii_shortcut_changes_nothing(text):
    assert normalize_text(text) == normalize_text(text + " …")
