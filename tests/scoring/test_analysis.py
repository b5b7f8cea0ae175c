import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from speechconf import DataError, UsageError
from speechconf.corpora.transcripts import read_transcripts
from speechconf.scoring import analyze, compare, resampling, wer
from speechconf.scoring.alignment import Alignment, Tally
from speechconf.scoring.pairing import pair_systems, speakers_of


def system(errors, speakers=None, words=10):
    """An analysis with these numbers of errors in utterances of equal length."""
    hypotheses = [" ".join("b" * count + "a" * (words - count)) for count in errors]
    return analyze([" ".join("a" * words)] * len(errors), hypotheses, speakers=speakers)


def test_counts_are_those_of_wer():
    texts = {"x": "The cat sat.", "y": "", "z": "a cat"}, {"z": "a hat", "y": "oh", "x": "the hat"}
    analysis = analyze(*texts, speakers={"z": "bob", "x": "ann", "absent": "eve"})
    assert analysis.score == wer(*texts)
    assert analysis.errors == [2, 1, 1]
    assert list(analysis.by_speaker.items()) == [("ann", (2, 3)), ("bob", (1, 2))]
    assert (analysis.confusions.total(), analysis.confusions["", "oh"]) == (4, 1)


@given(st.integers(0, 450), st.integers(0, 2**16))
def test_passages_add_up_to_the_transcript(length, seed):
    draw = random.Random(seed)
    said = draw.choices("abcdef", k=length)
    outputs = [word for right in [*said, ""] for word in draw.choice([[right]] * 5 + [[], ["x"], [right, "y"]]) if word]
    alignment = Alignment.of(" ".join(said), " ".join(outputs), cer=False)
    passages = alignment.passages()
    for side, words in enumerate((said, outputs)):
        assert [column[side] for columns in passages for column in columns if column[side]] == words
    assert alignment.passage_tallies() == [
        (sum(a != b for a, b in columns), sum(a != "" for a, _ in columns)) for columns in passages
    ]


def test_errors_that_go_with_the_speaker_widen_the_interval():
    errors, speakers = [index // 50 for index in range(400)], [str(index // 50) for index in range(400)]
    by_speaker, by_utterance = system(errors, speakers), system(errors)
    assert (by_speaker.resampled, by_utterance.resampled) == ("speaker", "utterance")
    half_width = 1.966 * np.std(errors, ddof=1) / 10 / 400**0.5
    assert by_utterance.interval == pytest.approx((0.35 - half_width, 0.35 + half_width), abs=0.002)
    assert np.ptp(by_speaker.interval) > 6 * np.ptp(by_utterance.interval)
    assert system(errors[::-1], speakers[::-1]).interval == by_speaker.interval


def test_the_interval_covers_the_truth_with_few_speakers(monkeypatch):
    monkeypatch.setattr(resampling, "_MOST_DRAWS", 500)
    monkeypatch.setattr(resampling, "_FEWEST_DRAWS", 500)
    counts = np.random.default_rng(0).normal(100, 25, (300, 6)).round().astype(int)
    intervals = [resampling.bootstrap_interval([Tally(errors, 1000) for errors in row]) for row in counts]
    assert 0.92 <= np.mean([low <= 0.1 <= high for low, high in intervals]) <= 0.98


@pytest.mark.parametrize(
    ("utterances", "speakers", "words", "resampled"),
    [(12, 6, 10, "speaker"), (12, 5, 10, "utterance"), (1, 1, 600, "passage"), (1, 1, 599, None), (5, 5, 10, None)],
)
def test_what_is_resampled(utterances, speakers, words, resampled):
    analysis = system([1] * utterances, [str(index % speakers) for index in range(utterances)], words)
    assert analysis.resampled == resampled
    assert (analysis.interval == (0, 1)) == (resampled is None)


def test_no_errors_and_no_words():
    assert system([0] * 10).interval == (0, 0.03)
    silent = analyze([""] * 10, ["oh"] * 10)
    assert (silent.resampled, silent.interval, compare(silent, silent).p_value) == (None, (0, 10), 1)
    assert analyze([], []).errors == []
    low, high = analyze([""] * 50 + ["a"] * 6, ["oh"] * 56).interval
    assert low < 56 / 6 < high < np.inf


def test_pairing_finds_a_small_steady_gain():
    first, second = system([1, 9, 3, 7, 5, 2, 8, 4]), system([0, 8, 2, 6, 4, 1, 7, 2])
    assert second.interval[1] > first.score.wer
    test, reverse = compare(first, second), compare(second, first)
    assert test.difference == -reverse.difference == -9 / 80
    assert test.interval[0] < test.difference < test.interval[1] < 0
    assert test.p_value == reverse.p_value == pytest.approx(2 / 2**8, abs=0.002)
    assert test.significant
    assert (compare(first, first).p_value, compare(first, first).significant) == (1, False)


def test_a_gain_for_one_speaker_is_not_significant():
    speakers, after = [str(index // 20) for index in range(200)], [0] * 20 + [2] * 180
    assert compare(system([2] * 200), system(after)).significant
    assert not compare(system([2] * 200, speakers), system(after)).significant


def test_mismatches_are_refused():
    with pytest.raises(DataError, match="same references"):
        compare(analyze("a", "a"), analyze("b", "a"))
    for speakers in ["ann"], "ab", {"a": "ann", "b": "bob"}:
        with pytest.raises(UsageError, match="one speaker"):
            analyze(["a", "b"], ["a", "b"], speakers=speakers)


@pytest.mark.real
def test_the_published_gain_on_test_clean_is_significant(test_data):
    ref, *systems = (test_data / f"scoring/test-clean.{name}.tsv" for name in ("ref", "baseline.hyp", "biased.hyp"))
    entries, texts = pair_systems(read_transcripts(ref, "reference"), systems)
    references, speakers = [entry.text for entry in entries], speakers_of(entries)
    first, second = (analyze(references, each, speakers=speakers, normalize="none") for each in texts)
    test = compare(first, second)
    assert (len(first.by_speaker), test.difference, test.significant) == (40, (1610 - 1921) / 52576, True)
