from itertools import pairwise
from pathlib import Path, PurePath

import numpy as np
import pytest
import soundfile
from scripted import spoken
from support import DEMO, RATE, melody, noise, sing

from speechconf import AudioError, DataError, Transcript, UsageError, audio
from speechconf.corpora.readers.rttm import Turn, read_rttm
from speechconf.pipeline.speakers import Diarization, dialogue, dialogues, with_speakers
from speechconf.pipeline.speakers.echo import without_echo


def call(seconds, *turns):
    """Each turn is a channel, a start and samples."""
    samples = np.stack([noise(seconds, seed, 1e-4) for seed in (1, 2)], axis=1)
    for channel, start, said in turns:
        samples[round(start * RATE) :, channel][: len(said)] += said
    return samples


def echoed(samples, decibels, delay):
    return samples + 10 ** (decibels / 20) * np.pad(samples, ((round(delay * RATE), 0), (0, 0)))[: len(samples), ::-1]


def level(samples, start, end):
    return 20 * np.log10(samples[round(start * RATE) : round(end * RATE)].std())


def test_overlapping_turns_stay_whole_and_in_order(tones):
    turns = [(index % 2, 3.5 * index, melody(8 + 5 * (index % 3), index)) for index in range(40)]
    turns = [turn for index, turn in enumerate(turns) if index % 7 < 5]
    samples = call(150, *((channel, start, sing(words)) for channel, start, words in turns))
    parts = list(dialogue(tones, samples, sample_rate=RATE, names=["A", "B"]))
    whole = Transcript.join(parts)
    for channel, name in enumerate("AB"):
        said = [word for own, _, words in turns if own == channel for word in words]
        assert [word.text for word in whole.words if word.speaker == name] == said
    assert all(a.start <= b.start for a, b in pairwise(whole.segments))
    assert whole.duration == 150 and sum(bool(part.words) for part in parts) > 2


def test_a_silent_channel_holds_nothing_up(tones):
    samples = call(300, *((0, start, sing(melody(5))) for start in range(1, 290, 10)))
    parts = [part for part in dialogue(tones, samples, sample_rate=RATE) if part.words]
    assert all(part.duration - part.words[0].start < 130 for part in parts)


def test_a_bad_file_fails_alone(tones, tmp_path):
    soundfile.write(good := tmp_path / "a.wav", call(2, (1, 0.5, sing(["do", "re"]))), RATE)
    results = dialogues(tones, [tmp_path / "absent.wav", good])
    with pytest.raises(AudioError, match="absent"):
        list(next(results))
    assert [(s.speaker, s.text) for s in Transcript.join(next(results)).segments] == [("Speaker 2", "do re")]
    with pytest.raises(AudioError, match="2 channels"):
        list(dialogue(tones, good, names=["A"]))
    with pytest.raises(UsageError, match="n-best"):
        list(dialogue(tones, good, tones.search(nbest=2)))


@pytest.mark.parametrize("sign", [1, -1])
def test_mono_saved_as_stereo_is_one_speaker(tones, sign):
    samples = sing(words := melody(9))[:, None] * np.float32([1, sign])
    assert Transcript.join(dialogue(tones, samples, sample_rate=RATE)).text.split() == words


@pytest.mark.parametrize(
    ("decibels", "delay", "gain"), [(-10, 0, 1), (-15, 0.03, 1), (-25, 0.3, 1), (-15, 0.01, 0.056)]
)
def test_echo_goes_and_both_speakers_stay(decibels, delay, gain):
    speech = audio.read(DEMO)
    clean = call(32, (0, 0, speech), (1, 11, gain * speech[::-1]), (0, 21, speech), (1, 23, gain * speech[::-1]))
    result = np.concatenate(list(without_echo(np.array_split(echoed(clean, decibels, delay), 13))))
    assert result.shape == clean.shape
    assert level(result[:, 1], 0, 6) < -70 and level(result[:, 0], 11, 17) < -70
    for channel, start, end in (0, 0, 5), (1, 11, 16), (0, 21, 26), (1, 23, 28):
        assert level((result - clean)[:, channel], start, end) < level(clean[:, channel], start, end) - 15


@pytest.mark.parametrize("seconds", [0.01, 0.5, 20])
def test_channels_without_echo_are_not_touched(seconds):
    speech = audio.read(DEMO)
    samples = call(20, (0, 0, speech), (1, 1, speech[::-1] / 100))[: round(seconds * RATE)]
    assert np.array_equal(np.concatenate(list(without_echo([samples]))), samples)


def speakers(turns, names=()):
    (part,) = with_speakers([spoken(["aaaaa " * 4, 10, "aaaaa"])], [Turn(*turn) for turn in turns], names)
    return [word.speaker for word in part.words]


def test_words_take_the_turn_that_covers_most_of_them():
    assert speakers([(0.6, 0.9, "y"), (0, 0.6, "x")]) == ["x", "x", "y", "y", "Unknown"]
    assert speakers([(0, 12, "x"), (0.3, 0.8, "y")]) == ["x"] * 5
    assert speakers([(0, 0.6, "y"), (0.6, 12, "x")], ["Ann"]) == ["Ann"] * 2 + ["x"] * 3
    assert speakers([(0, 0.6, "y"), (0.6, 12, "x")], ["x=Bo"]) == ["y"] * 2 + ["Bo"] * 3


def test_a_sentence_starts_in_its_own_turn():
    (part,) = with_speakers([spoken(["it is. Oh, really"])], [Turn(0, 0.6, "x"), Turn(0.4, 2, "y")])
    assert [segment.text for segment in part.segments] == ["it is.", "Oh, really"]


def rttm(path, *recordings):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text("".join(f"SPEAKER {name} 1 0 1 <NA> <NA> {who} <NA> <NA>\n" for name, who in recordings))


def test_turns_are_found_by_recording_or_by_file(tmp_path):
    rttm(tmp_path / "all.rttm", ("my_call", "A"), ("two", "B"))
    rttm(tmp_path / "a/x.rttm", ("waveform", "C"))
    rttm(tmp_path / "b/x.RTTM", ("waveform", "D"))
    folder = Diarization(tmp_path)
    found = [folder.turns(PurePath(name))[0].speaker for name in ("my call.wav", "in/two.mp3", "a/x.wav", "b/x.wav")]
    assert found == list("ABCD")
    assert Diarization(tmp_path / "a/x.rttm").turns(PurePath("-"), is_alone=True) == [Turn(0, 1, "C")]
    with pytest.raises(DataError, match="both have turns"):
        folder.turns(PurePath("c/x.wav"))
    with pytest.raises(DataError, match="no turns for three"):
        Diarization(tmp_path / "all.rttm").turns(PurePath("three.wav"), is_alone=True)


def test_rttm(tmp_path):
    path = tmp_path / "a.rttm"
    path.write_text("\ufeff;; note\r\nSPKR-INFO a 1\r\n\r\nSPEAKER\ta 1 1.5 2 <NA> <NA> Ann Lee <NA> <NA>\r\n", "utf-8")
    assert read_rttm(path) == {"a": [Turn(1.5, 3.5, "Ann Lee")]}
    for line in "hello", "SPEAKER a 1 0 1", "SPEAKER a 1 nan 1 <NA> <NA> A", "SPEAKER a 1 0 -1 <NA> <NA> A":
        path.write_text(line)
        with pytest.raises(DataError, match=r"a\.rttm, line 1"):
            read_rttm(path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"speakers": "channels", "channel": 0}, "all channels together"),
        ({"speakers": "call.rttm", "track": "all"}, "RTTM"),
        ({"speakers": "channels", "nbest": 2}, "n-best"),
        ({"speaker_names": ["Ann"]}, "where the speakers come from"),
    ],
)
def test_no_option_of_speakers_is_ignored(tones, options, message):
    with pytest.raises(UsageError, match=message):
        tones.transcribe(np.zeros((RATE, 2)), sample_rate=RATE, **options)
