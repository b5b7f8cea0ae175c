"""Real speech, in the forms that are known to break recognisers."""

import json
from itertools import pairwise

import numpy as np
import pytest
import scenes
import soundfile
import soxr
import srt
from support import CTC, DEMO, DEMO_TEXT, RATE, TDT, cli, noise

import speechconf
from tools.benchmark.accuracy import in_clip, time_errors

pytestmark = pytest.mark.real
SPEECH = speechconf.audio.read(DEMO)


def score(texts, transcripts):
    return speechconf.wer(" ".join(texts), " ".join(t.text for t in transcripts), normalize="english")


def test_silence_and_faint_noise_give_no_text(recognizer):
    clips = [noise(0), noise(100 / RATE), noise(5, level=0), noise(5, level=1e-3), noise(1.5, level=1e-3)]
    clips += [scenes.room_noise(60 * RATE, -50, np.random.default_rng(0))]
    assert [t.text for t in recognizer.transcribe_many(clips, sample_rate=RATE)] == [""] * 6


def test_zeros_around_a_phrase(recognizer, sample):
    phrase = min(sample[0], key=lambda clip: abs(len(clip) - 2 * RATE))
    expected = recognizer.transcribe(phrase, sample_rate=RATE)
    assert expected.words
    margins = [margin for step in (1, 2, 4, 9, 20) for margin in ((step * 1600, 0), (0, step * 1600))]
    transcripts = recognizer.transcribe_many([np.pad(phrase, margin) for margin in margins], sample_rate=RATE)
    for (before, _), transcript in zip(margins, transcripts, strict=True):
        assert transcript.text == expected.text
        assert transcript.words[0].start == pytest.approx(expected.words[0].start + before / RATE, abs=0.05)


def test_speech_that_ends_in_digital_silence_gains_no_word(recognizer, sample):
    transcripts = recognizer.transcribe_many(sample[0][2:4], sample_rate=RATE)
    assert [transcript.words[-1].text.strip(".,") for transcript in transcripts] == ["mine", "eyes"]


def test_rates_encodings_and_channels(default, tmp_path):
    silence = np.zeros_like(SPEECH)
    forms = {
        "stereo": ([SPEECH, SPEECH], 44100, "PCM_16"),
        "mu-law": ([SPEECH], 8000, "ULAW"),
        "24-bit": ([SPEECH], 48000, "PCM_24"),
        "float": ([SPEECH], 22050, "FLOAT"),
        "eight": ([SPEECH] * 8, RATE, "PCM_16"),
        "one of eight": ([silence] * 7 + [SPEECH], RATE, "PCM_16"),
        "opposite": ([SPEECH, -SPEECH], RATE, "PCM_16"),
    }
    for name, (channels, rate, subtype) in forms.items():
        soundfile.write(tmp_path / f"{name}.wav", soxr.resample(np.stack(channels, 1), RATE, rate), rate, subtype)
    expected = default.transcribe(DEMO)
    for transcript in default.transcribe_many(sorted(tmp_path.iterdir())):
        assert speechconf.wer(DEMO_TEXT, transcript.text).errors == 0
        assert [w.start for w in transcript.words] == pytest.approx([w.start for w in expected.words], abs=0.17)


def test_unusual_files_are_transcribed_or_refused_by_name(test_data):
    files = [path for path in sorted(test_data.glob("formats/*/*")) if "LICENSE" not in path.name]
    done = cli("transcribe", *files, "--format", "json", "--model", CTC)
    read = {json.loads(line)["audio"] for line in done.stdout.splitlines()}
    refused = [path for path in files if str(path) not in read]
    assert [path.stem[-5:] for path in refused] == ["36bit", "45bit", "53bit"]
    assert all(path.name in done.stderr for path in refused)


@pytest.mark.parametrize(
    ("recognizer", "offset", "longest_gap"), [(TDT, 0, 0), (CTC, 3.7, 1), (TDT, 11.3, 15)], indirect=["recognizer"]
)
def test_no_sentence_is_dropped_from_a_long_recording(recognizer, sample, offset, longest_gap):
    clips, texts = sample[0][1::7][:14], sample[1][1::7][:14]
    recording, spans = scenes.join(clips, [offset, *np.random.default_rng(0).uniform(0, longest_gap, len(clips) - 1)])
    joined = recognizer.transcribe(recording, sample_rate=RATE)
    result = score(texts, [joined])
    assert result.deletions <= 4
    assert result.wer < 0.06
    assert in_clip(joined.words, texts, spans) >= 99


def test_a_quiet_speaker_in_a_noisy_room_is_heard(recognizer, sample):
    clips, texts, rng = sample[0][::12], sample[1][::12], np.random.default_rng(0)
    recording, spans = scenes.meeting(clips, rng.uniform(0, 5, len(clips)), rng)
    pieces = [recording[round(start * RATE) : round(end * RATE)] for start, end in spans]
    alone = score(texts, recognizer.transcribe_many(pieces, sample_rate=RATE))
    joined = score(texts, [recognizer.transcribe(recording, sample_rate=RATE)])
    assert joined.deletions <= alone.deletions + 0.01 * joined.reference_words


@pytest.mark.parametrize(("recognizer", "lead_seconds"), [(CTC, 0.0), (TDT, 1.1)], indirect=["recognizer"])
def test_a_sentence_with_no_pause_crosses_windows_whole(recognizer, lead_seconds):
    words = recognizer.transcribe(DEMO).words
    loop = SPEECH[round(words[7].start * RATE) : round(words[-1].end * RATE)]
    text = recognizer.transcribe(np.tile(loop, 25)[round(lead_seconds * RATE) :], sample_rate=RATE).text
    assert text.count("river") in (24, 25)
    assert text.count("walked along the river and talked about music") >= 23


def test_no_subtitle_spans_a_long_silence(tmp_path):
    recording, spans = scenes.join([SPEECH, SPEECH], [0, 20])
    soundfile.write(tmp_path / "a.flac", recording + noise(len(recording) / RATE, level=3e-4), RATE)
    cues = list(srt.parse(cli("transcribe", tmp_path / "a.flac", "--format", "srt").stdout))
    assert " ".join(cue.content for cue in cues).split() == DEMO_TEXT.split() * 2
    for cue in cues:
        start, end = cue.start.total_seconds(), cue.end.total_seconds()
        assert any(a - 0.2 <= start < end <= min(b + 0.5, spans[-1][1]) for a, b in spans)
    assert all(a.end <= b.start for a, b in pairwise(cues))


def test_align_marks_a_clip_that_the_text_lacks(default, sample):
    clips, texts = sample[0][5:10], sample[1][5:10]
    recording, spans = scenes.join(clips, [1] * 5)
    del texts[2]
    lacking = spans.pop(2)
    result = default.align(recording, "\n".join(texts), sample_rate=RATE)
    assert in_clip(result.words, texts, spans) == 100
    (mismatch,) = result.mismatches
    assert (mismatch.start, mismatch.end) == pytest.approx(lacking, abs=1)


def test_word_starts_on_digits(recognizer, test_data):
    for name, (start_errors, _) in time_errors(recognizer, test_data / "fsdd/recordings", 24, 0, 2).items():
        assert np.median(np.abs(start_errors)) <= 0.1, name


def test_no_search_loses_what_greedy_decoding_finds_on_a_poor_line(recognizer, sample):
    speech = scenes.join([scenes.at_level(clip, -26) for clip in sample[0][10:16:2]], [0.5] * 3)[0]
    radio = soxr.resample(np.tanh(12 * (speech + noise(len(speech) / RATE, level=0.028))) / 4, RATE, 4400)
    searches = {}, {"beam": 16}, {"hotwords": ["Fauchelevent"]}
    greedy, *others = (len(recognizer.transcribe(radio, sample_rate=4400, **one).words) for one in searches)
    assert min(others) >= 0.95 * greedy > 0


def test_ringing_around_a_sentence_is_no_words(recognizer):
    time = np.arange(10 * RATE) / RATE
    ring = 0.08 * (np.sin(2 * np.pi * 440 * time) + np.sin(2 * np.pi * 480 * time)) * (time % 3.5 < 2) + noise(
        10, level=3e-4
    )
    assert (
        speechconf.wer(DEMO_TEXT, recognizer.transcribe(np.r_[ring, SPEECH, ring], sample_rate=RATE).text).errors == 0
    )


def test_short_answers_keep_to_a_given_language(recognizer, test_data):
    nines = sorted(test_data.glob("fsdd/recordings/9_*"))[::2]
    texts = [t.text.strip(".,!?").lower() for t in recognizer.transcribe_many(nines, language="en")]
    assert "nein" not in texts and texts.count("nine") >= 0.75 * len(nines)
    assert (recognizer.transcribe(DEMO).language, len(recognizer.languages)) in (("en", 25), ("en", 1))
