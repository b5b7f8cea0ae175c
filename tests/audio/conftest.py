import io
from fractions import Fraction

import av
import numpy as np
import pytest


def _voice(rate=16_000, seconds=3.0, pitch=200):
    time = np.arange(round(rate * seconds)) / rate
    glide = np.sin(2 * np.pi * (pitch * time + 20 * time**2))
    return (0.4 * glide * np.sin(np.pi * time / seconds) ** 0.25).astype(np.float32)


@pytest.fixture
def voice():
    """A rising tone, the same at any rate. It never repeats, so a shift in time shows as a mismatch."""
    return _voice


@pytest.fixture
def talker():
    """Noise in bursts of the length of syllables, at 16 kHz. Each seed is another talker."""

    def talk(seed, seconds=4):
        random, length = np.random.default_rng(seed), round(16_000 * seconds)
        sound = np.convolve(random.normal(0, 0.03, length), np.ones(8), "same")
        return sound * np.sin(2 * np.pi * random.uniform(1.2, 2.2) * np.arange(length) / 16_000 + seed) ** 2

    return talk


@pytest.fixture
def likeness():
    """The correlation of two signals over their common length."""

    def correlation(a, b):
        length = min(len(a), len(b))
        return np.corrcoef(a[:length], b[:length])[0, 1]

    return correlation


class _Unseekable(io.RawIOBase):
    def __init__(self, data=b""):
        self.data = io.BytesIO(data)
        self.readinto, self.write = self.data.readinto, self.data.write

    def readable(self):
        return True

    def writable(self):
        return True


@pytest.fixture
def pipe():
    return _Unseekable


@pytest.fixture
def encode(tmp_path):
    """Write `voice` with FFmpeg. `delay(seconds)` moves the timestamp of the packet at that time."""

    def write(name, codec, rate=48_000, layout="mono", seconds=3.0, **settings):
        path, sink = tmp_path / name, _Unseekable()
        piped, delay = settings.get("piped_as"), settings.get("delay")
        with av.open(sink if piped else str(path), "w", format=piped, options=settings.get("options")) as out:
            sound = out.add_stream(codec, rate=rate, layout=layout) if codec else None
            if settings.get("video"):
                video = out.add_stream("mpeg4", rate=5, width=32, height=32)
                for _ in range(round(5 * seconds)):
                    out.mux(video.encode(av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), np.uint8))))
                out.mux(video.encode())
            if sound:
                planes = np.tile(_voice(rate, seconds), (sound.codec_context.layout.nb_channels, 1))
                frame = av.AudioFrame.from_ndarray(planes, format="fltp", layout=layout)
                frame.sample_rate, frame.pts, frame.time_base = rate, 0, Fraction(1, rate)
                for packet in [*sound.encode(frame), *sound.encode()]:
                    if delay:
                        packet.dts = packet.pts = packet.pts + round(delay(packet.pts / rate) * rate)
                    out.mux(packet)
        if piped:
            path.write_bytes(sink.data.getvalue())
        return path

    return write
