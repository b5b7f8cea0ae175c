import io
from pathlib import Path

import numpy as np
import pytest
import soundfile

from speechconf.audio import decoded_seconds, probe, read
from speechconf.errors import AudioError, UsageError


@pytest.fixture(autouse=True)
def libraries_stay_silent(capfd):
    yield
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("name", ["a.wav", "a.mp3", "a.m4a", "a.flac", "a.aac"])
@pytest.mark.parametrize("data", [b"", b"<html>Not found</html>\n" * 200, b"RIFF", bytes(5000)], ids=len)
def test_other_content_is_refused_by_name(tmp_path, name, data):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(AudioError, match=name):
        read(tmp_path / name)


def test_a_missing_file_and_a_folder(tmp_path):
    with pytest.raises(AudioError, match=r"gone\.wav: No such file"):
        probe(tmp_path / "gone.wav")
    with pytest.raises(AudioError, match="Is a directory"):
        read(tmp_path)


def test_a_file_opened_as_text():
    with pytest.raises(UsageError, match="binary mode"):
        read(io.StringIO("RIFF"))


def test_a_video_without_sound(encode):
    with pytest.raises(AudioError, match=r"a\.mp4: it has no sound track"):
        read(encode("a.mp4", None, video=True))


@pytest.mark.parametrize(
    ("name", "codec", "settings"),
    [
        ("a.wav", "pcm_s16le", {}),
        ("a.wav", "pcm_s16le", {"options": {"rf64": "always"}}),
        ("a.w64", "pcm_s16le", {}),
        ("a.aiff", "pcm_s16be", {}),
        ("a.flac", "flac", {}),
        ("a.mp3", "libmp3lame", {}),
        ("a.m4a", "aac", {}),
        ("a.m4a", "aac", {"options": {"movflags": "faststart"}}),
        ("a.opus", "libopus", {}),
        ("a.webm", "libopus", {}),
    ],
)
def test_a_truncated_download(encode, name, codec, settings):
    # At 16 kHz, the MP3 encoder declares too little padding.
    path = encode(name, codec, rate=48_000 if name == "a.mp3" else 16_000, **settings)
    data = path.read_bytes()
    assert len(read(path)) == 48_000
    for kept in (0.95, 0.6):
        path.write_bytes(data[: round(kept * len(data))])
        with pytest.raises(AudioError, match=f"{name}: it is cut short"):
            read(path)
    for kept_bytes in (5, 20, 30):
        path.write_bytes(data[:kept_bytes])
        with pytest.raises(AudioError, match=name):
            read(path)


def test_a_truncated_sphere_file(tmp_path, voice):
    path = tmp_path / "a.sph"
    soundfile.write(path, voice(), 16_000, format="NIST")
    path.write_bytes(path.read_bytes()[:-1000])
    with pytest.raises(AudioError, match="cut short"):
        read(path)


@pytest.mark.parametrize(("name", "codec"), [("a.mp3", "libmp3lame"), ("a.m4a", "aac"), ("a.wav", "pcm_u8")])
def test_a_trailing_tag_is_no_damage(encode, name, codec):
    path = encode(name, codec)
    path.write_bytes(path.read_bytes() + b"TAG" + b"title".ljust(125))
    assert len(read(path)) == 48_000


def test_a_long_damaged_stretch_is_not_skipped_in_silence(encode):
    path = encode("a.m4a", "aac")
    data = bytearray(path.read_bytes())
    data[6000:12000] = bytes(6000)
    path.write_bytes(data)
    with pytest.raises(AudioError, match=r"damaged.* at 0\.\d s"):
        read(path)


def test_damaged_timestamps_do_not_make_days_of_silence(encode):
    path = encode("a.mkv", "flac", rate=16_000, delay=lambda seconds: 10_000 * seconds)
    with pytest.raises(AudioError, match="timestamps are damaged"):
        decoded_seconds(path)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1e30])
def test_samples_that_are_not_numbers(tmp_path, voice, value):
    samples = voice()
    samples[20_000] = value
    soundfile.write(tmp_path / "a.wav", samples, 16_000, "FLOAT")
    with pytest.raises(AudioError, match=r"a\.wav: .*NaN"):
        read(tmp_path / "a.wav")


@pytest.mark.parametrize(
    ("rate", "channels", "cause"), [(1, 1, "1 Hz"), (10**8, 1, "100000000 Hz"), (8000, 500, "500 channels")]
)
def test_absurd_headers(tmp_path, rate, channels, cause):
    soundfile.write(tmp_path / "a.wav", np.zeros((10, channels)), rate)
    with pytest.raises(AudioError, match=cause):
        probe(tmp_path / "a.wav")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("list.wav", "ffconcat version 1.0\nfile other.mp3\n"),
        ("list.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\n{folder}/other.mp3\n#EXT-X-ENDLIST\n"),
    ],
)
def test_playlists_and_protocols_are_not_followed(encode, tmp_path, monkeypatch, name, text):
    encode("other.mp3", "libmp3lame")
    monkeypatch.chdir(tmp_path)
    Path(name).write_text(text.format(folder=tmp_path))
    with pytest.raises(AudioError, match="not audio or video"):
        read(name)
    with pytest.raises(AudioError, match="No such file"):
        read("concat:other.mp3|other.mp3")
