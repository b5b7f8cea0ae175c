"""Reads recordings into their transcriptions, far enough ahead of the caller to keep the model busy."""

import os
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from speechconf.audio import SAMPLE_RATE
from speechconf.engines import DeviceEngine
from speechconf.errors import AudioError, UsageError
from speechconf.pipeline.scheduler import Priority, Scheduler
from speechconf.pipeline.segmenter import BUFFER_SAMPLES, Segmenter
from speechconf.pipeline.transcription import Backlog, Transcription
from speechconf.system.prefetch import prefetch

# How much audio a reader's thread takes at a time, before its turn, and from how many recordings at most.
_PREFETCH_SAMPLES, _PREFETCH_RECORDINGS = 480 * SAMPLE_RATE, 64
# Recordings with no samples must not pile up either.
_MAX_FIRST_RECORDINGS = 1024


@dataclass(slots=True)
class Feed[Part]:
    """A recording's blocks, and the transcription that they go to."""

    blocks: Iterator[np.ndarray]
    transcription: Transcription[Part]
    samples_read: int = 0

    def read(self) -> None:
        if not self.push_block() and not self.transcription.has_ended:
            self.transcription.end()

    def push_block(self) -> bool:
        """Whether there was one. An error ends the transcription."""
        try:
            block = next(self.blocks, None)
        except AudioError as error:
            self.transcription.end(error)
            return False
        if block is not None:
            self.samples_read += len(block)
            self.transcription.push(block)
        return block is not None


class Feeder[Part]:
    """For each recording, an iterator of its parts as they are settled.

    The caller's thread reads whenever it has no part to take. A GPU has threads that read ahead of it,
    if the recordings may be read `in_any_order`.
    """

    def __init__(
        self,
        scheduler: Scheduler,
        feeds: Iterable[Feed[Part]],
        total_seconds: float | None = None,
        in_any_order: bool = False,
    ) -> None:
        readers = 0
        if isinstance(engine := scheduler.engine, DeviceEngine):
            engine.expect(total_seconds)
            readers = engine.readers * in_any_order
        self._open: deque[Feed[Part]] = deque()  # The first is the caller's, and only the last may be unfinished.
        self._bunches = _prefetched(iter(feeds), readers) if readers else ([feed] for feed in feeds)
        self._bunch: deque[Feed[Part]] = deque()
        self._scheduler, self._has_started = scheduler, False
        self._backlog = Backlog(engine.batch_samples, engine.workers)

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
        self._bunches = iter(())
        self._bunch.clear()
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
        if not self._read():
            return False
        with self._scheduler.together():
            self._open[-1].transcription.submit(Priority.BULK, self._backlog)
            while self._bunch and self._open[-1].transcription.has_ended:
                self._open.append(self._bunch.popleft())
                self._open[-1].transcription.submit(Priority.BULK, self._backlog)
        return True

    def _read(self) -> bool:
        """One more block, unless all is read."""
        if not self._open or self._open[-1].transcription.has_ended:
            self._bunch = self._bunch or deque(next(self._bunches, ()))
            if not self._bunch:
                return False
            self._open.append(self._bunch.popleft())
        if not self._open[-1].transcription.has_ended:
            self._open[-1].read()
        return True


def _prefetched[Part](feeds: Iterator[Feed[Part]], readers: int) -> Iterator[list[Feed[Part]]]:
    """The feeds in bunches, each of which a thread has read."""
    count = 1
    bunches = iter(lambda: list(islice(feeds, count)), [])
    if first := next(feeds, None):  # It need not wait for a thread.
        yield [first]
        for future in prefetch(_read_together, bunches, readers):
            lengths = [feed.samples_read for feed in future.result() if feed.samples_read] or [1]
            # Half of what fits, since the next recordings may be longer.
            count = max(1, min(_PREFETCH_SAMPLES * len(lengths) // sum(lengths) // 2, 4 * count, _PREFETCH_RECORDINGS))
            yield future.result()


def _read_together[Part](feeds: list[Feed[Part]]) -> list[Feed[Part]]:
    room, whole = _PREFETCH_SAMPLES, []
    for feed in feeds:
        while feed.samples_read < room and feed.push_block():
            pass
        if (room := room - feed.samples_read) <= 0:
            break
        whole += [] if feed.transcription.has_ended else [feed.transcription]
    if segmenters := [one.segmenter for one in whole if isinstance(one.segmenter, Segmenter)]:
        Segmenter.analyse_together(segmenters)
    for transcription in whole:
        transcription.end()
    return feeds


def require_one(audio: object, method: str) -> None:
    if isinstance(audio, list | tuple) and any(isinstance(item, str | os.PathLike) for item in audio[:1]):
        raise UsageError(f"{method} takes one recording. For several, call {method}_many.")


def require_several(audios: object, method: str) -> None:
    # A two-dimensional array could be channels as well as recordings, so recordings must come as a list.
    is_waveform = hasattr(audios, "ndim") and np.asarray(audios).dtype.kind in "fiu"
    if isinstance(audios, str | bytes | os.PathLike) or hasattr(audios, "read") or is_waveform:
        raise UsageError(f"{method}_many takes a list of recordings. For a single one, call {method}.")
