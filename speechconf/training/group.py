"""The processes that train together. One process is a group too."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed

from speechconf import progress, ranks

T = TypeVar("T")


@dataclass(frozen=True)
class Group:
    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        """Whether this is the one rank that writes files and messages."""
        return self.rank == 0

    def note(self, message: str) -> None:
        if self.leads:
            progress.note(message)

    def sum(self, values: Tensor) -> Tensor:
        if self.size > 1:
            distributed.all_reduce(values)
        return values

    def gather(self, value: T) -> list[T]:
        """Every rank's value, in order of rank."""
        values: list[Any] = [value] * self.size
        if self.size > 1:
            distributed.all_gather_object(values, value)
        return values


@contextmanager
def joined(device: torch.device) -> Iterator[Group]:
    """Join the other ranks that `torchrun` has started, if there are any."""
    if device.type == "cuda":
        torch.cuda.set_device(device)
    if ranks.world_size() == 1 or distributed.is_initialized():
        yield Group(device, ranks.rank(), ranks.world_size())
        return
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=timedelta(minutes=30))
    yield Group(device, ranks.rank(), ranks.world_size())
    # After an error the others may be waiting in a collective, and so would this.
    distributed.destroy_process_group()
