import io
import tracemalloc
import weakref
from itertools import pairwise

import numpy as np
import pytest
import scenes
import soundfile
from support import DEMO, RATE, TONE_SECONDS, melody, noise, sing

import speechconf
from speechconf import AudioError, Transcript, UsageError
from speechconf.engines import MAX_SAMPLES
from speechconf.pipeline import segmenter


def assert_orderly(transcript):
    times = [0, *(time for word in transcript.words for time in (word.start, word.end)), transcript.duration]
    assert all(a <= b for a, b in pairwise(times))


def test_every_kind_of_input_gives_the_same_transcript(tones, tmp_path):
    words = melody(9)
    samples = sing(words)
    soundfile.write(path := tmp_path / "tune.wav", samples, RATE)
    stereo = np.stack([samples, samples])
    inputs = [
        path,
        str(path),
        io.BytesIO(path.read_bytes()),
        samples,
        stereo,
        stereo.T,
        np.int16(samples * 32767),
    ]
    transcripts = tones.transcribe_many(inputs, sample_rate=RATE)
    assert {(t.text, t.duration) for t in transcripts} == {(" ".join(words), len(samples) / RATE)}


def test_mistakes_in_a_call(tones, tmp_path):
    with pytest.raises(UsageError, match="sample_rate"):
        tones.transcribe(sing(["do"]))
    for single in str(DEMO), DEMO, sing(["do"]), np.zeros((9000, 2)):
        with pytest.raises(UsageError, match="call transcribe"):
            tones.transcribe_many(single, sample_rate=RATE)
    with pytest.raises(UsageError, match="call transcribe_many"):
        tones.transcribe([DEMO, DEMO])
    with pytest.raises(UsageError, match="the text itself"):
        tones.align(DEMO, DEMO.with_suffix(".txt"))
    with pytest.raises(AudioError, match=r"absent\.wav"):
        tones.transcribe_many([DEMO, tmp_path / "absent.wav"])
    assert tones.transcribe_many([]) == []


@pytest.mark.parametrize("head", ["ctc", "tdt"])
@pytest.mark.parametrize("precision", ["int8", "float32"])
def test_nothing_to_hear_gives_no_text_even_from_random_weights(model_folders, head, precision):
    recognizer = speechconf.load(model_folders[head], device="cpu", precision=precision)
    clips = [noise(0), noise(100 / RATE), noise(0.5, level=0), noise(5, level=0), noise(5, level=1e-3)]
    assert recognizer.transcribe_many(clips, sample_rate=RATE) == [Transcript((), len(c) / RATE) for c in clips]


@pytest.mark.parametrize("precision", ["int8", "float32"])
def test_a_batch_changes_neither_text_nor_times(model_folders, precision):
    recognizer = speechconf.load(model_folders["ctc"], device="cpu", precision=precision)
    speech = speechconf.audio.read(DEMO)
    clips = [speech[:20000], np.tile(speech, 6), speech[:22000], speech]
    for clip, batched in zip(clips, recognizer.transcribe_many(clips, sample_rate=RATE), strict=True):
        alone = recognizer.transcribe(clip, sample_rate=RATE)
        assert alone.words
        assert [(w.text, w.start, w.end) for w in alone.words] == [(w.text, w.start, w.end) for w in batched.words]


def test_many_batches_keep_their_order(tones):
    tunes = [melody(count % 23 + 1, seed=count) for count in range(300)]
    transcripts = tones.transcribe_many(map(sing, tunes), sample_rate=RATE)
    assert [transcript.text.split() for transcript in transcripts] == tunes


@pytest.mark.parametrize("offset_seconds", [0, 0.13, 7.31])
def test_with_no_pause_each_word_appears_once(tones, offset_seconds):
    words = melody(900, seed=round(offset_seconds * 100))
    transcript = tones.transcribe(scenes.join([sing(words)], [offset_seconds])[0], sample_rate=RATE)
    assert transcript.text.split() == words
    starts = offset_seconds + TONE_SECONDS * np.arange(len(words))
    np.testing.assert_allclose([word.start for word in transcript.words], starts, atol=0.2)
    assert_orderly(transcript)
    assert max(tones.engine.lengths) <= MAX_SAMPLES
    assert 1 < sum(tones.engine.lengths) / (len(words) * TONE_SECONDS * RATE) < 1.35


def test_pauses_are_cut_without_overlap(tones):
    tunes = [melody(20, seed) for seed in range(40)]
    recording, _ = scenes.join([sing(tune) for tune in tunes], [0.8] * len(tunes))
    transcript = tones.transcribe(recording + noise(len(recording) / RATE, level=1e-3), sample_rate=RATE)
    assert transcript.text.split() == [word for tune in tunes for word in tune]
    assert sum(tones.engine.lengths) <= len(recording)


@pytest.mark.parametrize("noise_level", [0, 1e-4])
def test_silence_is_skipped_and_quiet_speech_is_not(tones, noise_level):
    tunes = [melody(12, seed) for seed in range(8)]
    clips = [sing(tune, level=0.001 if index % 2 else 0.5) for index, tune in enumerate(tunes)]
    recording, spans = scenes.join(clips, [20, 3, 92, 2.5, 250, 0.4, 20, 118])
    transcript = tones.transcribe(recording + noise(len(recording) / RATE, level=noise_level), sample_rate=RATE)
    expected = [(word, span) for tune, span in zip(tunes, spans, strict=True) for word in tune]
    for word, (text, (start, end)) in zip(transcript.words, expected, strict=True):
        assert word.text == text
        assert start - 0.2 <= word.start < word.end <= end + 0.2
    assert sum(tones.engine.lengths) < 1.3 * sum(map(len, clips))
    assert transcript.duration == len(recording) / RATE


def test_the_decoders_block_size_changes_nothing(tones):
    recording, _ = scenes.join([sing(melody(150, seed)) for seed in range(5)], [0, 5, 0.6, 30, 1])
    results = tones.stream(np.array_split(recording, pieces) for pieces in (1, 7, 1000))
    assert len({Transcript.join(parts) for parts in results}) == 1


def test_text_comes_early_and_memory_stays_flat(tones, monkeypatch):
    monkeypatch.setattr("speechconf.pipeline.segmenter._copied", np.copy)  # tracemalloc cannot see mapped pages.
    tones.engine.workers, tones.engine.batch_samples = 1, 200 * RATE  # Two workers might peak at the same moment.
    minute = np.concatenate([sing(melody(180)), noise(2.4, level=0)])

    def peak_bytes(minutes):
        unread = iter([minute] * minutes)
        tracemalloc.start()
        for parts in tones.stream([unread]):
            assert next(parts).words
            assert unread.__length_hint__() == minutes - 1
            assert sum(len(part.words) for part in parts) > 179 * minutes - 100
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    assert peak_bytes(60) < 1.25 * peak_bytes(15)


def test_windows_are_let_go_once_decoded(tones, monkeypatch):
    """Their samples are mapped, so tracemalloc does not see them."""
    copies, copied = [], segmenter._copied

    def watched(samples):
        copies.append(weakref.ref(copy := copied(samples)))
        return copy

    monkeypatch.setattr(segmenter, "_copied", watched)
    for parts in tones.stream([[np.concatenate([sing(melody(180)), noise(2.4, level=0)])] * 30]):
        held = [sum(copy() is not None for copy in copies) for _ in parts]
    assert 0 < max(held) < len(copies) / 2


def test_a_recording_that_breaks_off_spares_the_others(tones):
    def broken():
        yield sing(melody(600))
        raise AudioError("broke off")

    results = tones.stream([[sing(["do", "re"])], broken(), [sing(["mi"])]])
    assert Transcript.join(next(results)).text == "do re"
    with pytest.raises(AudioError, match="broke off"):
        list(next(results))
    assert Transcript.join(next(results)).text == "mi"


def test_align(tones):
    result = tones.align(scenes.join([sing(["do", "re", "mi"])], [4])[0], "Do, RE...\nmi!", sample_rate=RATE)
    assert [word.text for word in result.words] == ["Do,", "RE...", "mi!"]
    assert [word.start for word in result.words] == pytest.approx([4, 4.32, 4.64], abs=0.15)


def test_speakers_from_channels_or_turns(tones, tmp_path):
    first, second = sing(["do", "re", "mi"]), sing(["la", "ti", "sol"])
    call = np.stack([np.r_[first, 0 * first, 0 * first], np.r_[0 * second, 0 * second, second]], axis=1)
    (tmp_path / "a.rttm").write_text("SPEAKER a 1 0 1 <NA> <NA> A <NA> <NA>\nSPEAKER a 1 1.9 1 <NA> <NA> B <NA> <NA>\n")
    for options in {"speakers": "channels", "speaker_names": ["A", "B"]}, {"speakers": tmp_path / "a.rttm"}:
        segments = tones.transcribe(call, sample_rate=RATE, **options).segments
        assert [(segment.speaker, segment.text) for segment in segments] == [("A", "do re mi"), ("B", "la ti sol")]
