"""Reading ahead for an engine on a GPU, and the short cuts in the analysis of sound."""

import io
import pickle
import threading
from dataclasses import asdict

import numpy as np
import pytest
import scenes
import soundfile
from numpy.lib.stride_tricks import sliding_window_view
from support import RATE, melody, noise, sing, windows

from speechconf import AudioError, Transcript
from speechconf.pipeline import activity
from speechconf.pipeline.segmenter import Segmenter
from speechconf.search.ctc import ctc_greedy


class File:
    """Blocks that say, as those of a path do, that they may be read at any time."""

    is_file = True

    def __init__(self, blocks):
        self.blocks = blocks

    def __iter__(self):
        return iter(self.blocks)


def as_on_a_gpu(recognizer):
    engine = recognizer.engine
    engine.readers, engine.jobs = 3, []
    engine.expect = engine.jobs.append
    engine.greedy_tdt = pytest.fail
    engine.greedy_ctc = lambda waveforms, blank: list(map(ctc_greedy, engine.encode(waveforms)))
    return recognizer


def test_reading_ahead_changes_no_transcript(tones):
    clips = [sing(melody(count % 23 + 1, seed=count)) for count in range(30)]
    clips[7] = scenes.join(clips * 2, [2.5] * 60)[0]  # More windows than are read ahead.
    clips[9], clips[11] = noise(0), scenes.join(clips[:3], [1, 9, 1])[0]
    expected = tones.transcribe_many(clips, sample_rate=RATE)
    assert as_on_a_gpu(tones).transcribe_many(clips, sample_rate=RATE) == expected


def test_clips_that_are_analysed_together_are_cut_as_they_are_alone():
    plain, hiss = sing(melody(9)), noise(3, level=1e-4)
    plain = plain + np.resize(hiss, len(plain))
    clips = [plain, np.r_[plain, hiss, plain], hiss[:24000], np.r_[plain, np.zeros(9000), plain], plain[:9000]]
    clips += [np.r_[plain, hiss[:9000], plain / 20], plain[777:]]
    segmenters = [Segmenter() for _ in clips]
    for segmenter, clip in zip(segmenters, clips, strict=True):
        segmenter.push(clip)
    Segmenter.analyse_together(segmenters)
    for segmenter, clip in zip(segmenters, clips, strict=True):
        together = [(one.start, one.samples.tobytes()) for one in segmenter.finish()[:-1]]
        assert together == [(one.start, one.samples.tobytes()) for one in windows(clip)]


def test_words_are_made_when_they_are_read(tones, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("speechconf.pipeline.assembly.timing.sounds", pytest.fail)
        transcript = tones.transcribe(sing(["do", "mi"]), sample_rate=RATE)
        assert transcript.text == "do mi"
    copy = pickle.loads(pickle.dumps(transcript))
    assert copy == transcript == Transcript(transcript.words, transcript.duration)
    assert type(copy.words) is tuple
    assert [word["text"] for word in asdict(copy)["words"]] == ["do", "mi"]


def test_recordings_are_read_at_once_and_keep_their_errors(tones):
    meeting = threading.Barrier(2, timeout=30)

    def recording(word):
        meeting.wait()
        if not word:
            raise AudioError("broke off")
        yield sing([word])

    recordings = [[sing(["do"])], recording(None), recording("mi")]
    results = as_on_a_gpu(tones).stream(list(map(File, recordings)), total_seconds=1)
    assert Transcript.join(next(results)).text == "do"
    with pytest.raises(AudioError, match="broke off"):
        list(next(results))
    assert Transcript.join(next(results)).text == "mi"
    assert tones.engine.jobs == [1]


def test_reading_ahead_is_bounded(tones):
    minute = sing(melody(180))
    unread = [iter([minute] * 60) for _ in range(30)]
    results = as_on_a_gpu(tones).stream(list(map(File, [[sing(["do"])], *unread])))
    assert Transcript.join(next(results)).text == "do"
    results.close()
    left = [recording.__length_hint__() for recording in unread]
    assert 45 < min(left) <= left[1] < 60
    assert left[10:] == [60] * 20


def test_recordings_that_share_a_buffer_or_a_file_are_read_in_turn(tones):
    tunes, buffer, file = [melody(9, seed) for seed in range(12)], sing(melody(9)), io.BytesIO()

    def refilled():
        for tune in tunes:
            buffer[:] = sing(tune)
            yield buffer

    assert [t.text.split() for t in as_on_a_gpu(tones).transcribe_many(refilled(), sample_rate=RATE)] == tunes
    soundfile.write(file, buffer, RATE, format="flac")
    assert [t.text.split() for t in tones.transcribe_many([file] * 12)] == tunes[-1:] * 12


def test_a_window_keeps_its_powers_and_not_the_silence_around_it():
    clip = sing(melody(20)) + noise(6.4, level=1e-3)
    for samples in clip, np.append(clip, noise(20, level=1e-3)):
        (window,) = windows(samples)
        assert len(memoryview(window.samples.base).cast("B")) < 1.2 * clip.nbytes
        np.testing.assert_allclose(window.powers, activity.band_powers(window.samples), rtol=1e-3)


@pytest.mark.parametrize("frames", [1, 2, 9, 10, 11, 80])
def test_the_short_cuts_agree_with_numpy(frames):
    values = np.random.default_rng(frames).random((6, frames))
    np.testing.assert_allclose(activity._percentile(values, 5), np.percentile(values, 5, axis=1))
    expected = sliding_window_view(np.pad(values, [(0, 0), (10, 10)], mode="symmetric"), 21, axis=1)
    np.testing.assert_array_equal(np.moveaxis(activity._around(values, 21), 0, -1), expected)


def test_the_shortest_digital_silence_is_found_wherever_it_lies():
    for start in range(0, 1300, 13):
        samples = np.ones(2100, np.float32)
        samples[start : start + 800] = 0
        assert activity.digital_silences(samples, 800) == [(start, start + 800)]
