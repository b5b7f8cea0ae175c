"""Full stops and capitals where a long recording is cut at a pause."""

from dataclasses import replace

import numpy as np
import pytest
from scripted import spoken

from speechconf.pipeline.assembly.seams import Seams
from speechconf.pipeline.segmenter import NO_SAMPLES, Window
from speechconf.pipeline.settings import DEFAULTS
from speechconf.results import Hypothesis, Transcript


@pytest.mark.parametrize(
    ("left", "right", "expected"),
    [
        ("We left.", "because it was late.", "We left because it was late."),
        ("It took effort,", "And then it was done.", "It took effort, and then it was done."),
        ("We saw the.", "Other one of the other boats.", "We saw the other one of the other boats."),
        ("We saw the.", "Thames and the sea.", "We saw the Thames and the sea."),
        ("Well,", "I think that it is.", None),
        ("We left.", "It was late.", None),
        ("We left.", "okay that is fine", None),
        ("Ask Dr.", "van Dam.", None),
        ("Er ruft an.", "Und das ist nicht gut.", None),
    ],
)
def test_a_cut_ends_no_sentence(left, right, expected):
    seams, start = Seams(0, DEFAULTS), round(16000 * spoken([left]).duration) + 4000
    later = tuple(replace(w, start=w.start + start / 16000, end=w.end + start / 16000) for w in spoken([right]).words)
    parts = [
        *seams.join(Window(0, np.zeros(start), cut=(False, True)), [Hypothesis(spoken([left]).words)]),
        *seams.join(Window(start, NO_SAMPLES), []),
        *seams.join(Window(start, np.zeros(80000), cut=(True, False)), [Hypothesis(later)]),
    ]
    assert Transcript.join(parts).text == (expected or f"{left} {right}")
