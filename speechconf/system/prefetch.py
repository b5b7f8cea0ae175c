"""Work done in threads, a little ahead of whoever takes the results."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice


def prefetch[T, R](work: Callable[[T], R], jobs: Iterable[T], threads: int) -> Generator[Future[R], None, None]:
    """Each job's future, in order. `Executor.map` would start them all, and hold every result in memory."""
    pool = ThreadPoolExecutor(threads)
    try:
        started = (pool.submit(work, job) for job in jobs)
        pending = deque(islice(started, 2 * threads))
        while pending:
            yield pending.popleft()
            pending.extend(islice(started, 1))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # Ctrl-C must not wait for a long recording.


def chained_ahead[T](streams: Iterable[Iterator[T]], first_items: int, threads: int) -> Iterator[T]:
    """The items of each stream in turn, while threads take the first items of the streams that follow."""
    streams = iter(streams)
    yield from next(streams, ())  # A lone one need not wait for a thread.
    for future in prefetch(lambda stream: chain(list(islice(stream, first_items)), stream), streams, threads):
        yield from future.result()
