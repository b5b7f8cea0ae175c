"""Scores a model on held-out speech. The ranks split the work, and no utterance is dropped or repeated."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch

from speechconf.audio import SAMPLE_RATE, Excerpt, probe
from speechconf.corpora import Utterance
from speechconf.errors import DataError
from speechconf.nn import SpeechModel
from speechconf.training.data.dataset import seconds_of
from speechconf.training.data.fingerprints import file_fingerprint, fingerprint, selection
from speechconf.training.data.loader import Batch, batch_of, prefetched, read_clip
from speechconf.training.data.sampler import Rows, Sampler
from speechconf.training.group import Group
from speechconf.training.objectives.protocol import Objective
from speechconf.training.settings import MAX_VALID_SECONDS


@dataclass(frozen=True)
class Validation:
    metrics: dict[str, float]
    references: list[str]
    predictions: list[str]


class Validator:
    def __init__(
        self, utterances: Sequence[Utterance], objective: Objective, group: Group, pass_samples: int, workers: int
    ) -> None:
        # Opening every file now finds a missing one before the first epoch and not after it.
        seconds_in_file = cache(lambda whole: probe(whole).duration_seconds)
        utterances = [u.within(seconds_in_file(Excerpt(u.audio.path, member=u.audio.member))) for u in utterances]
        self._utterances, self._objective, self._group, self._workers = utterances, objective, group, workers
        seconds = np.array([utterance.duration_seconds or seconds_of(utterance.audio) for utterance in utterances])
        if seconds.max() > MAX_VALID_SECONDS:
            raise DataError(
                f"The validation utterance {utterances[int(seconds.argmax())].id} lasts {seconds.max():.0f} s, "
                f"and the limit is {MAX_VALID_SECONDS} s. Cut it into sentences, or leave it out."
            )
        sampler = Sampler((seconds * SAMPLE_RATE).astype(int).clip(min=SAMPLE_RATE // 10), pass_samples, seed=0)
        self._batches = [sampler.batch(step) for step in range(group.rank, sampler.steps_per_epoch, group.size)]

    def fingerprint(self) -> str:
        of_file = cache(file_fingerprint)
        return fingerprint(
            (
                u.text,
                u.label,
                of_file(u.audio.path),
                selection(u.audio),
                u.audio.offset_seconds,
                u.audio.duration_seconds,
            )
            for u in self._utterances
        )

    @torch.no_grad()
    def run(self, model: SpeechModel) -> Validation:
        mine: dict[int, str] = {}
        for rows, batch in zip(self._batches, prefetched(self._load, self._batches, self._workers), strict=True):
            texts = self._objective.predict(model, *batch.on(self._group.device))
            mine.update(zip(rows.indices.tolist(), texts, strict=True))
        found = {index: text for part in self._group.gather(mine) for index, text in part.items()}
        predictions = [found[index] for index in range(len(self._utterances))]
        references = [utterance.text for utterance in self._utterances]
        return Validation(self._objective.measure(self._utterances, predictions), references, predictions)

    def _load(self, rows: Rows) -> Batch:
        return batch_of([read_clip(self._utterances[index].audio) for index in rows.indices], rows.width, [[]], [])
