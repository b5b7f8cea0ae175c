"""Batches the waveforms of all of a model's callers, and runs the batches on its threads."""

import os
import threading
import time
import weakref
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from enum import Enum, auto
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from speechconf.engines import Engine
from speechconf.engines.heads import Head
from speechconf.errors import UsageError
from speechconf.search.beam import Beam

_SCHEDULERS: "weakref.WeakSet[Scheduler]" = weakref.WeakSet()
# Callers that have just been answered tend to call again. A worker waits for them, for this share of its batch's time.
_LINGER_SHARE = 0.05


class Priority(Enum):
    LONE = auto()
    """Most of a short call. It is urgent, and takes every core if the model is idle."""
    URGENT = auto()
    """Part of a short call, which never waits for a batch of a long job."""
    RETRY = auto()
    """Part of a long job that holds up later results, and so goes before the rest."""
    BULK = auto()

    @property
    def is_urgent(self) -> bool:
        return self in (Priority.LONE, Priority.URGENT)


class _Request(NamedTuple):
    samples: np.ndarray
    beam: Beam | None
    priority: Priority
    number: int
    future: Future[Any]


class _Batch(NamedTuple):
    requests: list[_Request]
    alone: bool = False


class Scheduler:
    """One for each loaded model. Its threads end when nothing waits, so an idle model can be dropped or forked."""

    def __init__(self, engine: Engine, head: Head) -> None:
        self.engine, self._head = engine, head
        self._lock = threading.Condition()
        self._urgent: deque[_Request] = deque()
        self._bulk: deque[_Request] = deque()
        self._running: dict[int, _Batch] = {}
        self._numbers, self._holds, self._is_broken = count(), 0, False
        _SCHEDULERS.add(self)

    def submit(self, samples: np.ndarray, beam: Beam | None = None, priority: Priority = Priority.BULK) -> Future[Any]:
        """What the head makes of the samples. Any thread may call this, and may cancel what has not started."""
        request = _Request(samples, beam, priority, next(self._numbers), Future())
        with self.together():
            queue = self._urgent if priority.is_urgent else self._bulk
            queue.insert(0 if priority is Priority.RETRY else len(queue), request)
            self._lock.notify_all()
        return request.future

    @contextmanager
    def together(self) -> Iterator[None]:
        """No batch starts within this block, so what is submitted there is shared out evenly. Keep it short."""
        if self._is_broken:
            raise UsageError("This process was forked while the model was decoding. Load it again in this process.")
        with self._lock:
            self._holds += 1
            try:
                yield
            finally:
                self._holds -= 1
                if not self._holds:
                    self._start(self._next_batches())

    def priority_of_call(self, sizes: Sequence[int]) -> Priority:
        """For a short call that has windows of these sizes, and no more."""
        return Priority.LONE if self._is_lopsided(sizes) else Priority.URGENT

    def _is_lopsided(self, sizes: Sequence[int]) -> bool:
        """Whether one is so much of the whole that the other workers would soon be idle."""
        return sum(sizes) < 0.75 * self.engine.workers * max(sizes, default=0)

    def _next_batches(self) -> list[_Batch]:
        """One for each free worker, from the queue that has waited longest."""
        running, workers = self._running.values(), self.engine.workers
        queues = sorted(filter(None, (self._urgent, self._bulk)), key=lambda queue: queue[0].number)
        if not queues or any(batch.alone for batch in running):
            return []
        is_lone = not running and not self._bulk and all(request.priority is Priority.LONE for request in self._urgent)
        if is_lone and self._is_lopsided([len(request.samples) for request in self._urgent]):
            return self._registered([_Batch([self._urgent.popleft() for _ in range(len(self._urgent))], True)])
        batches: list[_Batch] = []
        for queue in queues:
            if (free := workers - len(running)) > 0:
                batches += self._registered(self._taken(queue, free))
        # A long job's batch takes seconds, so urgent requests get one more thread, which shares the cores with it.
        if self._urgent and len(running) == workers and not all(b.requests[0].priority.is_urgent for b in running):
            batches += self._registered(self._taken(self._urgent, 1))
        return batches

    def _taken(self, queue: deque[_Request], free: int) -> list[_Batch]:
        """The free workers' share of the work that is left, so that all finish a job together."""
        running = [batch.requests for batch in self._running.values()]
        # A batch is half done on average, but the callers of short calls come back with as much again.
        left = _samples(queue) + sum(_samples(one) / (1 if one[0].priority is Priority.LONE else 2) for one in running)
        room = free * min(self.engine.batch_samples, left / self.engine.workers)
        taken: list[_Request] = []
        while queue and (room > 0 or not taken):
            taken.append(queue.popleft())
            room -= len(taken[-1].samples)
        batches, totals = [_Batch([]) for _ in range(free)], [0] * free
        for request in sorted(taken, key=lambda request: -len(request.samples)):
            lightest = totals.index(min(totals))
            batches[lightest].requests.append(request)
            totals[lightest] += len(request.samples)
        return [batch for batch in batches if batch.requests]

    def _registered(self, batches: list[_Batch]) -> list[_Batch]:
        self._running |= {id(batch): batch for batch in batches}
        return batches

    def _start(self, batches: Sequence[_Batch]) -> None:
        for batch in batches:
            threading.Thread(target=self._work, args=([batch],), name="speechconf", daemon=False).start()

    def _work(self, batches: list[_Batch]) -> None:
        while batches:
            batch = batches.pop()
            wanted = [request for request in batch.requests if request.future.set_running_or_notify_cancel()]
            start = time.monotonic()
            self._decode(wanted, batch.alone)
            with self._lock:
                if not (batch.alone or self._bulk):
                    self._linger(sum(r.priority is Priority.LONE for r in wanted), time.monotonic() - start)
                del self._running[id(batch)]
                batches = self._next_batches()
                self._start(batches[1:])
                del batches[1:]

    def _linger(self, callers: int, batch_seconds: float) -> None:
        expected = len(self._urgent) + callers
        self._lock.wait_for(lambda: callers < 2 or len(self._urgent) >= expected, _LINGER_SHARE * batch_seconds)

    def _decode(self, requests: list[_Request], alone: bool) -> None:
        if not requests:
            return
        try:
            results = self._head.decode(self.engine, [r.samples for r in requests], [r.beam for r in requests], alone)
        except BaseException as error:
            for request in requests:  # One at a time, so that the error reaches only the caller that it belongs to.
                if len(requests) == 1:
                    request.future.set_exception(error)
                else:
                    self._decode([request._replace(beam=request.beam and request.beam.restarted())], alone)
        else:
            for request, result in zip(requests, results, strict=True):
                request.future.set_result(result)

    def _after_fork(self) -> None:
        """A thread that was within the engine is gone, and may have held its locks."""
        is_busy = any(not request.future.done() for batch in self._running.values() for request in batch.requests)
        self._is_broken |= is_busy
        self._lock, self._holds = threading.Condition(), 0
        for waiting in self._urgent, self._bulk, self._running:
            waiting.clear()


def _samples(requests: Sequence[_Request]) -> int:
    return sum(len(request.samples) for request in requests)


def _after_fork() -> None:
    for scheduler in _SCHEDULERS:
        scheduler._after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
