"""This process's place among those that `torchrun` or Slurm's `srun` has started, and how they meet."""

import gc
import math
import os
import re
import signal
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

from speechconf.errors import SpeechconfError, UsageError

if TYPE_CHECKING:
    from torch.distributed import Store

# Takes this rank's value, and gives every rank's, in order of rank.
type Gather = Callable[[Any], list[Any]]

# Slurm can send SIGUSR1 before a job's time is up. Windows has no such signal.
STOP_SIGNALS = [number for number in signal.Signals if number.name in ("SIGINT", "SIGTERM", "SIGUSR1")]
_CPU_QUOTA, _TERMINAL = Path("/sys/fs/cgroup/cpu.max"), Path("/dev/tty")
_TIMEOUT, _LONG_TIMEOUT = timedelta(minutes=30), timedelta(days=7)
_PORTS = range(20000, 29000)  # Below those that the system hands out, and torchrun's 29400 and 29500.


def rank() -> int:
    return _number("SLURM_PROCID" if _under_srun() else "RANK", 0) if world_size() > 1 else 0


def world_size() -> int:
    if _under_srun():
        return _number("SLURM_STEP_NUM_TASKS", 1)
    return _number("WORLD_SIZE", 1) if "RANK" in os.environ else 1


def local_rank() -> int:
    return _number("SLURM_LOCALID" if _under_srun() else "LOCAL_RANK", 0)


def usable_cores() -> int:
    """The cores that this process may use, shared out among the ranks on this machine."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with suppress(OSError, ValueError):  # A container with a quota still sees all of its host's cores.
        quota, period = map(int, _CPU_QUOTA.read_text().split())
        cores = min(cores, math.ceil(quota / period))
    if _under_srun():  # Slurm may or may not have bound each task to cores of its own.
        return max(1, min(cores, _number("SLURM_CPUS_ON_NODE", cores) // _tasks_on_node()))
    return max(1, cores // _number("LOCAL_WORLD_SIZE", 1))


@contextmanager
def connected(backend: str = "gloo") -> Iterator[Gather]:
    """Open torch's process group if there are other ranks. It gives a gather that waits for days, unless one dies."""
    if world_size() == 1:
        yield lambda value: [value]
        return
    from torch import distributed

    def gather(value: Any) -> list[Any]:
        values = [None] * world_size()
        distributed.all_gather_object(values, value, patient)
        return values

    try:
        distributed.init_process_group(backend, store=_store(), rank=rank(), world_size=world_size(), timeout=_TIMEOUT)
        patient: Any = distributed.new_group(backend="gloo", timeout=_LONG_TIMEOUT)
        yield gather
        # None of this follows an error, when the others may be waiting in another collective.
        gather(None)  # A launcher would kill the first rank while it writes, should another end badly.
    except RuntimeError as error:
        if not isinstance(error, distributed.DistError) and "gloo" not in str(error):
            raise
        raise SpeechconfError(
            f"Rank {rank()} lost another rank, whose own message may say why. "
            f"Run the same command on every machine to resume. ({str(error).splitlines()[0]})"
        ) from error
    # These and DistributedDataParallel keep the group's threads alive, and one that outlives Python aborts the process.
    patient = None
    gc.collect()
    distributed.destroy_process_group()


def wait_for_all() -> None:
    """Return once every rank has called this. `torchrun` kills them all as soon as one exits with an error."""
    if world_size() > 1 and os.environ.get("TORCHELASTIC_USE_AGENT_STORE") == "True":
        store, attempt = _store(), os.environ.get("TORCHELASTIC_RESTART_COUNT", "0")
        keys = [f"speechconf/{attempt}/finished/{index}" for index in range(world_size())]
        store.set(keys[rank()], "")
        store.wait(keys, _LONG_TIMEOUT)


def _store() -> "Store":
    from torch.distributed import TCPStore, rendezvous

    if not _under_srun():
        if not {"MASTER_ADDR", "MASTER_PORT"} <= os.environ.keys():
            raise UsageError("The ranks cannot find each other. Set MASTER_ADDR and MASTER_PORT, or use torchrun.")
        return next(rendezvous("env://", timeout=_TIMEOUT))[0]
    (host, port), listener = _srun_address(), None
    if rank() == 0 and host == "127.0.0.1":  # torch would listen on every interface.
        try:
            listener = socket.create_server((host, port)).detach()
        except OSError as error:
            raise UsageError(f"The ranks cannot meet on port {port}: {error.strerror}. Set MASTER_PORT.") from None
    return TCPStore(host, port, world_size(), rank() == 0, _TIMEOUT, master_listen_fd=listener)


def _srun_address() -> tuple[str, int]:
    """The step's first node, and a port that other jobs and steps on it are unlikely to take."""
    # A list is like `gpu[07-09,12],big1`.
    first = re.sub(r"\[(\d+)[^]]*]", r"\1", os.environ.get("SLURM_STEP_NODELIST", "")).partition(",")[0]
    host = os.environ.get("MASTER_ADDR") or (first if _number("SLURM_STEP_NUM_NODES", 1) > 1 else "127.0.0.1")
    port = _PORTS[(_number("SLURM_JOB_ID", 0) * 101 + _number("SLURM_STEP_ID", 0)) % len(_PORTS)]
    return host, _number("MASTER_PORT", port)


def _under_srun() -> bool:
    """Whether Slurm has started several copies of this command. `srun torchrun` has torchrun's ranks instead."""
    variables = os.environ
    # An sbatch script and an salloc shell have SLURM_NTASKS and SLURM_PROCID too, but are not a step of several tasks.
    if _number("SLURM_STEP_NUM_TASKS", 1) == 1 or variables.get("WORLD_SIZE") == "1":
        return False
    if "RANK" in variables and "WORLD_SIZE" in variables:
        return False
    if _number("SLURM_PROCID", 0) > 0:
        return True
    # A script that was submitted from within a step inherits the step's variables, but is alone on its node.
    if _tasks_on_node() == 1 and not re.match(r"1\b", variables.get("SLURM_STEP_TASKS_PER_NODE", "1")):
        return False
    # What is typed into the shell of `srun --pty` runs once, however many tasks were asked for.
    if "SLURM_PTY_PORT" in variables and _number("SLURM_TASK_PID", 0) != os.getpid():
        with suppress(OSError), _TERMINAL.open("rb"):
            return False
    return True


def _tasks_on_node() -> int:
    return os.environ.get("SLURM_GTIDS", "").count(",") + 1


def _number(name: str, default: int) -> int:
    try:
        return int(os.environ.get(name) or default)
    except ValueError:
        raise UsageError(f"The variable {name} must be a whole number, not {os.environ[name]!r}.") from None
