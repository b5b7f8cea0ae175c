import io
import os
import shutil
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from unittest.mock import Mock

import av
import numpy as np
import pytest
import soundfile

from speechconf.audio import AudioInfo, Excerpt, blocks, decoded_seconds, probe, read, sndfile, spooled
from speechconf.errors import AudioError, UsageError

WAV_ENCODINGS = ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW", "ALAW"]
COMPRESSED = [
    ("a.mp3", "libmp3lame"),
    ("a.m4a", "aac"),
    ("a.m4a", "alac"),
    ("a.opus", "libopus"),
    ("a.webm", "libopus"),
    ("a.flac", "flac"),
]


@pytest.mark.parametrize(
    ("format", "subtype", "rate"),
    [
        *(("WAV", subtype, 8000) for subtype in [*WAV_ENCODINGS, "IMA_ADPCM", "MS_ADPCM", "GSM610"]),
        *((format, "PCM_16", 44_100) for format in ["WAVEX", "RF64", "W64", "AIFF", "AU", "CAF", "NIST"]),
        ("NIST", "ULAW", 8000),
        ("FLAC", "PCM_24", 96_000),
        ("OGG", "VORBIS", 22_050),
        ("MP3", "MPEG_LAYER_III", 44_100),
    ],
)
def test_files_are_read_by_content(tmp_path, voice, likeness, capfd, format, subtype, rate):
    path = tmp_path / "réunion 会議.RAW"
    soundfile.write(path, voice(rate), rate, subtype, format=format)
    samples = read(str(path), sample_rate=123)
    assert samples.dtype == np.float32
    assert len(samples) == pytest.approx(48_000, abs=800)
    assert likeness(samples, voice()) > 0.98
    assert samples.std() == pytest.approx(voice().std(), rel=0.1)
    assert likeness(read(Excerpt(path, 1.5, 1.0)), voice()[24_000:]) > 0.98
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(("name", "codec"), COMPRESSED)
def test_encoder_delay_and_padding_are_removed(encode, voice, likeness, name, codec):
    path = encode(name, codec, layout="stereo")
    samples = read(path)
    assert len(samples) == 48_000
    assert likeness(samples, voice()) > 0.99
    assert probe(path) == AudioInfo(pytest.approx(3, abs=0.05), 2)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("name", "codec"), [("a.mp3", "libmp3lame"), ("a.m4a", "aac"), ("a.webm", "libopus")])
def test_tags_in_another_encoding_are_no_fault(encode, name, codec):
    path = encode(name, codec)
    assert b"Lavf" in (content := path.read_bytes())  # The start of the encoder's tag.
    assert len(read(io.BytesIO(content.replace(b"Lavf", "café".encode("cp1252"), 1)))) == 48_000


@pytest.mark.parametrize(("name", "codec"), [*COMPRESSED, ("a.wav", "pcm_s16le")])
def test_an_excerpt_is_that_part_of_the_file(encode, name, codec):
    # At 16 kHz, the MP3 encoder declares too little padding.
    path = encode(name, codec, rate=48_000 if name == "a.mp3" else 16_000, seconds=6)
    whole, part = read(path), read(Excerpt(path, 3.25, 1.5))
    assert len(part) == 24_000
    # WebM counts time in whole milliseconds.
    shifts = range(-32, 33) if name == "a.webm" else [0]
    assert min(np.abs(part - whole[52_000 + shift :][:24_000]).mean() for shift in shifts) < 0.01
    assert probe(Excerpt(path, 3.25, 1.5)).duration_seconds == 1.5
    assert len(read(Excerpt(path, 5, 99))) == pytest.approx(16_000, abs=32)
    assert len(read(Excerpt(path, 5, 0))) == 0
    with pytest.raises(AudioError, match="ends before the offset of 1500 s"):
        read(Excerpt(path, 1500, 2))


@pytest.mark.parametrize(("name", "codec"), [("a.mp3", "libmp3lame"), ("a.m4a", "aac"), ("a.aac", "aac")])
def test_excerpts_share_one_opening_and_do_not_affect_each_other(tmp_path, monkeypatch, name, codec):
    path = tmp_path / name
    with av.open(str(path), "w") as out:  # Of noise, which AAC stores as an order to make noise.
        stream = out.add_stream(codec, rate=16_000, layout="mono", bit_rate=16_000)
        noise = np.random.default_rng(0).uniform(-0.1, 0.1, (1, 16 * 16_000)).astype(np.float32)
        frame = av.AudioFrame.from_ndarray(noise, format="fltp", layout="mono")
        frame.sample_rate, frame.pts = 16_000, 0
        out.mux([*stream.encode(frame), *stream.encode()])
    starts = [14.5, 11, 12.25, 11]
    alone = [read(Excerpt(shutil.copy(path, tmp_path / f"{n}-{name}"), at, 2)) for n, at in enumerate(starts)]
    monkeypatch.setattr(av, "open", Mock(wraps=av.open))
    for at, expected in zip(starts, alone, strict=True):
        np.testing.assert_array_equal(read(Excerpt(path, at, 2)), expected)
    assert av.open.call_count == 1
    soundfile.write(path, np.full(12 * 16_000, 0.5), 16_000, format="WAV")
    assert read(Excerpt(path, 11, 2)).tolist() == [0.5] * 16_000


@pytest.mark.parametrize(("offset", "duration"), [(-1, None), (0, -1), (float("nan"), 1)])
def test_an_impossible_excerpt_is_refused(tmp_path, offset, duration):
    with pytest.raises(UsageError, match="seconds from 0 up"):
        read(Excerpt(tmp_path / "a.wav", offset, duration))


def test_eight_compressed_channels(encode, voice, likeness):
    assert likeness(read(encode("a.m4a", "aac", rate=16_000, layout="7.1")), voice()) > 0.98


def test_tracks(tmp_path, voice, likeness):
    path, pitches = tmp_path / "a.mp4", (200, 700, 1200)
    with av.open(str(path), "w") as out:
        streams = [out.add_stream("aac", rate=8000, layout="mono") for _ in pitches]
        for stream, pitch in zip(streams, pitches, strict=True):
            stream.disposition = av.stream.Disposition(pitch == 700)
        for stream, pitch in zip(streams, pitches, strict=True):
            frame = av.AudioFrame.from_ndarray(voice(8000, 12, pitch)[None], format="fltp", layout="mono")
            frame.sample_rate, frame.pts = 8000, 0
            out.mux([*stream.encode(frame), *stream.encode()])
    for track, chosen in [(None, 2), (1, 1), (3, 3)]:
        expected = voice(16_000, 12, pitches[chosen - 1])
        assert probe(path, track=track) == AudioInfo(pytest.approx(12, abs=0.2), 1, tracks=3, track=chosen)
        assert likeness(read(path, track=track), expected) > 0.98
        assert likeness(read(Excerpt(path, 11), track=track), expected[11 * 16_000 :]) > 0.98
    for track in (0, 4):
        with pytest.raises(AudioError, match=rf"a\.mp4: it has 3 audio track.*no track {track}"):
            read(path, track=track)


def test_a_wav_has_one_track(encode):
    path = encode("a.wav", "pcm_s16le")
    assert len(read(path, track=1)) == 48_000
    with pytest.raises(AudioError, match="no track 2"):
        probe(path, track=2)


def test_on_windows_libsndfile_gets_no_descriptor(encode, monkeypatch):
    expected = read(path := encode("a.flac", "flac"))
    monkeypatch.setattr(sndfile, "sys", Mock(platform="win32"))
    monkeypatch.setattr(soundfile, "SoundFile", Mock(wraps=soundfile.SoundFile))
    np.testing.assert_array_equal(read(path), expected)
    assert soundfile.SoundFile.call_args.args[0].closed


def test_the_sound_of_a_video(encode, voice, likeness):
    assert likeness(read(encode("a.mp4", "aac", video=True)), voice()) > 0.99


def test_a_late_start_and_a_dropout_keep_their_time(encode, voice):
    path = encode("a.mkv", "pcm_s16le", rate=16_000, video=True, delay=lambda _: 1.5)
    np.testing.assert_allclose(read(path), np.r_[np.zeros(24_000), voice()], atol=1e-4)
    np.testing.assert_allclose(read(Excerpt(path, 1.25)), np.r_[np.zeros(4000), voice()], atol=1e-4)
    path = encode("b.mkv", "flac", rate=16_000, delay=lambda seconds: 2.0 * (seconds > 1))
    samples = read(path)
    np.testing.assert_allclose(samples[-16_000:], voice()[-16_000:], atol=1e-4)
    assert len(samples) == pytest.approx(80_000, abs=16)
    assert not samples[24_000:48_000].any()


@pytest.mark.parametrize(("name", "codec"), [("mp3", "libmp3lame"), ("aac", "aac")])
def test_rate_and_layout_may_change(encode, voice, tmp_path, capfd, name, codec):
    first, second = encode(f"1.{name}", codec, 48_000, "stereo"), encode(f"2.{name}", codec, 22_050)
    (tmp_path / "joined").write_bytes(first.read_bytes() + second.read_bytes())
    for channel in (None, 0):
        samples = read(tmp_path / "joined", channel=channel)
        assert len(samples) / 16_000 == pytest.approx(6.1, abs=0.1)
        pitch_hz = np.abs(np.fft.rfft(samples[-32_000:-16_000])).argmax()
        assert 235 < pitch_hz < 285
    assert capfd.readouterr() == ("", "")


def test_every_part_of_a_chained_ogg_is_read(encode, tmp_path):
    (tmp_path / "joined").write_bytes(b"".join(encode(f"{n}.opus", "libopus").read_bytes() for n in "12"))
    assert len(read(tmp_path / "joined")) / 16_000 == pytest.approx(6, abs=0.05)


@pytest.mark.parametrize("length", [0, 0x7FFFF000, 0xFFFFFFFF])
def test_a_wav_whose_header_has_no_length(tmp_path, voice, pipe, length):
    soundfile.write(tmp_path / "a.wav", voice(), 16_000)
    data = bytearray((tmp_path / "a.wav").read_bytes())
    data[4:8] = data[40:44] = length.to_bytes(4, "little")
    np.testing.assert_array_equal(read(pipe(data)), read(tmp_path / "a.wav"))


def test_live_recordings_have_no_duration(encode):
    flac = encode("live.flac", "flac")
    data = flac.read_bytes()
    flac.write_bytes(data[:22] + bytes(4) + data[26:])  # The count of samples in STREAMINFO.
    for path in (flac, encode("live.webm", "libopus", piped_as="webm")):
        assert probe(path) == AudioInfo(None, 1)
        assert decoded_seconds(path) == len(read(path)) / 16_000 == pytest.approx(3, abs=0.03)
        assert decoded_seconds(Excerpt(path, 2, 5)) == pytest.approx(1, abs=0.03)
    flac.write_bytes(flac.read_bytes()[:-2000])
    for decode in (read, decoded_seconds):
        with pytest.raises(AudioError, match="cut short"):
            decode(flac)


@pytest.mark.parametrize(("name", "codec"), [("a.m4a", "aac"), ("a.flac", "flac")])
def test_open_files_and_pipes(encode, pipe, name, codec):
    path = encode(name, codec)
    expected, data = read(path), path.read_bytes()
    with path.open("rb") as buffered, path.open("rb", buffering=0) as raw:
        for file in (buffered, raw, io.BytesIO(data)):
            assert probe(file).channels == 1
            np.testing.assert_array_equal(read(file), expected)
            assert not file.closed
    stream = pipe(data)
    with pytest.raises(AudioError, match="only once"):
        probe(stream)
    np.testing.assert_array_equal(read(stream), expected)
    with spooled(pipe(data)) as copy:
        assert probe(copy) == probe(path)
        np.testing.assert_array_equal(read(copy), expected)
    assert not copy.exists()


@dataclass(frozen=True)
class Stored:
    name: str
    content: bytes

    def open(self):
        return io.BytesIO(self.content)


@pytest.mark.parametrize(("name", "codec"), [("a.mp3", "libmp3lame"), ("a.flac", "flac")])
def test_a_member_is_read_in_place_of_its_shard(encode, tmp_path, name, codec):
    path, shard = encode(name, codec), tmp_path / "shard.tar"
    member = Stored(name, path.read_bytes())
    np.testing.assert_array_equal(read(Excerpt(shard, 1, 1, member)), read(Excerpt(path, 1, 1)))
    with pytest.raises(AudioError, match=rf"{name} in .*shard\.tar: it is empty"):
        probe(Excerpt(shard, member=Stored(name, b"")))


def test_an_excerpts_channel_applies_unless_the_call_names_one(tmp_path):
    soundfile.write(path := tmp_path / "a.wav", [[0.25, 0.5]], 16_000)
    assert read(Excerpt(path, channel=1)).tolist() == [0.5]
    assert read(Excerpt(path, channel=1), channel=0).tolist() == [0.25]


def test_blocks_are_lazy_and_know_whether_they_come_from_a_file(tmp_path):
    gone = tmp_path / "gone.wav"
    audios = [gone, str(gone), Excerpt(gone), io.BytesIO(), np.zeros(9)]
    assert [blocks(audio).is_file for audio in audios] == [True, True, True, False, False]
    (unread := blocks(gone)).close()
    assert list(unread) == []


def test_a_named_pipe(encode, tmp_path):
    path, fifo = encode("a.flac", "flac"), tmp_path / "fifo"
    os.mkfifo(fifo)
    threading.Thread(target=fifo.write_bytes, args=[path.read_bytes()], daemon=True).start()
    with pytest.raises(AudioError, match="only once"):
        probe(fifo)
    np.testing.assert_array_equal(read(fifo), read(path))


@pytest.mark.parametrize("count", [0, 1, 100])
def test_tiny_files(tmp_path, count):
    soundfile.write(tmp_path / "a.wav", np.full((count, 2), 0.1), 8000)
    assert [len(block) for block in blocks(tmp_path / "a.wav")] == [2 * count] * (count > 0)


def test_threads_do_not_disturb_each_other(encode):
    paths = [encode(*kind) for kind in COMPRESSED[2:]] * 2
    with ThreadPoolExecutor(4) as pool:
        for path, samples in zip(paths, pool.map(read, paths), strict=True):
            np.testing.assert_array_equal(samples, read(path))


@pytest.mark.parametrize(("name", "short_seconds"), [("a.wav", 90), ("a.ogg", 20)])
def test_memory_does_not_grow_with_length(tmp_path, name, short_seconds):
    def peak_bytes(seconds):
        with soundfile.SoundFile(tmp_path / name, "w", 8000, 2) as file:
            for _ in range(seconds // 10):
                file.write(np.zeros((80_000, 2), np.float32))
        tracemalloc.start()
        try:
            assert sum(map(len, blocks(tmp_path / name))) == pytest.approx(seconds * 16_000, abs=1000)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert 1.1 * peak_bytes(short_seconds) > peak_bytes(3 * short_seconds)


def test_flac_loads_neither_ffmpeg_nor_torch(encode):
    code = "import sys, speechconf.audio as a; a.read(sys.argv[1]); assert not {'av', 'torch'} & {*sys.modules}"
    subprocess.run([sys.executable, "-c", code, encode("a.flac", "flac")], check=True)


@pytest.mark.real
def test_unusual_files(test_data, capfd):
    paths = [path for path in (test_data / "formats").glob("*/*") if not path.name.startswith("LICENSE")]
    assert len(paths) == 24
    for path in paths:
        if path.stem.endswith(("36bit", "45bit", "53bit")):
            with pytest.raises(AudioError, match=path.name):
                read(path)
        else:
            assert len(read(path)) / 16_000 == pytest.approx(probe(path).duration_seconds, abs=0.03), path
    assert capfd.readouterr() == ("", "")
