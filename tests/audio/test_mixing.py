import av
import numpy as np
import pytest
import soundfile

from speechconf.audio import read

TIME = np.arange(64_000) / 16_000
RUMBLE = 0.2 * np.sin(2 * np.pi * 50 * TIME)


def mix(*channels):
    return read(np.stack(channels, axis=1), sample_rate=16_000)


@pytest.mark.parametrize("gains", [(1, 1), (1, -1), (1, 0), (0, 1), (1,) * 8, (0,) * 7 + (1,), (1, -1, 0) * 2])
def test_the_mono_original_comes_back_at_its_level(voice, gains):
    speech = np.r_[np.zeros(24_000, np.float32), voice(seconds=6)]
    np.testing.assert_allclose(mix(*(gain * speech for gain in gains)), speech, atol=1e-6)


def test_opposite_phase_under_noise_and_an_offset(voice, likeness):
    noise = np.random.default_rng(0).normal(0.5, 0.05, (2, 48_000))
    assert abs(likeness(mix(voice() + noise[0], noise[1] - voice()), voice())) > 0.98


def test_both_sides_of_a_call_keep_their_level(voice):
    silence = np.zeros(40_000)
    loud, quiet = np.r_[voice(), silence], np.r_[silence, 0.05 * voice(pitch=700)]
    np.testing.assert_allclose(mix(loud, quiet), loud + quiet, atol=1e-3)


def test_a_change_of_phase_loses_nothing_and_does_not_click(voice):
    speech = voice(seconds=40, pitch=50)[: 32 * 16_000]
    time = np.arange(len(speech)) / 16_000
    # The right channel passes smoothly through zero, once between blocks and once within one.
    mixed = mix(speech, speech * np.clip(5 * (time - 2) * (time - 30), -1, 1))
    for second in (1, 2, 15, 29, 30, 31):
        part = slice(second * 16_000 + 800, second * 16_000 + 15_200)
        assert np.abs(mixed[part]).mean() == pytest.approx(np.abs(speech[part]).mean(), rel=0.02)


def test_a_change_of_weights_does_not_click():
    hum = 0.5 * np.cos(2 * np.pi * 50 * np.arange(64_000) / 16_000)
    joining = hum * np.clip((np.arange(64_000) - 32_000) / 800, 0, 1)
    assert np.abs(np.diff(mix(hum, -joining))).max() < 2 * np.abs(np.diff(hum)).max()


def gains(mixed, *sounds):
    return np.abs(np.linalg.lstsq(np.stack(sounds, axis=1), mixed[: len(sounds[0])])[0])


@pytest.mark.parametrize("polarity", [1, -1])
@pytest.mark.parametrize(
    "steady",
    [
        RUMBLE,
        0.2 * np.sign(np.sin(2 * np.pi * 59.95 * TIME)),
        0.2 * np.sin(2 * np.pi * 1234 * TIME),
        np.random.default_rng(9).normal(0, 0.06, len(TIME)),
    ],
    ids=["hum", "buzz", "whistle", "hiss"],
)
def test_a_louder_steady_sound_does_not_decide_the_phase(talker, likeness, steady, polarity):
    speech = talker(0)
    assert abs(likeness(mix(speech + steady, polarity * (speech - steady)), speech)) > 0.99


def write(path, channels, codec, layout):
    with av.open(str(path), "w") as out:
        stream = out.add_stream(codec, rate=16_000, layout=layout)
        packed = np.stack(channels, axis=1).astype(np.float32).reshape(1, -1)
        frame = av.AudioFrame.from_ndarray(packed, format="flt", layout=layout)
        frame.sample_rate, frame.pts = 16_000, 0
        out.mux([*stream.encode(frame), *stream.encode()])
    return path


@pytest.mark.parametrize(
    ("name", "codec", "layout", "lfe"),
    [
        ("a.wav", "pcm_s16le", "5.1", 0),
        ("a.wav", "pcm_s16le", "7.1", 1),
        ("a.flac", "flac", "5.1(side)", 0),
        ("a.caf", "pcm_s16le", "5.1(side)", 0),
        ("a.m4a", "aac", "5.1", 0),
        ("a.mkv", "pcm_s16le", "7.1", 1),  # It stores no layout.
    ],
)
def test_the_centre_of_surround_sound_stands_above_the_crowd(tmp_path, talker, likeness, name, codec, layout, lfe):
    crowd = [0.5 * talker(seed) for seed in range(1, int(layout[0]))]
    path = write(tmp_path / name, [*crowd[:2], talker(0), lfe * RUMBLE, *crowd[2:]], codec, layout)
    assert likeness(read(path), read(path, channel=2)) > 0.9
    assert likeness(read(path, channel=2), talker(0)) > 0.9


@pytest.mark.parametrize("channel", [0, 3, 5])
def test_speech_outside_the_centre_is_kept(tmp_path, talker, channel):
    dialogue, aside = talker(0) * (TIME < 2), talker(1) * (TIME > 2)
    channels = np.random.default_rng(0).normal(0, 0.002, (6, len(TIME))) * (np.arange(6) != 3)[:, None]
    channels[2] += dialogue
    channels[channel] += aside
    mixed = read(write(tmp_path / "a.wav", channels, "pcm_s16le", "5.1"))
    assert gains(mixed, dialogue, aside) == pytest.approx(1, abs=0.1)


def test_six_microphones_are_not_a_film(tmp_path, talker):
    talkers = [talker(seed) for seed in range(6)]
    labelled = write(tmp_path / "a.flac", talkers, "flac", "5.1(side)")
    assert gains(read(labelled), *talkers) == pytest.approx(1, abs=0.05)
    used = talkers[:3] + talkers[4:]
    soundfile.write(unlabelled := tmp_path / "a.wav", np.stack([*used[:3], 0 * TIME, *used[3:]], axis=1), 16_000)
    assert gains(read(unlabelled), *used) == pytest.approx(1, abs=0.05)
