"""From a decoder's chunks to mono blocks at the model's rate: cut, mix and resample."""

import math
import os
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import soxr

from speechconf.audio.arrays import ArrayDecoder
from speechconf.audio.decoder import Chunk
from speechconf.audio.mixing import Mixer
from speechconf.audio.sources import Audio, Excerpt, opened
from speechconf.errors import AudioError, UsageError

SAMPLE_RATE = 16_000
_MIN_BLOCK_SECONDS = 4
# Above any integer scale, and far enough below the largest float32 for a power spectrum to stay finite.
_MAX_AMPLITUDE = 1e10


@dataclass(frozen=True, slots=True)
class AudioInfo:
    """What a header says. The duration is an estimate for some compressed files, and None if it is absent.

    `tracks` is the number of audio tracks. `track`, counted from 1, is the one that is read and described.
    """

    duration_seconds: float | None
    channels: int
    tracks: int = 1
    track: int = 1


def probe(audio: Audio, *, sample_rate: int | None = None, track: int | None = None) -> AudioInfo:
    """Read the header alone. A pipe is refused and left untouched: see `spooled`."""
    start_seconds, end_seconds = _span(audio)
    with opened(audio, sample_rate, track, allow_pipe=False) as decoder:
        if decoder.duration_seconds is not None:
            end_seconds = min(end_seconds, decoder.duration_seconds)
        duration = max(0.0, end_seconds - start_seconds) if math.isfinite(end_seconds) else None
        return AudioInfo(duration, decoder.channels, decoder.tracks, decoder.track)


class Blocks(Iterator[np.ndarray]):
    """What `blocks` returns. Nothing is opened before the first block is asked for.

    `is_file` is true for a path or an `Excerpt`, which may be read while other recordings are.
    """

    def __init__(self, generator: Generator[np.ndarray, None, None], *, is_file: bool) -> None:
        self._generator = generator
        self.is_file = is_file

    def __next__(self) -> np.ndarray:
        return next(self._generator)

    def close(self) -> None:
        self._generator.close()


def blocks(
    audio: Audio, *, sample_rate: int | None = None, channel: int | None = None, track: int | None = None
) -> Blocks:
    """Successive 1-D float32 blocks at `SAMPLE_RATE`, in memory that does not grow with the recording.

    `sample_rate` is that of an array, and is ignored for a file. `channel` counts from 0; None mixes.
    `track` counts from 1; None takes the file's default track.
    A block may share the memory of an array that needs no conversion.
    """
    if channel is None and isinstance(audio, Excerpt):
        channel = audio.channel
    return Blocks(_blocks(audio, sample_rate, channel, track), is_file=isinstance(audio, str | os.PathLike | Excerpt))


def _blocks(
    audio: Audio, sample_rate: int | None, channel: int | None, track: int | None
) -> Generator[np.ndarray, None, None]:
    span = _span(audio)
    with opened(audio, sample_rate, track) as decoder:
        if channel is None and isinstance(decoder, ArrayDecoder):
            decoder.check_not_batch()
        if channel is not None and not 0 <= channel < decoder.channels:
            raise AudioError(f"it has {decoder.channels} channel(s), so none has the index {channel}")
        chunks = _within(decoder.chunks(*span), *span)
        # A broadcast or a joined file can change its rate and channels on the way.
        for (rate, channels, surround), run in groupby(chunks, lambda c: (c.rate, c.samples.shape[1], c.surround)):
            seconds = map(checked, _whole_seconds(run, rate))
            mono: Iterator[np.ndarray]
            if channel is None and channels > 1:
                mono = map(Mixer(rate, channels, surround).mix, seconds)
            else:
                index = min(channel or 0, channels - 1)
                mono = (np.ascontiguousarray(samples[:, index]) for samples in seconds)
            yield from filter(len, _resampled(mono, rate))


def read(
    audio: Audio, *, sample_rate: int | None = None, channel: int | None = None, track: int | None = None
) -> np.ndarray:
    """All of `blocks` as one array."""
    samples = bytearray()  # It grows in place, where joining the blocks would hold the recording twice.
    for block in blocks(audio, sample_rate=sample_rate, channel=channel, track=track):
        samples += np.ascontiguousarray(block, np.float32).data
    return np.frombuffer(samples, np.float32)


def decoded_seconds(audio: Audio, *, sample_rate: int | None = None) -> float:
    """The true length, which a header may misstate or omit. It raises whatever `read` would raise."""
    return sum(map(len, blocks(audio, sample_rate=sample_rate))) / SAMPLE_RATE


def _span(audio: Audio) -> tuple[float, float]:
    if not isinstance(audio, Excerpt):
        return 0.0, math.inf
    duration = math.inf if audio.duration_seconds is None else audio.duration_seconds
    if not (0 <= audio.offset_seconds < math.inf and duration >= 0):
        raise UsageError(f"An offset and a duration are seconds from 0 up, unlike those of {audio}")
    return audio.offset_seconds, audio.offset_seconds + duration


def _within(chunks: Iterable[Chunk], start_seconds: float, end_seconds: float) -> Iterator[Chunk]:
    reached_start = start_seconds in (0, end_seconds)
    for chunk in chunks:
        samples, rate, position, surround = chunk
        first = max(0, round((start_seconds - position) * rate))
        last = round(min((end_seconds - position) * rate, len(samples)))
        if first < last:
            reached_start = True
            is_whole = last - first == len(samples)
            yield chunk if is_whole else Chunk(samples[first:last], rate, position + first / rate, surround)
        if last < len(samples):
            return
    if not reached_start:
        raise AudioError(f"it ends before the offset of {start_seconds:g} s; offsets are in seconds")


def _whole_seconds(chunks: Iterable[Chunk], rate: int) -> Iterator[np.ndarray]:
    """Regroup, so that the mix does not depend on where a decoder happens to end its chunks."""
    pending, count = [], 0
    for chunk in chunks:
        pending.append(chunk.samples)
        count += len(chunk.samples)
        # A clip that is decoded in one chunk stays in one piece, and is not copied.
        if count >= _MIN_BLOCK_SECONDS * rate and len(pending) > 1:
            joined = np.concatenate(pending)
            count %= rate
            yield joined[: len(joined) - count]
            pending = [joined[len(joined) - count :]]
    if count:
        yield np.concatenate(pending) if len(pending) > 1 else pending[0]


def checked(samples: np.ndarray) -> np.ndarray:
    if not -_MAX_AMPLITUDE < samples.min() <= samples.max() < _MAX_AMPLITUDE:
        raise AudioError("some of its samples are NaN, infinite or absurdly large; export it again")
    return samples


def _resampled(mono: Iterable[np.ndarray], rate: int) -> Iterator[np.ndarray]:
    if rate == SAMPLE_RATE:
        yield from mono
        return
    resampler = soxr.ResampleStream(rate, SAMPLE_RATE, 1)
    yield from map(resampler.resample_chunk, mono)
    yield resampler.resample_chunk(np.empty(0, np.float32), last=True)
