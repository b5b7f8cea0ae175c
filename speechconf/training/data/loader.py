"""Reads and prefetches batches in threads. Decoding and copying release the GIL."""

import mmap
import os
import struct
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from speechconf.audio import SAMPLE_RATE, Excerpt, read
from speechconf.corpora.packing import FULL_SCALE, HEADER_BYTES
from speechconf.corpora.utterance import ends_early
from speechconf.engines.device.padding import padded
from speechconf.errors import AudioError
from speechconf.system.prefetch import prefetch
from speechconf.training.data.dataset import TrainingSet
from speechconf.training.data.fingerprints import selection
from speechconf.training.data.sampler import Rows
from speechconf.training.objectives.protocol import Targets

# What follows the size in the plain header of a 16 kHz mono 16-bit WAV, as `speechconf pack` writes it.
_SHARD_FORMAT = b"WAVEfmt " + struct.pack("<IHHIIHH", 16, 1, 1, SAMPLE_RATE, 2 * SAMPLE_RATE, 2, 16) + b"data"
# A map otherwise holds a file descriptor, and macOS allows a process only 256.
_MAP_OPTIONS: dict[str, Any] = {"trackfd": False} if os.name == "posix" and sys.version_info >= (3, 13) else {}


@dataclass(frozen=True)
class Batch:
    """One forward pass. A row whose audio is missing has no length, and counts for nothing."""

    waveforms: Tensor
    """`(batch, samples)`, in float32, or in int16 until it is on the device."""
    lengths: Tensor
    targets: Targets
    problems: list[str]

    def on(self, device: torch.device) -> tuple[Tensor, Tensor]:
        waveforms = self.waveforms.to(device, non_blocking=True)
        if not waveforms.is_floating_point():
            waveforms = waveforms * (1 / FULL_SCALE)
        return waveforms, self.lengths.to(device, non_blocking=True)


def load_batch(corpus: TrainingSet, rows: Rows, pinned: bool = False) -> Batch:
    clips, loaded, problems = [], [], []
    for index in rows.indices:
        audio = corpus.audio(index)
        try:
            clip, stated = read_clip(audio), corpus.samples[index]
            if corpus.may_end_early[index] and ends_early(stated / SAMPLE_RATE, len(clip) / SAMPLE_RATE):
                clip = clip[:stated]  # Only now is the file's length known.
            if not corpus.min_samples[index] <= len(clip) <= 1.25 * corpus.samples[index] + SAMPLE_RATE:
                raise AudioError(
                    f"{audio.path}{selection(audio)} lasts {len(clip) / SAMPLE_RATE:.2f} s, and the corpus says "
                    f"{corpus.samples[index] / SAMPLE_RATE:.2f} s"
                )
        except AudioError as error:
            problems.append(str(error))
        else:
            clips.append(clip)
            loaded.append(int(index))
    # A rank with nothing to do still takes part in the exchange of gradients.
    targets = [corpus.target(index) for index in loaded] or [[]]
    batch = batch_of(clips or [np.zeros(0, np.int16)], rows.width, targets, problems, pinned)
    return replace(batch, targets=replace(batch.targets, utterances=tuple(loaded)))


def batch_of(
    clips: Sequence[np.ndarray], width: int, targets: Sequence[Sequence[int]], problems: list[str], pinned: bool = False
) -> Batch:
    narrow = all(clip.dtype == np.int16 for clip in clips)
    clips = [clip / np.float32(FULL_SCALE) if clip.dtype == np.int16 and not narrow else clip for clip in clips]
    waveforms, lengths = padded(clips, width, torch.int16 if narrow else torch.float32, pinned)
    return Batch(waveforms, lengths, Targets(*padded(targets, 1, torch.int64, pinned)), problems)


def read_clip(audio: Excerpt) -> np.ndarray:
    """int16 straight from a packed shard, or float32 from any other file."""
    if audio.duration_seconds is None or audio.member or audio.channel or (shard := _mapped(audio.path)) is None:
        return read(audio)
    start = round(audio.offset_seconds * SAMPLE_RATE)
    return shard[start : start + round(audio.duration_seconds * SAMPLE_RATE)]


@lru_cache(maxsize=256 if _MAP_OPTIONS else 64)
def _mapped(path: Path) -> np.ndarray | None:
    try:
        with path.open("rb") as file:
            header = file.read(HEADER_BYTES)
            if header[8:40] != _SHARD_FORMAT or not (samples := int.from_bytes(header[40:], "little") // 2):
                return None
            pages = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ, **_MAP_OPTIONS)
            return np.frombuffer(pages, "<i2", samples, HEADER_BYTES)
    except (OSError, ValueError):  # The decoder will say what is wrong.
        return None


def prefetched[T, R](load: Callable[[T], R], jobs: Iterable[T], workers: int) -> Iterator[R]:
    """`map(load, jobs)`, kept a few results ahead."""
    return (future.result() for future in prefetch(load, jobs, workers)) if workers else map(load, jobs)
