"""Runs a stream of items through a batch function on several threads, and keeps their order."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
# For an item's index in its round: its batch, and its row there.
_Places = dict[int, tuple[Future[Sequence[Result]], int]]

# Items that cost nothing must not pile up without limit either.
_MAX_ROUND_ITEMS = 4096


def map_in_batches[Item, Result](
    process: Callable[[list[Item], bool], Sequence[Result]],
    items: Iterable[Item],
    size: Callable[[Item], int],
    batch_size: int,
    workers: int,
) -> Iterator[tuple[Item, Result | None]]:
    """Each item with its result, which is None for one of no size.

    Items are taken in rounds, and each round is dealt out as one batch a worker, of nearly equal sizes, so that
    the workers finish together. The next round is read, and queued, while they are busy. `process` is also told
    whether its batch is the only one of the job.
    """
    pool = ThreadPoolExecutor(workers)
    in_flight: deque[tuple[list[Item], _Places[Result]]] = deque()

    def finish_oldest() -> Iterator[tuple[Item, Result | None]]:
        round_, places = in_flight.popleft()
        for index, item in enumerate(round_):
            future, row = places.get(index, (None, 0))
            yield item, None if future is None else future.result()[row]

    try:
        for round_, is_whole_job in _rounds(items, size, batch_size * workers):
            sizes = [size(item) for item in round_]
            # Where one item is most of the job, the other workers would soon be idle: share out each item instead.
            alone = is_whole_job and sum(sizes) < 0.75 * workers * max(sizes)
            places: _Places[Result] = {}
            for batch in _dealt(sizes, 1 if alone else workers):
                future = pool.submit(process, [round_[index] for index in batch], alone)
                places |= {index: (future, row) for row, index in enumerate(batch)}
            in_flight.append((round_, places))
            if len(in_flight) > 1:
                yield from finish_oldest()
        while in_flight:
            yield from finish_oldest()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _rounds[Item](items: Iterable[Item], size: Callable[[Item], int], limit: int) -> Iterator[tuple[list[Item], bool]]:
    """Each round, and whether it is the only one. The first is small, so that work and results start soon."""
    round_: list[Item] = []
    total, first = 0, True
    for item in items:
        amount = size(item)
        if (amount and total >= (limit // 4 if first else limit)) or len(round_) >= _MAX_ROUND_ITEMS:
            yield round_, False
            round_, total, first = [], 0, False
        round_.append(item)
        total += amount
    if round_:
        yield round_, first


def _dealt(sizes: Sequence[int], hands: int) -> list[list[int]]:
    """The indices of the sizes above zero: each, from the largest down, goes to the lightest hand."""
    batches: list[list[int]] = [[] for _ in range(hands)]
    totals = [0] * hands
    for index in sorted(filter(sizes.__getitem__, range(len(sizes))), key=sizes.__getitem__, reverse=True):
        lightest = totals.index(min(totals))
        batches[lightest].append(index)
        totals[lightest] += sizes[index]
    return [batch for batch in batches if batch]
