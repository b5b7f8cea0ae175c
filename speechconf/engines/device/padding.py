"""Sorts waveforms into padded batches, and sends those to the device."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor


def similar_lengths(lengths: Sequence[int], max_samples: int, max_padding_samples: int) -> Iterator[list[int]]:
    """Indices, longest first, in batches of at most `max_samples` once padded.

    A batch also ends where its padding would pass `max_padding_samples`, which is about what one more batch costs.
    """
    group: list[int] = []
    padding = 0
    for index in sorted(range(len(lengths)), key=lambda index: -lengths[index]):
        widest = lengths[group[0] if group else index]
        padding += widest - lengths[index]
        if group and ((len(group) + 1) * widest > max_samples or padding > max_padding_samples):
            yield group
            group, padding = [], 0
        group.append(index)
    if group:
        yield group


def padded(rows: Sequence[Any], width: int, dtype: torch.dtype, pinned: bool) -> tuple[Tensor, Tensor]:
    """`(rows, at least width)` with zeros at the ends, and the lengths."""
    lengths = [len(row) for row in rows]
    table = torch.empty(len(rows), max(width, *lengths), dtype=dtype, pin_memory=pinned)
    for place, row in zip(table.numpy(), rows, strict=True):
        place[: len(row)], place[len(row) :] = row, 0
    return table, torch.tensor(lengths, pin_memory=pinned)


class Uploader:
    """Copies from pinned memory, so that the host fills the next batch while the device works on this one.

    With `own_stream`, the copy itself overlaps that work as well.
    """

    def __init__(self, device: torch.device, own_stream: bool) -> None:
        self._device, self._pinned = device, device.type == "cuda"
        self._stream = torch.cuda.Stream(device) if own_stream and self._pinned else None

    def __call__(self, waveforms: Sequence[np.ndarray], width: int) -> tuple[Tensor, Tensor]:
        """`(batch, width)` samples and their lengths."""
        samples, lengths = padded(waveforms, width, torch.float32, self._pinned)
        return self._sent(samples), self._sent(lengths)

    def _sent(self, tensor: Tensor) -> Tensor:
        if self._stream is None:
            return tensor.to(self._device, non_blocking=True)
        with torch.cuda.stream(self._stream):
            tensor = tensor.to(self._device, non_blocking=True)
        computing = torch.cuda.current_stream(self._device)
        computing.wait_stream(self._stream)
        tensor.record_stream(computing)  # Or a later copy could be given its memory while it is still being read.
        return tensor
