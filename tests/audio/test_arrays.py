import numpy as np
import pytest
import soundfile
import soxr

from speechconf.audio import AudioInfo, blocks, probe, read
from speechconf.errors import AudioError, UsageError


class Tensor:
    """Gives its values to NumPy as a torch tensor does, and is quicker to import."""

    def __init__(self, values):
        self.values = values

    def __array__(self, dtype=None, copy=None):
        return self.values


@pytest.mark.parametrize("dtype", ["float32", "float64", "int16", "int32"])
def test_an_array_gives_the_same_as_its_file(tmp_path, voice, dtype):
    path = tmp_path / "a.wav"
    soundfile.write(path, np.c_[voice(22_050, 6), voice(22_050, 6, pitch=500)], 22_050)
    samples, expected = soundfile.read(path, dtype=dtype)[0], read(path)
    for array in (samples, samples.T, Tensor(samples.T.copy())):
        np.testing.assert_array_equal(read(array, sample_rate=22_050), expected)
        assert probe(array, sample_rate=22_050) == AudioInfo(6.0, 2)
    np.testing.assert_array_equal(read(samples[:, 1], sample_rate=22_050), read(path, channel=1))


def test_unsigned_bytes_are_centred():
    assert read(np.array([0, 128, 192], np.uint8), sample_rate=16_000).tolist() == [-1, 0, 0.5]


def test_resampling_leaves_no_seam_between_blocks(voice):
    samples = voice(8000, 70)
    assert len(list(blocks(samples, sample_rate=8000))) > 2
    np.testing.assert_allclose(read(samples, sample_rate=8000), soxr.resample(samples, 8000, 16_000), atol=1e-6)


@pytest.mark.parametrize("shape", [(0,), (0, 2), (2, 0)])
def test_no_samples_give_no_blocks(shape):
    assert list(blocks(np.zeros(shape), sample_rate=44_100)) == []
    assert read(np.zeros(shape), sample_rate=44_100).dtype == np.float32


@pytest.mark.parametrize(
    ("audio", "rate", "cause"),
    [
        (np.zeros(10), None, "sample_rate="),
        (np.zeros((2, 2, 10)), 16_000, "1 or 2 dimensions"),
        (b"RIFF", None, "BytesIO"),
        ([1, 2, 3], 16_000, "not int64"),
        ([[0.1], [0.1, 0.2]], 16_000, "NumPy array"),
    ],
)
def test_ambiguous_arrays_are_refused(audio, rate, cause):
    with pytest.raises(UsageError, match=cause):
        read(audio, sample_rate=rate)


def test_a_rate_in_kilohertz_is_refused():
    with pytest.raises(AudioError, match="array: its sample rate is 16 Hz"):
        read(np.zeros(10), sample_rate=16)


@pytest.mark.parametrize("channel", [-1, 2])
def test_a_missing_channel_is_refused(channel):
    with pytest.raises(AudioError, match="2 channel"):
        read(np.zeros((10, 2)), sample_rate=16_000, channel=channel)


@pytest.mark.parametrize("seconds", [(4, 3), (4, 4, 4), (1, 2, 3, 4, 2, 3), (1,) * 65])
def test_a_batch_of_clips_is_not_mixed(talker, seconds):
    clips = [talker(seed, length) for seed, length in enumerate(seconds)]
    batch = np.stack([np.pad(clip, (0, 16_000 * max(seconds) - len(clip))) for clip in clips])
    with pytest.raises(UsageError, match="transcribe_many"):
        read(batch, sample_rate=16_000)
    if len(batch) <= 64:
        assert len(read(batch.T, sample_rate=16_000)) == batch.shape[1]
        np.testing.assert_allclose(read(batch, sample_rate=16_000, channel=1), batch[1], atol=1e-6)


def test_channels_first_are_still_mixed(talker):
    noise, time = np.random.default_rng(0).normal(0, 0.005, (8, 64_000)), np.arange(64_000) / 16_000
    recordings = {
        "microphones": [np.roll(talker(0), 90 * n) + noise[n] for n in range(8)],
        "one in use": [talker(0), *noise[1:]],
        "turns": [talker(n) * (time // 1 == n) for n in range(4)],
        "stereo": [talker(0), talker(1)],
        "film": [*map(talker, range(3)), 0.2 * np.sin(300 * time), talker(4), talker(5)],
    }
    for name, channels in recordings.items():
        rows = np.stack(channels)
        np.testing.assert_array_equal(read(rows, sample_rate=16_000), read(rows.T, sample_rate=16_000), name)
