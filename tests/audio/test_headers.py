import io

import numpy as np
import pytest
import soundfile

from speechconf.audio import Excerpt, probe, read
from speechconf.errors import AudioError

FORMATS = ["WAV", "WAVEX", "RF64", "W64", "AIFF", "CAF", "AU"]
ID3V1 = b"TAG" + b"title".ljust(125)
TAGS = {
    "id3v1": ID3V1,
    "id3v2": b"ID3\3\0\0\0\0\x08\0" + b"\xff" * 1024,
    "ape": b"APETAGEX" + b"\x55" * 500 + ID3V1,
}


def encoded(samples, format, subtype="PCM_16"):
    soundfile.write(file := io.BytesIO(), samples, 16_000, subtype, format=format)
    return file.getvalue()


def crashed(samples, format, declared, subtype="PCM_16"):
    """All of `samples`, under the header of the first `declared`."""
    whole, start = encoded(samples, format, subtype), encoded(samples[:declared], format, subtype)
    header_bytes = len(encoded(samples[:0], format, subtype))
    return start[:header_bytes] + whole[header_bytes:]


def chunk(name, content, format):
    if format == "CAF":
        return name + len(content).to_bytes(8) + content
    return name + len(content).to_bytes(4, "big" if format == "AIFF" else "little") + content + bytes(len(content) % 2)


@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24", "FLOAT", "ULAW"])
@pytest.mark.parametrize("format", FORMATS)
def test_sound_beyond_a_stale_length_is_read(tmp_path, voice, format, subtype):
    samples = np.c_[voice(), voice(pitch=500)]
    expected = read(io.BytesIO(encoded(samples, format, subtype)))
    for declared in (0, 8000):
        (path := tmp_path / "crashed").write_bytes(crashed(samples, format, declared, subtype))
        np.testing.assert_array_equal(read(path), expected)
        assert probe(path).duration_seconds == 3
        assert len(read(Excerpt(path, 2))) == 16_000


def test_a_recorder_may_crash_in_silence_and_in_mid_sample(voice):
    samples = np.r_[voice(), np.zeros(80_000), voice()]
    assert len(read(io.BytesIO(crashed(samples, "WAV", 50_000)[:-1]))) == len(samples) - 1


@pytest.mark.parametrize("format", ["WAV", "RF64", "AIFF", "CAF"])
def test_trailing_metadata_is_not_sound(voice, format):
    noise = np.random.default_rng(0).bytes(5001)
    known, private = chunk(b"LIST", noise, format), chunk(b"Xy1 ", noise, format)
    for name, tail in {**TAGS, "known": known, "several": known + private + ID3V1}.items():
        for content in (encoded(voice(), format), crashed(voice(), format, 8000)):
            assert len(read(io.BytesIO(content + tail))) == 48_000, name
    for tail in (private, private + known, known[:-900], bytes(4000), bytes(300) + known):
        assert len(read(io.BytesIO(encoded(voice(), format) + tail))) == 48_000


def test_metadata_follows_an_odd_length_with_or_without_padding(voice):
    content, tail = encoded(voice()[:-1], "WAV", "PCM_U8"), chunk(b"Xy1 ", b"\x55" * 900, "WAV")
    assert len(read(io.BytesIO(content + tail))) == len(read(io.BytesIO(content[:-1] + tail))) == 47_999


def test_a_finished_file_without_samples_stays_empty():
    assert len(read(io.BytesIO(encoded(np.zeros(0), "WAV") + chunk(b"LIST", b"INFO" + bytes(400), "WAV")))) == 0


def test_a_wav_may_outgrow_its_length_field(tmp_path, voice):
    with (path := tmp_path / "a.wav").open("wb") as file:
        file.write(crashed(voice(), "WAV", 8000))
        file.truncate(44 + 2 * 16_000 * 140_000)  # Sparse.
    assert len(read(Excerpt(path, 139_999))) == 16_000


@pytest.mark.parametrize("format", ["CAF", "AU"])
def test_a_file_shorter_than_its_header_says_is_refused(voice, format):
    with pytest.raises(AudioError, match="cut short"):
        read(io.BytesIO(encoded(voice(), format)[:-1000]))
