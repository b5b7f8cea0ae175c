"""Hotwords, language models and n-best lists, through the whole recogniser."""

import numpy as np
import pytest
from support import RATE, hoarse, melody, noise, sing, windows

import speechconf
from speechconf import Weights
from speechconf.pipeline.jobs.tuning import best_weights


def test_a_hotword_wins_a_doubt_and_is_written_as_given(lisping):
    def hear(**options):
        return lisping.transcribe(sing(["do", "la", "mi"]), sample_rate=RATE, **options)

    assert hear().text == hear(beam=8).text == hear(hotwords=[]).text == "do fa mi"
    assert hear(hotwords=["La"]).text == "do La mi"
    assert hear(hotwords=["Do La"]).text == "Do La mi"
    assert hear(hotwords=["la ti", "sol"]).text == "do fa mi"
    assert hear(hotwords={"fa": -1}).text == "do la mi"
    assert hear(hotwords=["LA"], weights=Weights(hotword_weight=0)).text == "do fa mi"
    assert hear(hotwords=["la"]).words[1].confidence < hear().words[1].confidence


@pytest.mark.parametrize("pause_seconds", [0, 0.5])
def test_a_phrase_is_found_across_every_cut_of_a_long_recording(lisping, pause_seconds):
    """The only pauses, at which windows are cut, are within the phrase."""
    verse = [sing(["do", "re", "mi"] * 4 + ["la"]), noise(pause_seconds, level=1e-4), sing(["ti", "la"])]
    recording = np.concatenate(verse * 10)
    assert sum(window.cut[1] for window in windows(recording)) > 1
    transcript = lisping.transcribe(recording, sample_rate=RATE, hotwords={"La Ti La": 2}, nbest=4)
    assert transcript.text == " ".join(["do re mi " * 4 + "La Ti La"] * 10)
    assert transcript.nbest[0].words == transcript.words and len({one.text for one in transcript.nbest}) == 4


def test_nbest_lists_whole_recordings(lisping):
    words = [word for word in melody(200) if word not in ("fa", "la")]
    words[3], words[-3] = "la", "la"
    recording = np.concatenate([sing(words[:40]), noise(3, level=0), sing(words[40:])])
    transcript = lisping.transcribe(recording, sample_rate=RATE, nbest=4)
    assert [one.text.count("la") for one in transcript.nbest] == [0, 1, 1, 2]
    assert transcript.nbest[0].score == 0 > transcript.nbest[1].score
    assert all(a.end <= b.start for one in transcript.nbest for a, b in zip(one.words, one.words[1:], strict=False))
    assert lisping.transcribe(recording, sample_rate=RATE, beam=8).nbest == ()
    assert [one.text for one in lisping.transcribe(np.zeros(RATE), sample_rate=RATE, nbest=2).nbest] == [""]


def test_a_retry_keeps_the_hotwords(lisping):
    hear = lisping.engine.hear

    def blank_at_the_end_of_a_long_window(waveform):
        log_probs = hear(waveform)
        log_probs[40:] = np.where(np.arange(log_probs.shape[1]) == lisping.engine.blank, 0, -30)
        return log_probs

    lisping.engine.hear = blank_at_the_end_of_a_long_window
    words = ["do", "re"] * 6 + ["la", "mi", "do", "re"]
    transcript = lisping.transcribe(hoarse(sing(words)), sample_rate=RATE, hotwords=["La"], nbest=2)
    assert [one.text[-11:] for one in transcript.nbest] == ["La mi do re", "fa mi do re"]
    assert len(lisping.engine.lengths) > 1


@pytest.mark.parametrize("head", ["ctc", "tdt", "rnnt"])
def test_a_batch_gives_each_recording_its_own_result(model_folders, head):
    recognizer = speechconf.load(model_folders[head], device="cpu", precision="float32")
    clips, options = (
        [hoarse(sing(melody(count))) for count in (5, 1, 3)],
        {"hotwords": ["river"], "beam": 4, "nbest": 2},
    )
    alone = [recognizer.transcribe(clip, sample_rate=RATE, **options) for clip in clips]
    together = recognizer.transcribe_many(clips, sample_rate=RATE, **options)
    assert [[one.text for one in t.nbest] for t in together] == [[one.text for one in t.nbest] for t in alone]
    assert len(alone[0].nbest) == 2


@pytest.mark.parametrize("options", [{"beam": 0}, {"beam": 2.5}, {"nbest": 10**6}, {"beam": 2, "weights": {}}])
def test_bad_options_are_refused(tones, options):
    with pytest.raises(speechconf.UsageError):
        tones.transcribe(sing(["do"]), sample_rate=RATE, **options)


def test_tuning_walks_downhill_within_its_trials():
    tried = []

    def errors(weights):
        tried.append(weights)
        return abs(weights.lm_weight - 0.95) + abs(weights.word_bonus + 3)

    start = Weights(lm_weight=0.2, word_bonus=0, unknown_penalty=1)
    assert best_weights(errors, start, 40) == Weights(lm_weight=0.95, word_bonus=-3, unknown_penalty=1)
    tried.clear()
    assert best_weights(errors, start, 3).lm_weight == 0.8 and len(tried) == 3
