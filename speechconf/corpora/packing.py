"""Decode a corpus once, into WAV shards that training can memory-map."""

import wave
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import count
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, NamedTuple

import numpy as np

from speechconf.audio import SAMPLE_RATE, Excerpt, blocks, probe
from speechconf.corpora.utterance import Utterance
from speechconf.corpora.writing import manifest_lines
from speechconf.errors import AudioError, DataError
from speechconf.system import progress
from speechconf.system.prefetch import prefetch

MANIFEST = "manifest.jsonl"
HEADER_BYTES = 44
MAX_SHARD_BYTES = 2**30
FULL_SCALE = 2**15
# A peak below this would keep fewer than 10 of the 16 bits.
_QUIET_PEAK = 2**-6
# About a minute of float32. The rest of a longer utterance waits on disk.
_BUFFER_BYTES = 2**22


def pack(
    utterances: Sequence[Utterance],
    folder: Path,
    on_problem: Callable[[str], None],
    *,
    threads: int = 1,
    shard_bytes: int = MAX_SHARD_BYTES,
) -> list[Utterance]:
    """Fill `folder` with shards and their manifest, and return the utterances as they are there, in order."""
    capacity = (shard_bytes - HEADER_BYTES) // 2
    packed = []
    with (
        closing(_Shards(folder, capacity)) as shards,
        closing(prefetch(lambda one: _decode(one, folder, capacity), utterances, threads)) as decoded,
        progress.bar("Packing", len(utterances)) as advance,
    ):
        for utterance, future in zip(utterances, decoded, strict=True):
            try:
                audio = shards.append(future.result())
                packed.append(replace(utterance, audio=audio, duration_seconds=audio.duration_seconds))
            except AudioError as error:
                on_problem(f"utterance {utterance.id}: {error}")
            advance(1)
    if not packed:
        raise DataError("None of the audio can be read, so there is nothing to pack.")
    with (folder / MANIFEST).open("w", encoding="utf-8", errors="backslashreplace") as file:
        file.writelines(manifest_lines(packed, folder))
    return packed


class _Decoded(NamedTuple):
    """An utterance's float32 samples, and the gain that fits them into 16 bits."""

    buffer: IO[bytes]
    samples: int
    gain: float


def _decode(utterance: Utterance, folder: Path, capacity: int) -> _Decoded:
    if utterance.may_end_early and utterance.duration_seconds:
        utterance = utterance.within(probe(utterance.audio).duration_seconds)
    audio = utterance.audio
    with ExitStack() as on_error:
        buffer = on_error.enter_context(SpooledTemporaryFile(_BUFFER_BYTES, dir=str(folder)))
        samples, peak, is_16_bit = 0, 0.0, True
        for block in blocks(audio):
            if (samples := samples + len(block)) > capacity:
                raise AudioError(
                    f"{audio.path} is longer than the {capacity / SAMPLE_RATE / 3600:.1f} hours that a shard holds. "
                    "Split it into utterances."
                )
            peak = max(peak, float(np.abs(block).max()))
            is_16_bit = is_16_bit and np.array_equal(_quantized(block, 1), block * FULL_SCALE)
            buffer.write(block.tobytes())
        if not samples:
            raise AudioError(f"{audio.path} has no samples there. Correct the entry, or remove it.")
        on_error.pop_all()
    # The gain is one number an utterance, so only the level changes.
    gain = 1.0 if is_16_bit else min(max(peak, _QUIET_PEAK), 1 - 1 / FULL_SCALE) / peak
    return _Decoded(buffer, samples, gain)


def _quantized(samples: np.ndarray, gain: float) -> np.ndarray:
    # In float64, since the gain for the faintest float32 audio is itself beyond float32.
    scaled = samples * FULL_SCALE if gain == 1 else samples.astype(np.float64) * (gain * FULL_SCALE)
    return np.rint(scaled).clip(-FULL_SCALE, FULL_SCALE - 1).astype(np.int16)


class _Shards:
    """Numbered WAV files of at most `capacity` samples. No utterance is divided between two."""

    def __init__(self, folder: Path, capacity: int) -> None:
        self._paths = (folder / f"shard-{number:05}.wav" for number in count())
        self._capacity = capacity
        self._file: wave.Wave_write | None = None

    def append(self, decoded: _Decoded) -> Excerpt:
        if self._file is None or self._file.tell() + decoded.samples > self._capacity:
            self.close()
            self._path = next(self._paths)
            self._file = wave.open(str(self._path), "wb")  # noqa: SIM115 - It stays open for the next utterance.
            self._file.setparams((1, 2, SAMPLE_RATE, 0, "NONE", ""))
        offset = self._file.tell()
        with decoded.buffer as buffer:
            buffer.seek(0)
            while block := buffer.read(_BUFFER_BYTES):
                self._file.writeframesraw(_quantized(np.frombuffer(block, np.float32), decoded.gain).tobytes())
        return Excerpt(self._path, offset / SAMPLE_RATE, decoded.samples / SAMPLE_RATE)

    def close(self) -> None:
        if self._file:
            self._file.close()
