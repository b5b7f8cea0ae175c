"""Which utterances make each step. That depends on the corpus, the seed and the step, never on the ranks."""

from dataclasses import dataclass

import numpy as np

_SHORTEST_BUCKET_SAMPLES = 3200
_BUCKET_RATIO = 1.1


@dataclass(frozen=True)
class Rows:
    """Utterances to pad to `width` samples."""

    indices: np.ndarray
    width: int

    def share(self, rank: int, world_size: int, max_samples: int) -> "list[Rows]":
        """One rank's part, in passes of at most `max_samples`. Every rank gets as many, though some may be empty."""
        passes = -(-len(self.indices) // (max(1, max_samples // self.width) * world_size))
        parts = passes * world_size
        return [Rows(self.indices[part::parts], self.width) for part in range(rank, parts, world_size)]


class Sampler:
    """Batches of similar lengths, capped in padded samples, that hold each utterance once an epoch.

    Utterances are shuffled within buckets of length, and then cut at fixed places. So every epoch has the same
    number of steps and the same few shapes, and any step can be found without going through those before it.
    """

    def __init__(self, samples: np.ndarray, batch_samples: int, seed: int) -> None:
        self._seed = seed
        ratios = np.maximum(samples / _SHORTEST_BUCKET_SAMPLES, 1)
        self._buckets = np.ceil(np.log(ratios) / np.log(_BUCKET_RATIO)).astype(np.int8)
        longest = np.zeros(self._buckets.max() + 1, np.int64)
        np.maximum.at(longest, self._buckets, samples)
        widths = longest[np.sort(self._buckets)[::-1]]
        self._cuts: list[tuple[int, int, int]] = []
        start = 0
        while start < len(widths):
            width = int(widths[start])
            end = start + max(1, batch_samples // width)
            self._cuts.append((start, min(end, len(widths)), width))
            start = end
        self._shuffle(0)

    @property
    def steps_per_epoch(self) -> int:
        return len(self._cuts)

    def batch(self, step: int) -> Rows:
        epoch, place = divmod(step, len(self._cuts))
        if epoch != self._epoch:
            self._shuffle(epoch)
        return self._rows(int(self._batch_order[place]))

    def heaviest(self, world_size: int, max_samples: int) -> list[Rows]:
        """The batch whose first pass has the most audio, and the one whose first pass has the most attention."""
        last_of_shape = {(end - start, width): cut for cut, (start, end, width) in enumerate(self._cuts)}
        batches = [self._rows(cut) for cut in last_of_shape.values()]
        areas = np.array([len(rows.share(0, world_size, max_samples)[0].indices) * rows.width for rows in batches])
        chosen = {areas.argmax(), (areas * [float(rows.width) for rows in batches]).argmax()}
        return [batches[index] for index in sorted(chosen)]

    def _rows(self, cut: int) -> Rows:
        start, end, width = self._cuts[cut]
        return Rows(self._order[start:end], width)

    def _shuffle(self, epoch: int) -> None:
        random = np.random.default_rng([self._seed, epoch])
        order = random.permutation(len(self._buckets))
        self._order = order[np.argsort(-self._buckets[order], kind="stable")]
        self._batch_order = random.permutation(len(self._cuts))
        self._epoch = epoch
