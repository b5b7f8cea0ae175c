"""Sorts waveforms into padded batches, and sends those to the device."""

from collections.abc import Iterator, Sequence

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


class Uploader:
    """Copies from pinned memory, so that the host fills the next batch while the device works on this one.

    With `own_stream`, the copy itself overlaps that work as well.
    """

    def __init__(self, device: torch.device, own_stream: bool) -> None:
        self._device, self._pinned = device, device.type == "cuda"
        self._stream = torch.cuda.Stream(device) if own_stream and self._pinned else None

    def __call__(self, waveforms: Sequence[np.ndarray], width: int) -> tuple[Tensor, Tensor]:
        """`(batch, width)` samples and their lengths."""
        padded = torch.empty(len(waveforms), width, pin_memory=self._pinned)
        for row, waveform in zip(padded.numpy(), waveforms, strict=True):
            row[: len(waveform)], row[len(waveform) :] = waveform, 0
        lengths = torch.tensor([len(waveform) for waveform in waveforms], pin_memory=self._pinned)
        return self._sent(padded), self._sent(lengths)

    def _sent(self, tensor: Tensor) -> Tensor:
        if self._stream is None:
            return tensor.to(self._device, non_blocking=True)
        with torch.cuda.stream(self._stream):
            tensor = tensor.to(self._device, non_blocking=True)
        computing = torch.cuda.current_stream(self._device)
        computing.wait_stream(self._stream)
        tensor.record_stream(computing)  # Or a later copy could be given its memory while it is still being read.
        return tensor
