"""Work done in threads, a little ahead of whoever takes the results."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def started_ahead(work: Callable[[T], R], jobs: Iterable[T], threads: int) -> Generator[Future[R], None, None]:
    """Each job's future, in order. `Executor.map` would start them all, and hold every result in memory."""
    with ThreadPoolExecutor(threads) as pool:
        started = (pool.submit(work, job) for job in jobs)
        pending = deque(islice(started, 2 * threads))
        while pending:
            yield pending.popleft()
            pending.extend(islice(started, 1))
