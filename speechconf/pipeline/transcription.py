"""One recording on its way through a model."""

import threading
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from typing import Any, Protocol

import numpy as np

from speechconf.pipeline.assembler import Decoding
from speechconf.pipeline.scheduler import Priority, Scheduler
from speechconf.pipeline.segmenter import Window

_NO_MEMORY = np.broadcast_to(np.float32(0), 2**30)


class AnySegmenter(Protocol):
    """See `Segmenter`."""

    def push(self, samples: np.ndarray) -> list[Window]: ...

    def finish(self) -> list[Window]: ...


class AnyAssembler[Part](Protocol):
    """See `Assembler`."""

    def decode(self, windows: Sequence[Window]) -> Decoding[Any]: ...

    def settle(self, windows: Sequence[Window], decoded: Any, /, is_last: bool) -> list[Part]: ...


class Backlog:
    """The audio that one caller has submitted and not taken back. `changed` is notified as each window is decoded."""

    def __init__(self, batch_samples: int, workers: int) -> None:
        self._lock = threading.RLock()
        self.changed = threading.Condition(self._lock)
        self._undecoded = self._unsettled = 0
        self._limit = 2 * workers * batch_samples  # Each worker has one batch, and one in reserve.
        self._least = batch_samples // 256  # Windows that hold nothing must not pile up either.

    @property
    def has_room(self) -> bool:
        # A decoded window holds only its words, so more of those may wait behind one that is being retried.
        return self._undecoded < self._limit and self._unsettled < 4 * self._limit

    def count(self, samples: int, undecoded: int = 0, unsettled: int = 0) -> None:
        with self._lock:
            self._undecoded += undecoded * samples
            self._unsettled += unsettled * max(self._least, samples)
            if undecoded < 0:
                self.changed.notify()


class _Decoding:
    """Takes a group of windows through the assembler's attempts. The scheduler's threads submit all but the first.

    `line` has the recording's groups that have not passed `IN_ORDER`.
    """

    def __init__(
        self,
        windows: Sequence[Window],
        steps: Decoding[Any],
        scheduler: Scheduler,
        backlog: Backlog,
        line: "deque[_Decoding]",
    ) -> None:
        # Settling needs a window's length but not its samples, and may have to wait for an earlier window.
        self.windows = [
            Window(one.start, _NO_MEMORY[:size], one.overlaps_next, one.cut) if (size := len(one.samples)) else one
            for one in windows
        ]
        self.samples, self.is_done = sum([len(window.samples) for window in windows]), False
        self.backlog, self._scheduler, self._line = backlog, scheduler, line
        self._steps, self._is_cancelled, self._priority = steps, False, Priority.BULK
        self._requests: list[Future[Any]] | None = None
        self._unanswered: list[bool] = []
        self._result: Any = None
        line.append(self)
        backlog.count(self.samples, undecoded=1, unsettled=1)

    def result(self) -> Any:
        if isinstance(self._result, BaseException):
            raise self._result
        return self._result

    def start(self, priority: Priority) -> None:
        self._priority = priority
        self._advance()

    def _on_answer(self, _: Future[Any]) -> None:
        if self._unanswered.pop():  # This is atomic, so exactly one thread finds that its answer was the last.
            self._advance()

    def _advance(self) -> None:
        self._step()
        if self._requests == []:
            with self._scheduler.together():  # Its lock serves the line too.
                while self._line and self._line[0]._requests == []:
                    if not (first := self._line.popleft()).is_done:
                        first._step()

    def _step(self) -> None:
        """Give the assembler its answers, and submit what it asks for next."""
        try:
            steps, answered = self._steps, self._requests
            asked = next(steps) if answered is None else steps.send([request.result() for request in answered])
            if not asked:
                self._requests = []
                return
            with self._scheduler.together():
                self._requests = [self._scheduler.submit(samples, beam, self._priority) for samples, beam in asked]
                self._priority = Priority.RETRY if self._priority is Priority.BULK else self._priority
                self._unanswered = [True] + [False] * (len(asked) - 1)
                for request in self._requests:
                    request.add_done_callback(self._on_answer)
                if self._is_cancelled:
                    self.cancel()
            return
        except StopIteration as stop:
            self._result = stop.value
        except Exception as error:
            self._result = error
        self.is_done, self._requests = True, []
        self.backlog.count(self.samples, undecoded=-1)

    def cancel(self) -> None:
        self._is_cancelled = True
        for request in self._requests or ():
            request.cancel()


class Transcription[Part]:
    """Audio goes in through `push` and `end`, and the parts of the result come out of `settled`.

    Nothing here waits, and one thread at a time may call it.
    """

    def __init__(self, segmenter: AnySegmenter, scheduler: Scheduler, assembler: AnyAssembler[Part]) -> None:
        self.segmenter, self._scheduler, self._assembler = segmenter, scheduler, assembler
        self.unsubmitted: list[Window] = []
        self.has_ended = False
        self._pending: deque[_Decoding] = deque()
        self._line: deque[_Decoding] = deque()
        self._error: Exception | None = None

    def push(self, samples: np.ndarray) -> None:
        self.unsubmitted += self.segmenter.push(samples)

    def end(self, error: Exception | None = None) -> None:
        """The recording is over, or has broken off. `settled` raises the error after the parts before it."""
        self.unsubmitted += [] if error else self.segmenter.finish()
        self.has_ended, self._error = True, error

    def submit(self, priority: Priority, backlog: Backlog) -> None:
        """Start to decode the windows that have been cut."""
        start = 0
        with self._scheduler.together():
            for end, window in enumerate(self.unsubmitted, 1):
                # A window without samples ends a group, which is what the segmenter has cut from one buffer.
                if not len(window.samples) or end == len(self.unsubmitted):
                    windows, start = self.unsubmitted[start:end], end
                    steps = self._assembler.decode(windows)
                    self._pending.append(_Decoding(windows, steps, self._scheduler, backlog, self._line))
                    self._pending[-1].start(priority)
        self.unsubmitted = []

    def settled(self) -> Iterator[Part]:
        """The parts that are ready."""
        while self._pending and self.is_ready:
            first = self._take_first()
            yield from self._assembler.settle(first.windows, first.result(), self.is_done and not self._error)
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
        return self._pending[0].is_done if self._pending else self.is_done

    @property
    def is_done(self) -> bool:
        return self.has_ended and not self._pending and not self.unsubmitted

    def _take_first(self) -> _Decoding:
        first = self._pending.popleft()
        first.backlog.count(first.samples, unsettled=-1)
        return first
