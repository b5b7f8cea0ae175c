"""This process's place among those that `torchrun` has started."""

import math
import os
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

_CPU_QUOTA = Path("/sys/fs/cgroup/cpu.max")


def rank() -> int:
    return int(os.environ.get("RANK", 0)) if world_size() > 1 else 0


def world_size() -> int:
    return int(os.environ.get("WORLD_SIZE", 1)) if "RANK" in os.environ else 1


def local_rank() -> int:
    return int(os.environ.get("LOCAL_RANK", 0))


def usable_cores() -> int:
    """The cores that this process may use, shared out among the ranks on this machine."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with suppress(OSError, ValueError):  # A container with a quota still sees all of its host's cores.
        quota, period = map(int, _CPU_QUOTA.read_text().split())
        cores = min(cores, math.ceil(quota / period))
    return max(1, cores // int(os.environ.get("LOCAL_WORLD_SIZE", 1)))


def wait_for_all() -> None:
    """Return once every rank has called this. `torchrun` kills them all as soon as one exits with an error."""
    if world_size() == 1 or os.environ.get("TORCHELASTIC_USE_AGENT_STORE") != "True":
        return
    from torch.distributed import rendezvous

    store, _, _ = next(rendezvous("env://"))
    attempt = os.environ.get("TORCHELASTIC_RESTART_COUNT", "0")
    keys = [f"speechconf/{attempt}/finished/{index}" for index in range(world_size())]
    store.set(keys[rank()], "")
    store.wait(keys, timedelta(days=7))
