"""One recording on its way through a model."""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from speechconf.pipeline.assembler import Decoding
from speechconf.pipeline.scheduler import Priority, Scheduler
from speechconf.pipeline.segmenter import Window


class AnySegmenter(Protocol):
    """See `Segmenter`."""

    def push(self, samples: np.ndarray) -> list[Window]: ...

    def finish(self) -> list[Window]: ...


class AnyAssembler[Part](Protocol):
    """See `Assembler`."""

    def decode(self, window: Window) -> Decoding[Any]: ...

    def settle(self, window: Window, decoded: Any, /, is_last: bool) -> list[Part]: ...


class Backlog:
    """The audio that one caller has submitted and not taken back. `changed` is notified as each window is decoded."""

    def __init__(self, batch_samples: int, workers: int) -> None:
        self.changed = threading.Condition()
        self._undecoded = self._unsettled = 0
        self._limit = 2 * workers * batch_samples  # Each worker has one batch, and one in reserve.
        self._least = batch_samples // 256  # Windows that hold nothing must not pile up either.

    @property
    def has_room(self) -> bool:
        # A decoded window holds only its words, so more of those may wait behind one that is being retried.
        return self._undecoded < self._limit and self._unsettled < 4 * self._limit

    def count(self, window: Window, undecoded: int = 0, unsettled: int = 0) -> None:
        with self.changed:
            self._undecoded += undecoded * len(window.samples)
            self._unsettled += unsettled * max(self._least, len(window.samples))
            if undecoded < 0:
                self.changed.notify()


class _Decoding:
    """Takes one window through the assembler's attempts. All but the first are submitted by the scheduler's threads."""

    def __init__(self, window: Window, steps: Decoding[Any], scheduler: Scheduler, backlog: Backlog) -> None:
        # Settling needs the window's length but not its samples, and may have to wait for an earlier window.
        self.window = replace(window, samples=np.broadcast_to(np.float32(0), len(window.samples)), powers=None)
        self.result: Future[Any] = Future()
        self.backlog = backlog
        self._steps, self._scheduler, self._is_cancelled = steps, scheduler, False
        self._requests: list[Future[Any]] = []
        backlog.count(window, undecoded=1, unsettled=1)

    def advance(self, priority: Priority) -> None:
        """Give the assembler its answers, and submit what it asks for next."""
        try:
            answers = [request.result() for request in self._requests]
            asked = self._steps.send(answers) if answers else next(self._steps)
            with self._scheduler.together():
                self._requests = [self._scheduler.submit(samples, beam, priority) for samples, beam in asked]
                retry = Priority.RETRY if priority is Priority.BULK else priority
                _when_all(self._requests, lambda: self.advance(retry))
                if self._is_cancelled:
                    self.cancel()
            return
        except StopIteration as stop:
            self.result.set_result(stop.value)
        except Exception as error:
            self.result.set_exception(error)
        self._requests = []
        self.backlog.count(self.window, undecoded=-1)

    def cancel(self) -> None:
        self._is_cancelled = True
        for request in self._requests:
            request.cancel()


class Transcription[Part]:
    """Audio goes in through `push` and `end`, and the parts of the result come out of `settled`.

    Nothing here waits, and one thread at a time may call it.
    """

    def __init__(self, segmenter: AnySegmenter, scheduler: Scheduler, assembler: AnyAssembler[Part]) -> None:
        self._segmenter, self._scheduler, self._assembler = segmenter, scheduler, assembler
        self.unsubmitted: list[Window] = []
        self.has_ended = False
        self._pending: deque[_Decoding] = deque()
        self._error: Exception | None = None

    def push(self, samples: np.ndarray) -> None:
        self.unsubmitted += self._segmenter.push(samples)

    def end(self, error: Exception | None = None) -> None:
        """The recording is over, or has broken off. `settled` raises the error after the parts before it."""
        self.unsubmitted += [] if error else self._segmenter.finish()
        self.has_ended, self._error = True, error

    def submit(self, priority: Priority, backlog: Backlog) -> None:
        """Start to decode the windows that have been cut."""
        with self._scheduler.together():
            for window in self.unsubmitted:
                self._pending.append(_Decoding(window, self._assembler.decode(window), self._scheduler, backlog))
                self._pending[-1].advance(priority)
        self.unsubmitted = []

    def settled(self) -> Iterator[Part]:
        """The parts that are ready."""
        while self._pending and self.is_ready:
            first = self._take_first()
            yield from self._assembler.settle(first.window, first.result.result(), self.is_done and not self._error)
        if self._error and self.is_done:
            raise self._error

    def cancel(self) -> None:
        """Drop the decoding that has not started."""
        while self._pending:
            self._take_first().cancel()

    @property
    def is_waiting(self) -> bool:
        return bool(self._pending)

    @property
    def is_ready(self) -> bool:
        """Whether `settled` has something to do."""
        return self._pending[0].result.done() if self._pending else self.is_done

    @property
    def is_done(self) -> bool:
        return self.has_ended and not self._pending and not self.unsubmitted

    def _take_first(self) -> _Decoding:
        first = self._pending.popleft()
        first.backlog.count(first.window, unsettled=-1)
        return first


def _when_all(futures: list[Future[Any]], then: Callable[[], None]) -> None:
    lock, waiting = threading.Lock(), [then] * len(futures)

    def on_done(_: Future[Any]) -> None:
        with lock:
            call, is_last = waiting.pop(), not waiting  # A future keeps its callbacks, which must not keep the window.
        if is_last:
            call()

    for future in futures:
        future.add_done_callback(on_done)
