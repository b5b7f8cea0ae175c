"""Audio that is still being made: a microphone, a pipe or a growing file, in pieces as small as they come."""

import io
import math
import queue
import time
from collections.abc import Iterator
from typing import Any, BinaryIO, cast

import numpy as np
import soxr

from speechconf.audio.arrays import ArrayDecoder
from speechconf.audio.decoder import Chunk, check_limits
from speechconf.audio.mixing import Mixer
from speechconf.audio.reading import SAMPLE_RATE, checked
from speechconf.errors import AudioError, UsageError

# A file that has not grown for this long is complete.
IDLE_SECONDS = 10.0
_POLL_SECONDS = 0.05
_NO_SAMPLES = np.empty(0, np.float32)


class Converter:
    """From arrays of any type and channels to mono at the model's rate, with next to no delay."""

    def __init__(self, sample_rate: int) -> None:
        self._rate = ArrayDecoder(_NO_SAMPLES, sample_rate).rate
        check_limits(self._rate, 1)
        self._resampler = None if self._rate == SAMPLE_RATE else soxr.ResampleStream(self._rate, SAMPLE_RATE, 1)
        self._mixer: Mixer | None = None
        self._unanalysed: np.ndarray = _NO_SAMPLES

    def convert(self, samples: np.ndarray) -> np.ndarray:
        decoder = ArrayDecoder(samples, self._rate, is_time_first=True)
        check_limits(self._rate, max(1, decoder.channels))
        mono = np.concatenate([_NO_SAMPLES, *(self._mixed(checked(c.samples)) for c in decoder.chunks(0, math.inf))])
        return self._resampler.resample_chunk(mono) if self._resampler else mono

    def rest(self) -> np.ndarray:
        return self._resampler.resample_chunk(_NO_SAMPLES, last=True) if self._resampler else _NO_SAMPLES

    def _mixed(self, samples: np.ndarray) -> np.ndarray:
        """With the weights of the last whole second, since waiting for this one would delay every word."""
        if (channels := samples.shape[1]) == 1:
            return samples[:, 0]
        if self._mixer is None or self._unanalysed.shape[1] != channels:
            self._mixer, self._unanalysed = Mixer(self._rate, channels), samples[:0]
        waiting = np.concatenate([self._unanalysed, samples])
        whole = len(waiting) - len(waiting) % self._rate
        self._mixer.mix(waiting[:whole])
        self._unanalysed = waiting[whole:]
        return samples.mean(1) if self._mixer.weights is None else np.einsum("tc,c->t", samples, self._mixer.weights)


def microphone(sample_rate: int | None) -> Iterator[Chunk]:
    """The system's default input, at its own rate unless one is named."""
    try:
        import sounddevice
    except ImportError:
        raise UsageError(
            'The microphone needs an extra. In speechconf\'s folder: pip install ".[microphone]"'
        ) from None
    except OSError:
        raise UsageError("The microphone needs the PortAudio library: on Debian, apt install libportaudio2") from None
    blocks: queue.SimpleQueue[np.ndarray] = queue.SimpleQueue()  # It has no limit, since a microphone cannot wait.
    try:
        with sounddevice.InputStream(sample_rate, channels=1, callback=lambda b, *_: blocks.put(b.copy())) as stream:
            while True:
                yield Chunk(blocks.get(), round(stream.samplerate), 0.0)
    except sounddevice.PortAudioError as error:
        raise AudioError(f"No microphone can be opened ({error}). Name a file, or - for standard input.") from None


def raw_chunks(file: "Arriving", sample_rate: int) -> Iterator[Chunk]:
    """Little-endian 16-bit mono."""
    rest = b""
    while new := file.read(sample_rate // 5):
        content = rest + new
        rest = content[len(content) // 2 * 2 :]
        yield Chunk(np.frombuffer(content, "<i2", len(content) // 2)[:, None] / np.float32(2**15), sample_rate, 0.0)


def decoded_chunks(file: "Arriving", track: int | None = None) -> Iterator[Chunk]:
    """Any format that can be read from its start alone, which an MP4 with its index at the end cannot."""
    from speechconf.audio.ffmpeg import FfmpegDecoder, open_container

    with open_container(cast(BinaryIO, file), ignore_wav_length=file.starts_with(b"RIFF", b"RF64")) as container:
        yield from FfmpegDecoder(container, track).chunks(0, math.inf)


class Arriving(io.RawIOBase):
    """An unbuffered file, read as its bytes come. One that `grows` has not ended until it has been idle for a while."""

    def __init__(self, file: io.RawIOBase, grows: bool) -> None:
        self._file, self._idle_seconds = file, IDLE_SECONDS * grows
        self._peeked = b""

    def starts_with(self, *marks: bytes) -> bool:
        start = b""
        while len(start) < max(map(len, marks)) and (byte := self.read(1)):
            start += byte
        self._peeked = start
        return start.startswith(marks)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if count := min(len(self._peeked), len(buffer)):
            buffer[:count], self._peeked = self._peeked[:count], self._peeked[count:]
            return count
        deadline = time.monotonic() + self._idle_seconds
        while not (count := self._file.readinto(buffer) or 0) and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
        self._idle_seconds *= count > 0
        return count
