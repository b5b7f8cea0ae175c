"""The steps between a model's raw words and a transcript."""

import tracemalloc

import numpy as np
import pytest
import scenes
from support import DEMO, RATE, melody, noise, sing, windows

from speechconf import Hypothesis, Word, audio
from speechconf.pipeline.assembly.retries import retry_gaps, without_tones
from speechconf.pipeline.assembly.seams import Seams
from speechconf.pipeline.assembly.timing import fitted_to_sound
from speechconf.pipeline.segmenter import BUFFER_SAMPLES, Segmenter, Window
from speechconf.pipeline.settings import DEFAULTS
from speechconf.results import WordColumns


def word(text, start, confidence=1.0):
    return Word(text, start, start + 0.3, confidence)


def answered(attempts, decode):
    asked = next(attempts)
    try:
        while True:
            asked = attempts.send(decode(asked))
    except StopIteration as stop:
        return stop.value


def test_times_move_to_the_edges_of_the_sound():
    samples, _ = scenes.join([noise(0.6), noise(0.5), noise(0)], [0.5, 1, 0.5])
    window = Window(10 * RATE, samples + noise(len(samples) / RATE, level=1e-4))
    fitted = fitted_to_sound(WordColumns("abc", [10.2, 10.4, 12.3], [10.4, 10.8, 12.38], [1, 1, 1]), window)
    assert [time for w in fitted for time in (w.start, w.end)] == pytest.approx([10.5, 10.56, 10.56, 11.1, 12.1, 12.6])


def test_the_seam_drops_an_edges_capitals_and_stops_and_doubles_no_word():
    left = [word("We", 6), word("walk", 7.5), word("by", 8.45), word("the.", 9.7)]
    right = [word("Walk", 7.55), word("by", 8.55), word("the", 9.7), word("river.", 11)]
    seams = Seams(0, DEFAULTS)
    decoded = [(Window(0, noise(10), True), [Hypothesis(left)]), (Window(7 * RATE, noise(5)), [Hypothesis(right)])]
    assert [word.text for pair in decoded for part in seams.join(*pair) for word in part.words] == [
        "We",
        "walk",
        "by",
        "the",
        "river.",
    ]


@pytest.mark.parametrize(
    ("second_attempt", "expected"),
    [
        ([word("lost", 2), word("words", 3)], "first lost words last"),
        ([word("uh", 2, 0.5)], "first last"),
    ],
)
def test_sound_without_words_is_decoded_again(second_attempt, expected):
    def decode(batch):
        answers = {(0, 6): [word("first", 0), word("last", 5.6)], (0.3, 5.6): second_attempt}
        return [[Hypothesis(answers.get(tuple(np.round(window.seconds, 2)), []))] for window in batch]

    ((best,),) = answered(retry_gaps([Window(0, sing(melody(19))[: 6 * RATE])], DEFAULTS), decode)
    assert best.text == expected


def test_where_one_window_is_blank_at_a_seam_the_other_is_taken():
    right = [word("which", 7.1), word("made", 7.9), word("him", 8.6), word("rich.", 11)]
    decoded = [
        (Window(0, noise(10), True), [Hypothesis([word("Word", 6)])]),
        (Window(7 * RATE, noise(5)), [Hypothesis(right)]),
    ]
    seams = Seams(0, DEFAULTS)
    assert " ".join(part.text for pair in decoded for part in seams.join(*pair)).split() == [
        "Word",
        "which",
        "made",
        "him",
        "rich.",
    ]


def test_a_blank_window_is_decoded_again_between_zeros():
    def decode(batch):
        return [[Hypothesis((word("lost", 1), word("words", 2)) * window.padding)] for window in batch]

    ((best,),) = answered(retry_gaps([Window(0, sing(melody(10)))], DEFAULTS), decode)
    assert best.text == "lost words"


@pytest.mark.parametrize("hertz", [(440, 480), (425,), (697, 1209), (2000,)])
def test_a_call_tone_is_no_word_however_sure_a_retry_is(hertz):
    time = np.arange(RATE) / RATE
    tone = 0.08 * sum(np.sin(2 * np.pi * one * time) for one in hertz) + noise(1, level=1e-3)
    window = Window(0, np.concatenate([tone, audio.read(DEMO)]), is_retry=True)
    words = word("Yeah.", 0.3), word("morning", 1.3, 0.2)
    assert without_tones(words, window, DEFAULTS) == words[1:]


def test_a_loud_and_a_quiet_speaker_get_a_window_each():
    clips = [sing(melody(15), level) for level in (0.3, 0.3, 0.01)]
    recording, spans = scenes.join(clips, [0, 0.8, 0.8])
    first, second = windows(recording + noise(len(recording) / RATE, level=1e-4))
    assert spans[1][1] < first.seconds[1] == second.seconds[0] < spans[2][0]


def test_digital_silence_is_cut_to_a_margin_and_filled():
    recording, _ = scenes.join([sing(melody(5)) + noise(1.6, level=1e-3)] * 2, [1.5, 1])
    (window,) = windows(recording)
    assert window.seconds == pytest.approx((1.1, 5.7), abs=1e-3)
    assert np.abs(window.samples[: 4 * RATE].reshape(-1, 160)).max(1).min() > 1e-4


def test_cutting_needs_little_more_heap_than_its_buffer_and_windows_outlive_it():
    recording = sing(melody(900)) + noise(288, level=1e-3)
    tracemalloc.start()
    found = windows(recording)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * recording[:BUFFER_SAMPLES].nbytes
    assert all(np.array_equal(window.samples, recording[window.start : window.end]) for window in found)


@pytest.mark.parametrize("seed", range(5))
def test_the_buffers_edges_move_no_cut(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    clips = [sing(melody(count, seed)) for count in rng.integers(8, 60, 30)]
    recording, _ = scenes.join(clips, rng.choice([0.6, 0.9, 1.2, 3, 9], len(clips)))
    recording += noise(len(recording) / RATE, level=1e-3)
    buffered = [(window.start, window.end, window.cut) for window in windows(recording)]
    monkeypatch.setattr("speechconf.pipeline.segmenter.BUFFER_SAMPLES", len(recording))
    assert buffered == [(window.start, window.end, window.cut) for window in windows(recording)]


def test_the_segmenter_keeps_no_block_of_its_callers():
    segmenter, block = Segmenter(), sing(melody(9))
    assert segmenter.push(block) == []
    expected, block[:] = block.copy(), 0
    window, end = segmenter.finish()
    assert np.array_equal(window.samples, expected) and (end.start, len(end.samples)) == (len(block), 0)


@pytest.mark.parametrize(
    ("hertz", "on_seconds", "made_up"),
    [((2000,), 0.1, Word("Uh", 0.1, 0.4, 0.48)), ((440, 480), 0.4, Word("It", 0.7, 0.72, 0.39))],
    ids=["across-beeps", "after-a-ring"],
)
def test_a_word_at_the_edge_of_a_tone_is_dropped(hertz, on_seconds, made_up):
    seconds = np.arange(round(0.8 * RATE)) / RATE
    tone = 0.08 * sum(np.sin(2 * np.pi * one * seconds) for one in hertz) * (seconds % (2 * on_seconds) < on_seconds)
    assert without_tones([made_up], Window(0, tone + noise(0.8, level=3e-4)), DEFAULTS) == ()


@pytest.mark.parametrize(("confidence", "expected"), [(0.42, ""), (0.6, "what do you think")])
def test_a_retry_of_low_confidence_adds_no_words(confidence, expected):
    found = tuple(word(text, 1 + index / 3, confidence) for index, text in enumerate(["what", "do", "you", "think"]))

    def decode(batch):
        return [[Hypothesis(found * window.padding)] for window in batch]

    ((best,),) = answered(retry_gaps([Window(0, sing(melody(10)))], DEFAULTS), decode)
    assert best.text == expected
