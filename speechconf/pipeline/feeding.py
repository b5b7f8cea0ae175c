"""Reads recordings into their transcriptions, far enough ahead of the caller to keep the model busy."""

import os
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from speechconf.audio import SAMPLE_RATE
from speechconf.errors import AudioError, UsageError
from speechconf.pipeline.scheduler import Priority, Scheduler
from speechconf.pipeline.segmenter import BUFFER_SAMPLES
from speechconf.pipeline.transcription import Backlog, Transcription
from speechconf.system.prefetch import prefetch

# How much of a recording a reader's thread takes before that recording's turn.
_PREFETCH_SAMPLES = 360 * SAMPLE_RATE
# Recordings with no samples must not pile up either.
_MAX_FIRST_RECORDINGS = 1024


@dataclass(slots=True)
class Feed[Part]:
    """A recording's blocks, and the transcription that they go to."""

    blocks: Iterator[np.ndarray]
    transcription: Transcription[Part]
    samples_read: int = 0

    def read(self) -> None:
        try:
            block = next(self.blocks, None)
        except AudioError as error:
            return self.transcription.end(error)
        if block is None:
            return self.transcription.end()
        self.samples_read += len(block)
        self.transcription.push(block)

    def prefetched(self) -> "Feed[Part]":
        while self.samples_read < _PREFETCH_SAMPLES and not self.transcription.has_ended:
            self.read()
        return self


class Feeder[Part]:
    """For each recording, an iterator of its parts as they are settled.

    The caller's thread reads whenever it has no part to take. With `readers`, that many threads read ahead of it.
    """

    def __init__(self, scheduler: Scheduler, feeds: Iterable[Feed[Part]], readers: int = 0) -> None:
        self._open: deque[Feed[Part]] = deque()  # The first is the caller's, and only the last may be unfinished.
        self._feeds = _prefetched(iter(feeds), readers) if readers else iter(feeds)
        self._scheduler, self._has_started = scheduler, False
        self._backlog = Backlog(scheduler.engine.batch_samples, scheduler.engine.workers)

    def __iter__(self) -> "Feeder[Part]":
        return self

    def __next__(self) -> Iterator[Part]:
        if not self._has_started:
            self._start()
        elif self._open:
            self._open.popleft().transcription.cancel()
        if not self._open and not self._read_and_submit():
            raise StopIteration
        return self._parts(self._open[0].transcription)

    def close(self) -> None:
        """Drop all that has not been decoded."""
        self._feeds = iter(())
        while self._open:
            self._open.pop().transcription.cancel()

    __del__ = close

    def _start(self) -> None:
        """The first audio is submitted together, and as a short call if it is all that there is."""
        self._has_started, priority, samples = True, Priority.BULK, 0
        while samples <= BUFFER_SAMPLES and len(self._open) < _MAX_FIRST_RECORDINGS:
            if not self._read():
                windows = (window for feed in self._open for window in feed.transcription.unsubmitted)
                priority = self._scheduler.priority_of_call([len(window.samples) for window in windows])
                break
            samples = sum(feed.samples_read for feed in self._open)
        with self._scheduler.together():
            for feed in self._open:
                feed.transcription.submit(priority, self._backlog)

    def _parts(self, transcription: Transcription[Part]) -> Iterator[Part]:
        backlog = self._backlog
        # A long recording's first text is not kept waiting while more of it is read.
        may_read, has_more = transcription.has_ended, True
        try:
            while self._open and self._open[0].transcription is transcription:
                if transcription.is_ready:
                    may_read = True
                    yield from transcription.settled()
                if transcription.is_done:
                    return
                if has_more and (not transcription.is_waiting or (may_read and backlog.has_room)):
                    has_more = self._read_and_submit()
                    continue
                with backlog.changed:
                    while not (transcription.is_ready or (has_more and may_read and backlog.has_room)):
                        backlog.changed.wait()
        except (KeyboardInterrupt, SystemExit):
            self.close()
            raise

    def _read_and_submit(self) -> bool:
        if has_read := self._read():
            self._open[-1].transcription.submit(Priority.BULK, self._backlog)
        return has_read

    def _read(self) -> bool:
        """One more block, unless all is read."""
        if not self._open or self._open[-1].transcription.has_ended:
            if (feed := next(self._feeds, None)) is None:
                return False
            self._open.append(feed)
        if not self._open[-1].transcription.has_ended:
            self._open[-1].read()
        return True


def _prefetched[Part](feeds: Iterator[Feed[Part]], readers: int) -> Iterator[Feed[Part]]:
    if first := next(feeds, None):  # It need not wait for a thread.
        yield first
        yield from (future.result() for future in prefetch(Feed.prefetched, feeds, readers))


def require_one(audio: object, method: str) -> None:
    if isinstance(audio, list | tuple) and any(isinstance(item, str | os.PathLike) for item in audio[:1]):
        raise UsageError(f"{method} takes one recording. For several, call {method}_many.")


def require_several(audios: object, method: str) -> None:
    # A two-dimensional array could be channels as well as recordings, so recordings must come as a list.
    is_waveform = hasattr(audios, "ndim") and np.asarray(audios).dtype.kind in "fiu"
    if isinstance(audios, str | bytes | os.PathLike) or hasattr(audios, "read") or is_waveform:
        raise UsageError(f"{method}_many takes a list of recordings. For a single one, call {method}.")
