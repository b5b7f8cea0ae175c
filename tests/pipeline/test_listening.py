"""The steps between a model's raw words and a transcript."""

import tracemalloc

import numpy as np
import pytest
import scenes
from support import RATE, melody, noise, sing

from speechconf import Hypothesis, Word
from speechconf.pipeline.recovery import hear_fully
from speechconf.pipeline.stitching import stitched
from speechconf.pipeline.timing import fitted_to_sound
from speechconf.pipeline.windows import Window, windows


def word(text, start, confidence=1.0):
    return Word(text, start, start + 0.3, confidence)


def test_times_move_to_the_edges_of_the_sound():
    samples, _ = scenes.join([noise(0.6), noise(0.5), noise(0)], [0.5, 1, 0.5])
    window = Window(10 * RATE, samples + noise(len(samples) / RATE, level=1e-4))
    early_pair, late = [Word("a", 10.2, 10.4, 1), Word("b", 10.4, 10.8, 1)], Word("c", 12.3, 12.38, 1)
    fitted = fitted_to_sound([*early_pair, late], window)
    assert [time for w in fitted for time in (w.start, w.end)] == pytest.approx([10.5, 10.56, 10.56, 11.1, 12.1, 12.6])


def test_the_seam_drops_an_edges_capitals_and_stops_and_doubles_no_word():
    left = [word("We", 6), word("walk", 7.5), word("by", 8.45), word("the.", 9.7)]
    right = [word("Walk", 7.55), word("by", 8.55), word("the", 9.7), word("river.", 11)]
    heard = [(Window(0, noise(10), True), [Hypothesis(left)]), (Window(7 * RATE, noise(5)), [Hypothesis(right)])]
    assert " ".join(part.text for part in stitched(heard)).split() == ["We", "walk", "by", "the", "river."]


@pytest.mark.parametrize(
    ("second_hearing", "expected"),
    [
        ([word("lost", 2), word("words", 3)], "first lost words last"),
        ([word("First", 0.35), word("lost", 2), word("las", 5.25)], "first lost last"),
        ([word("uh", 2, 0.5)], "first last"),
    ],
)
def test_sound_without_words_is_heard_again(second_hearing, expected):
    def decode(batch):
        answers = {(0, 6): [word("first", 0), word("last", 5.6)], (0.3, 5.6): second_hearing}
        return [[Hypothesis(answers.get(tuple(np.round(window.seconds, 2)), []))] for window in batch]

    ((best,),) = hear_fully(decode, [Window(0, sing(melody(19))[: 6 * RATE])])
    assert best.text == expected


def test_a_loud_and_a_quiet_speaker_get_a_window_each():
    clips = [sing(melody(15), level) for level in (0.3, 0.3, 0.01)]
    recording, spans = scenes.join(clips, [0, 0.8, 0.8])
    first, second, _ = windows([recording + noise(len(recording) / RATE, level=1e-4)])
    assert spans[1][1] < first.seconds[1] == second.seconds[0] < spans[2][0]


def test_digital_silence_is_cut_to_a_margin_and_filled():
    recording, _ = scenes.join([sing(melody(5)) + noise(1.6, level=1e-3)] * 2, [1.5, 1])
    window, _ = windows([recording])
    assert window.seconds == pytest.approx((1.1, 5.7), abs=1e-3)
    assert np.abs(window.samples[: 4 * RATE].reshape(-1, 160)).max(1).min() > 1e-4


def test_cutting_needs_little_more_heap_than_its_buffer_and_windows_outlive_it():
    recording = sing(melody(900)) + noise(288, level=1e-3)
    tracemalloc.start()
    found = list(windows([recording]))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * recording[: 120 * RATE].nbytes
    assert all(np.array_equal(window.samples, recording[window.start : window.end]) for window in found)
