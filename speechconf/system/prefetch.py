"""Prefetches in threads, for a consumer that takes the results in order."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice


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
