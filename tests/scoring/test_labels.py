import io

import pytest

from speechconf.scoring.labels import LabelScore, are_transcripts
from speechconf.scoring.plots import confusion_matrix


def test_figures():
    pairs = [("a", "a")] * 3 + [("a", "b"), ("a", "c"), ("b", "b"), ("d", "a")]
    figures = LabelScore(["unused", "a", "b", "c", "d"], pairs).as_dict()
    assert figures["accuracy"] == 4 / 7
    assert figures["classes"] == {
        "a": {"precision": 3 / 4, "recall": 3 / 5, "f1": 2 / 3, "examples": 5},
        "b": {"precision": 1 / 2, "recall": 1, "f1": 2 / 3, "examples": 1},
        "c": {"precision": 0, "recall": 0, "f1": 0, "examples": 0},
        "d": {"precision": 0, "recall": 0, "f1": 0, "examples": 1},
    }
    assert figures["macro_f1"] == pytest.approx(1 / 3)
    assert [tuple(entry.values()) for entry in figures["confusions"]] == [("a", "b", 1), ("a", "c", 1), ("d", "a", 1)]


def test_labels_are_transcripts_only_where_they_are_what_is_said():
    assert are_transcripts([("yes", "Yes!"), ("go_on", "go_on")])
    assert not are_transcripts([("yes", "yes"), ("anna", "no")])


@pytest.mark.filterwarnings("error::UserWarning")
def test_any_label_can_be_drawn():
    from matplotlib.image import imread

    labels = [r"$\broken{$", "はい", "long " * 40]
    picture = confusion_matrix(LabelScore(labels, zip(labels, reversed(labels), strict=True)))
    assert min(imread(io.BytesIO(picture)).shape[:2]) > 400
