"""The processes that train together. One process is a group too."""

import gc
import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch
from torch import Tensor, distributed

from speechconf.engines.choice import fast_paths
from speechconf.errors import TrainingError
from speechconf.system import progress, ranks


@dataclass(frozen=True)
class Group:
    device: torch.device
    rank: int = 0
    size: int = 1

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
        """Collect SIGINT and SIGTERM, to stop between steps. Without other ranks, a second Ctrl-C stops at once."""
        received: list[int] = []

        def collect(number: int, _: object) -> None:
            if number == signal.SIGINT and signal.SIGINT in received and self.size == 1:
                raise KeyboardInterrupt
            received.append(number)

        with ExitStack() as handlers:
            for number in signal.SIGINT, signal.SIGTERM:
                handlers.callback(signal.signal, number, signal.signal(number, collect))
            yield received


@contextmanager
def process_group(device: torch.device) -> Iterator[Group]:
    """Join the other ranks that `torchrun` has started, if there are any."""
    if device.type == "cuda":
        torch.cuda.set_device(device)
    if ranks.world_size() == 1:
        yield Group(device)
        return
    # What the hosts agree on among themselves goes through gloo, and so does not wait for the GPUs.
    backend = "cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo"
    distributed.init_process_group(backend, timeout=timedelta(minutes=30))
    try:
        yield Group(device, ranks.rank(), ranks.world_size())
    except RuntimeError as error:
        if not isinstance(error, distributed.DistError) and "gloo" not in str(error):
            raise
        raise TrainingError(
            f"Rank {ranks.rank()} lost another rank, whose own message may say why. "
            f"Run the same command on every machine to resume. ({str(error).splitlines()[0]})"
        ) from error
    # None of this follows an error, when the others may be waiting in another collective.
    distributed.barrier()  # torchrun would kill the first rank while it writes, should another end badly.
    # DistributedDataParallel keeps the group's threads alive, and one that outlives Python aborts the process.
    gc.collect()
    distributed.destroy_process_group()
