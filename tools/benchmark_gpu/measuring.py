"""Time, memory and the card's own limit."""

import gc
import statistics
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise

import torch

from speechconf.audio import SAMPLE_RATE
from speechconf.config import EncoderConfig

SYSTEMS = ["speechconf", "speechconf-fast", "transformers", "transformers-compiled", "torchaudio"]
Results = Iterator[tuple[str, dict]]


class Laps:
    """Times passes over the same audio. The first `WARM_UPS` meet every shape, and only the rest count."""

    WARM_UPS = 2

    def __init__(self, device: torch.device, repeats: int) -> None:
        self._device, self._count, self._marks = device, self.WARM_UPS + repeats, []
        if device.type == "cuda":
            torch.cuda.reset_peak_memory_stats(device)
        self.mark()

    def mark(self) -> None:
        if self._device.type == "cuda":
            torch.cuda.synchronize(self._device)
        self._marks.append(time.perf_counter())

    @property
    def finished(self) -> bool:
        return len(self._marks) > self._count

    def run(self, one_pass: Callable[[], object]) -> object:
        """The last pass's result."""
        while not self.finished:
            result = one_pass()
            self.mark()
        return result

    @property
    def seconds(self) -> float:
        return statistics.median(end - start for start, end in pairwise(self._marks[self.WARM_UPS :]))

    def figures(self, audio_seconds: float, flops_an_audio_second: float) -> dict:
        """The warm-up is what the first passes took beyond the usual."""
        return {
            "rtfx": audio_seconds / self.seconds,
            "flops": flops_an_audio_second * audio_seconds / self.seconds,
            "warm_up_seconds": max(0, self._marks[self.WARM_UPS] - self._marks[0] - self.WARM_UPS * self.seconds),
            "peak_bytes": torch.cuda.max_memory_allocated(self._device) if self._device.type == "cuda" else None,
        }


def each(chosen: Iterable[str], systems: dict[str, Callable[[str], Results]]) -> Results:
    """The results of the chosen systems, each on an empty card. One that fails does not cost the others theirs."""
    for name in filter(systems.__contains__, chosen):
        torch.compiler.reset()
        gc.collect()
        torch.cuda.empty_cache()
        try:
            yield from systems[name](name)
        except Exception as error:
            traceback.print_exc()
            yield name, {"failed": repr(error)[:300]}


def block_flops(encoder: EncoderConfig) -> float:
    """Of the blocks' linear layers, forward, for a second of audio. Padding and attention earn no credit."""
    weights = encoder.layers * encoder.width * (4 * encoder.feed_forward_width + 7 * encoder.width)
    return 2 * weights * SAMPLE_RATE / encoder.frame_samples


def matrix_rate(device: torch.device, width: int) -> float:
    """FLOP/s in bfloat16, for a feed-forward layer's product on a large batch."""
    x, weight = (torch.randn(rows * width, width, device=device, dtype=torch.bfloat16) for rows in (16, 4))
    laps, count = Laps(device, repeats=3), 50 if device.type == "cuda" else 1
    laps.run(lambda: [(x @ weight.T).shape for _ in range(count)])
    return count * 2 * len(x) * weight.numel() / laps.seconds
