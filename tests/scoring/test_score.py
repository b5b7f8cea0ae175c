import json
import random
import runpy
import unicodedata
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from speechconf.corpora.transcripts import read_transcripts
from speechconf.errors import DataError, UsageError
from speechconf.scoring import analyze, wer
from speechconf.scoring.alignment import MAX_UNITS
from speechconf.scoring.pairing import pair_systems


def counts(score):
    return score.substitutions, score.deletions, score.insertions, score.reference_words


def test_each_kind_of_error_is_counted():
    score = wer("one two three four five six", "one too three five six seven")
    assert score.as_dict() == {
        "wer": 0.5,
        "errors": 3,
        "substitutions": 1,
        "deletions": 1,
        "insertions": 1,
        "reference_words": 6,
        "utterances": 1,
        "normalize": "basic",
        "unit": "word",
    }
    assert score.summary() == (
        "WER 50.00%: 3 errors in 6 words (1 substitution, 1 deletion, 1 insertion)\n1 utterance, normaliser: basic"
    )


@pytest.mark.parametrize("empty", ["", " ", "?!"])
def test_an_empty_side_gives_insertions_or_deletions(empty):
    assert counts(wer(["a b", empty], [empty, "c"])) == (0, 2, 1, 2)


def test_no_reference_words_is_still_json():
    score = wer("", "a b")
    assert json.loads(json.dumps(score.as_dict(), allow_nan=False))["wer"] == 2
    assert "undefined" in score.summary()
    assert wer([], []).wer == 0


def test_errors_are_summed_not_rates_averaged():
    assert wer(["yes", "a " * 99], ["no", "a " * 99]).wer == 0.01


def test_mappings_pair_by_id():
    assert counts(wer({"a": "one", "b": "two"}, {"b": "two", "a": "won"})) == (1, 0, 0, 2)
    with pytest.raises(DataError, match=r"(?s)1 in the references.*lost.*1 in the hypotheses.*stray"):
        wer({"a": "", "lost": ""}, {"a": "", "stray": ""})


def test_sequences_must_be_as_long_as_each_other():
    with pytest.raises(DataError, match=r"references \(2\) and of hypotheses \(1\)"):
        wer(["a", "b"], ["a"])


@pytest.mark.parametrize(
    "sides", [("ab", ["a", "b"]), ({"a": "a"}, ["a"]), (["a"], [None]), (None, "a"), ({"a"}, {"a"})]
)
def test_sides_of_the_wrong_type_are_refused(sides):
    with pytest.raises(UsageError, match="string"):
        wer(*sides)


@pytest.mark.parametrize(
    ("reference", "hypothesis", "expected"),
    [
        ("今天天气很好。", "今天 天汽 很好", (1, 0, 0, 6)),
        ("コーヒーを飲む", "コーヒを飲む", (0, 1, 0, 7)),
        ("我用Python写code", "我用 python 写 coat", (1, 0, 0, 5)),
        ("ดี", "ดู", (1, 0, 0, 2)),
    ],
)
def test_scripts_without_spaces_are_scored_by_character(reference, hypothesis, expected):
    score = wer(reference, hypothesis)
    assert (counts(score), score.unit) == (expected, "mixed")
    assert "each character" in score.summary()


def test_vowel_marks_tell_words_apart():
    assert counts(wer("दिन की बात", "दान की बात")) == (1, 0, 0, 3)


@pytest.mark.parametrize("normalize", ["basic", "english"])
def test_equal_text_scores_as_equal(normalize):
    assert wer("l'été isn't", unicodedata.normalize("NFD", "l’été isn’t"), normalize=normalize).errors == 0


def test_cer_counts_spaces_only_where_the_script_needs_them():
    assert counts(wer("a  cat", "acut", cer=True)) == (1, 1, 0, 5)
    score = wer("你好，世界", "你 好世间", cer=True)
    assert counts(score) == (1, 0, 0, 4)
    assert score.as_dict()["cer"] == 0.25
    assert score.summary().startswith("CER 25.00%: 1 error in 4 characters")


@given(*[st.lists(st.sampled_from(["a", "b", "cd"]), max_size=12)] * 2)
def test_errors_are_the_edit_distance(reference, hypothesis):
    row = list(range(len(hypothesis) + 1))
    for word in reference:
        above, row = row, [row[0] + 1]
        for index, other in enumerate(hypothesis):
            row.append(min(above[index] + (word != other), above[index + 1] + 1, row[-1] + 1))
    score = wer(" ".join(reference), " ".join(hypothesis))
    assert score.errors == row[-1]
    assert score.insertions - score.deletions == len(hypothesis) - len(reference)


_TRICKY = ["a", "A,", "\0a", "dogs'", "'", "7", "é", "\ud800", "\t", "[noise]", "it 's", "  "]
_TRICKY += ["x" * size + last for size in (6, 7, 8, 14, 15, 16, 30) for last in "xy"] + ["x" * 7 + "y" + "x" * 9]


@pytest.mark.parametrize("normalize", ["none", "basic"])
@pytest.mark.parametrize("extra", ["", "a\nb", "天气"])
def test_many_utterances_score_as_each_does_alone(normalize, extra):
    draw = random.Random(0)
    sides = [[" ".join(draw.choices(_TRICKY, k=draw.randrange(5))) for _ in range(600)] + [extra] for _ in range(2)]
    alone = [wer(*pair, normalize=normalize) for pair in zip(*sides, strict=True)]
    assert counts(wer(*sides, normalize=normalize)) == tuple(map(sum, zip(*map(counts, alone), strict=True)))
    assert analyze(*sides, normalize=normalize).errors == [score.errors for score in alone]


def test_words_that_differ_anywhere_are_different():
    words = ["x" * place + "y" + "x" * (size - place - 1) for size in range(1, 26) for place in range(size)]
    assert wer(words, [word.replace("y", "x") for word in words]).substitutions == len(words)
    assert wer(words, [f"{word}x" for word in words]).substitutions == len(words)


@pytest.mark.parametrize("cer", [False, True])
def test_a_transcript_of_100_000_words(cer):
    words = [f"w{number}" for number in random.Random(0).choices(range(5000), k=100_000)]
    outputs = [f"x{word[1:]}" if index % 50 == 0 else word for index, word in enumerate(words)]
    assert counts(wer(" ".join(words), " ".join(outputs), cer=cer))[:3] == (2000, 0, 0)


def test_a_transcript_past_the_limit_is_refused():
    with pytest.raises(DataError, match="Split it"):
        wer("a" * (MAX_UNITS + 1), "a", cer=True)


def test_the_example_runs(capsys):
    runpy.run_path(str(Path(__file__).parents[2] / "egs" / "score.py"))
    assert "WER 9.09%" in capsys.readouterr().out


@pytest.mark.real
@pytest.mark.parametrize(("system", "errors"), [("baseline", 1921), ("biased", 1610)])
def test_published_counts(test_data, system, errors):
    folder = test_data / "scoring"
    references = read_transcripts(folder / "test-clean.ref.tsv", "reference")
    entries, (hypotheses,) = pair_systems(references, [folder / f"test-clean.{system}.hyp.tsv"])
    texts = [entry.text for entry in entries], hypotheses
    score = wer(*texts, normalize="none")
    assert (score.errors, score.reference_words, score.utterances) == (errors, 52_576, 2620)
    assert wer(*texts).reference_words == 52_576
