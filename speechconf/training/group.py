"""The processes that train together. One process is a group too."""

import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, distributed

from speechconf.engines.choice import fast_paths
from speechconf.system import progress, ranks


@dataclass(frozen=True)
class Group:
    device: torch.device
    rank: int = 0
    size: int = 1
    gather_patiently: ranks.Gather = lambda value: [value]
    """Like `gather`, for a wait that may take hours."""

    @property
    def is_main(self) -> bool:
        """Whether this is the one rank that writes files and messages."""
        return self.rank == 0

    @property
    def fast_paths(self) -> frozenset[str]:
        return fast_paths() if self.device.type == "cuda" else frozenset()

    def note(self, message: str) -> None:
        if self.is_main:
            progress.note(message)

    def sum(self, values: Tensor) -> Tensor:
        if self.size > 1:
            distributed.all_reduce(values)
        return values

    def gather[T](self, value: T) -> list[T]:
        """Every rank's value, in order of rank."""
        values: list[Any] = [value] * self.size
        if self.size > 1:
            distributed.all_gather_object(values, value)
        return values

    @contextmanager
    def deferring_signals(self) -> Iterator[list[int]]:
        """Collect the signals, to stop between steps. Without other ranks, a second Ctrl-C stops at once."""
        received: list[int] = []

        def collect(number: int, _: object) -> None:
            if number == signal.SIGINT and signal.SIGINT in received and self.size == 1:
                raise KeyboardInterrupt
            received.append(number)

        with ExitStack() as handlers:
            for number in ranks.STOP_SIGNALS:
                handlers.callback(signal.signal, number, signal.signal(number, collect))
            yield received


@contextmanager
def process_group(device: torch.device) -> Iterator[Group]:
    """Join the other ranks, if there are any."""
    if device.type == "cuda":
        torch.cuda.set_device(device)
    # What the hosts agree on among themselves goes through gloo, and so does not wait for the GPUs.
    with ranks.connected("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo") as gather:
        yield Group(device, ranks.rank(), ranks.world_size(), gather)
