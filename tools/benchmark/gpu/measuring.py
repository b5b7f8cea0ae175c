"""Time, memory and the card's own limit."""

import gc
import statistics
import time
import traceback
from collections.abc import Callable, Iterable
from functools import cache
from itertools import pairwise

import torch

from speechconf.audio import SAMPLE_RATE
from speechconf.config import EncoderConfig
from tools.benchmark import Result, Results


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

    def figures(self, audio_seconds: float, flops_an_audio_second: float) -> Result:
        """The warm-up is what the first passes took beyond the usual."""
        rtfx, warm_up = audio_seconds / self.seconds, self._marks[self.WARM_UPS] - self._marks[0]
        figures = {"rtfx": rtfx, "warm_up_seconds": max(0, warm_up - self.WARM_UPS * self.seconds)}
        if self._device.type == "cuda":
            figures["peak_gib"] = torch.cuda.max_memory_allocated(self._device) / 2**30
            figures["matrix_share"] = flops_an_audio_second * rtfx / _matrix_rate(self._device)
        return figures


def side_by_side(chosen: Iterable[str], systems: dict[str, Callable[[str], Results]]) -> Results:
    """The chosen systems' results, each from an empty card. The peers go first, so that ours come with ratios."""
    peers = {}
    for name in sorted(filter(systems.__contains__, chosen), key=lambda name: name.startswith("speechconf")):
        torch.compiler.reset()
        gc.collect()
        torch.cuda.empty_cache()
        try:
            for result in systems[name](name):
                if name.startswith("speechconf"):
                    result |= {f"ratio_to_{peer}": result["rtfx"] / rtfx for peer, rtfx in peers.items()}
                elif "rtfx" in result:
                    peers[name] = result["rtfx"]
                yield {"system": name} | result
        except Exception as error:  # The other systems still get their turn.
            traceback.print_exc()
            yield {"system": name, "failed": repr(error)[:300]}


def block_flops(encoder: EncoderConfig) -> float:
    """Of the blocks' linear layers, forward, for a second of audio. Padding and attention earn no credit."""
    weights = encoder.layers * encoder.width * (4 * encoder.feed_forward_width + 7 * encoder.width)
    return 2 * weights * SAMPLE_RATE / encoder.frame_samples


@cache
def _matrix_rate(device: torch.device) -> float:
    """FLOP/s in bfloat16, for a feed-forward layer's product on a large batch."""
    x, weight = (torch.randn(rows * 1024, 1024, device=device, dtype=torch.bfloat16) for rows in (16, 4))
    laps, count = Laps(device, repeats=3), 50
    laps.run(lambda: [(x @ weight.T).shape for _ in range(count)])
    return count * 2 * len(x) * weight.numel() / laps.seconds
