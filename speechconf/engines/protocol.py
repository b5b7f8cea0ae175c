"""What a search or a recogniser may ask of a model, whichever runtime computes it."""

from collections.abc import Sequence
from typing import Protocol, runtime_checkable

import numpy as np

from speechconf.config import TdtConfig
from speechconf.results import Token
from speechconf.search.tdt import Transducer

# The longest waveform that an engine encodes: 40 s. Position keys are tabulated up to it.
MAX_SAMPLES = 640_000


class Engine(Transducer, Protocol):
    """Every method may be called from `workers` threads at once. No row of a batch affects another."""

    description: str
    """The runtime, device and precision, for people to read."""
    workers: int
    """How many batches to keep in flight."""
    batch_samples: int
    """How much audio one batch should hold."""

    def encode(self, waveforms: Sequence[np.ndarray], *, alone: bool = False) -> list[np.ndarray]:
        """The head's float32 output for each 16 kHz waveform of 160 to `MAX_SAMPLES` samples.

        That is `(frames, outputs)`: log-probabilities for CTC, the joint's input for a transducer, and a single
        row for a head that pools. `alone` says that no other batch is running, so this one may use every core.
        """


@runtime_checkable
class DeviceEngine(Protocol):
    """An engine that also decodes greedily where it computes, so that no log-probabilities leave its device."""

    readers: int
    """How many threads should read and cut recordings for it. None do where it needs the cores itself."""

    def expect(self, seconds: float | None) -> None:
        """A job with this much audio starts, if that is known."""

    def greedy_ctc(self, waveforms: Sequence[np.ndarray], blank: int) -> list[list[Token]]:
        """What `ctc_greedy` would find in the output of `encode`."""

    def greedy_tdt(self, waveforms: Sequence[np.ndarray], config: TdtConfig) -> list[list[Token]]:
        """What `tdt_greedy` would find in the output of `encode`."""
