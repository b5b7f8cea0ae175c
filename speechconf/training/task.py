"""What the trainer asks of a head: its targets, its loss and its validation metric."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from speechconf.corpora import Utterance
from speechconf.nn import SpeechModel
from speechconf.text.tokenizer import Tokenizer
from speechconf.training.augment import Augmenter


class Target(NamedTuple):
    ids: list[int]
    min_samples: int
    """The least audio from which the head can produce `ids`."""
    fault: tuple[str, str] | None = None
    """Why the utterance cannot be trained on: a reason that many may share, and its own detail."""


@dataclass(frozen=True)
class Targets:
    """`(batch, longest)` ids and their `(batch,)` lengths, on the CPU."""

    ids: Tensor
    lengths: Tensor

    @classmethod
    def of(cls, targets: Sequence[Sequence[int]]) -> "Targets":
        lengths = [len(target) for target in targets]
        ids = np.zeros((len(targets), max(1, *lengths)), np.int64)
        for row, target in zip(ids, targets, strict=True):
            row[: len(target)] = target
        return cls(torch.from_numpy(ids), torch.tensor(lengths))


class Task(Protocol):
    outputs: int
    """How many ids there are."""

    @property
    def tokenizer(self) -> Tokenizer | None: ...

    def targets(self, utterances: Sequence[Utterance]) -> list[Target]: ...

    def remarks(self) -> list[str]:
        """What the user should know about the targets so far."""

    def losses(
        self, model: SpeechModel, features: Tensor, lengths: Tensor, targets: Targets, augmenter: Augmenter, step: int
    ) -> Tensor:
        """Each row's loss, summed over its target. `features` is `(batch, time, mel_bins)`, not yet masked."""

    def predict(self, model: SpeechModel, waveforms: Tensor, lengths: Tensor) -> list[str]: ...

    def measure(self, utterances: Sequence[Utterance], predictions: Sequence[str]) -> dict[str, float]:
        """Error rates in percent by name, the main one first."""
