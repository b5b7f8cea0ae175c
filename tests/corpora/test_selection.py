from pathlib import Path

import pytest

from speechconf.audio import Excerpt
from speechconf.corpora import Utterance
from speechconf.corpora.selection import hold_out, hold_out_speakers
from speechconf.errors import DataError, UsageError


def corpus(count, speaker=lambda n: None, label=lambda n: None, file=str, seconds=lambda n: None):
    return [
        Utterance(str(n), Excerpt(Path(f"{file(n)}.wav"), n), label(n) or "a", speaker(n), label(n), seconds(n))
        for n in range(count)
    ]


def values(utterances, field):
    return {getattr(utterance, field) for utterance in utterances}


def test_whole_speakers_are_held_out_and_the_seed_chooses_them():
    utterances = corpus(200, speaker=lambda n: f"s{n % 20}")
    train, valid, unit = hold_out(utterances, 0.1)
    assert (len(train), len(valid), unit) == (180, 20, "speakers")
    assert not values(train, "speaker") & values(valid, "speaker")
    assert train == [utterance for utterance in utterances if utterance not in valid]
    assert hold_out(utterances, 0.1).valid == valid != hold_out(utterances, 0.1, seed=1).valid


@pytest.mark.parametrize("seed", range(5))
def test_the_share_is_of_the_seconds(seed):
    utterances = corpus(21, speaker=str, seconds=lambda n: 1.0 if n else 80.0)
    assert [u.duration_seconds for u in hold_out(utterances, 0.1, seed).valid] == [1.0] * 10


@pytest.mark.parametrize("speaker", [None, "ann"])
def test_recordings_stay_whole_where_speakers_cannot(speaker):
    train, valid, unit = hold_out(corpus(50, speaker=lambda n: speaker, file=lambda n: n // 5), 0.2)
    assert (len(valid), unit) == (10, "recordings")
    assert not {u.audio.path for u in train} & {u.audio.path for u in valid}


def test_a_single_recording_is_split_by_utterance():
    train, valid, unit = hold_out(corpus(30, file=lambda n: "talk"))
    assert (len(train), len(valid), unit) == (27, 3, "utterances")


@pytest.mark.parametrize(("share", "held"), [(0.001, 1), (0.999, 2)])
def test_neither_side_is_left_empty(share, held):
    assert len(hold_out(corpus(3, speaker=str), share).valid) == held


@pytest.mark.parametrize("seed", range(5))
def test_a_rare_label_is_on_both_sides(seed):
    utterances = corpus(100, speaker=lambda n: f"s{n % 25}", label=lambda n: "rare" if n < 2 else "common")
    train, valid, unit = hold_out(utterances, 0.1, seed)
    assert values(train, "label") == values(valid, "label") == {"rare", "common"}
    assert unit == "speakers"


def test_labels_that_are_speakers_are_split_by_recording():
    train, valid, unit = hold_out(corpus(40, speaker=lambda n: f"s{n % 4}", label=lambda n: f"s{n % 4}"))
    assert (len(values(train, "label")), len(values(valid, "label")), len(valid), unit) == (4, 4, 4, "recordings")


def test_impossible_splits_say_why():
    with pytest.raises(DataError, match=r"one utterance: lonely\."):
        hold_out(corpus(9, label=lambda n: "common" if n else "lonely"))
    with pytest.raises(DataError, match="too few"):
        hold_out(corpus(1))
    for share in 0, 10, float("nan"):
        with pytest.raises(UsageError, match="between 0 and 1"):
            hold_out(corpus(9), share)


def test_named_speakers():
    utterances = corpus(6, speaker=lambda n: "abc"[n % 3], label=lambda n: "x" if n else "y")
    assert [u.id for u in hold_out_speakers(utterances, ["c", "b"]).valid] == ["1", "2", "4", "5"]
    for names, message in ("bz", "no speaker 'z'.*a, b, c"), ("abc", "nothing to train on"), ("a", "labels y"):
        with pytest.raises(UsageError, match=message):
            hold_out_speakers(utterances, list(names))


@pytest.mark.parametrize(
    ("sizes", "unit"), [([200, 200, 1], "utterances"), ([50] * 3, "utterances"), ([9] * 9, "recordings")]
)
def test_a_unit_that_misses_the_share_by_far_is_passed_over(sizes, unit):
    cues = [(Path(f"{file}.wav"), cue) for file, size in enumerate(sizes) for cue in range(size)]
    split = hold_out([Utterance(f"{path}:{cue}", Excerpt(path, cue, 1), "a") for path, cue in cues], within=2)
    assert split.unit == unit and 0.05 <= len(split.valid) / len(cues) <= 0.2
