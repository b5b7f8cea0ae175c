"""What the trainer asks of a head: its targets, its loss and its validation metric."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from speechconf.corpora import Utterance
from speechconf.nn import SpeechModel
from speechconf.text.tokenizer import Tokenizer
from speechconf.training.data.augment import Augmenter


class Target(NamedTuple):
    ids: list[int]
    min_samples: int
    """The least audio from which the head can produce `ids`."""
    fault: tuple[str, str] | None = None
    """Why the utterance cannot be trained on: a reason that many may share, and its own detail."""


@dataclass(frozen=True)
class Targets:
    """`(batch, longest)` ids and their `(batch,)` lengths."""

    ids: Tensor
    lengths: Tensor
    utterances: tuple[int, ...] = ()
    """Each row's index in the training set, where it has one."""

    def on(self, device: torch.device) -> tuple[Tensor, Tensor]:
        """The host does not wait for these copies, if the tensors are pinned."""
        return self.ids.to(device, non_blocking=True), self.lengths.to(device, non_blocking=True)


class Objective(Protocol):
    outputs: int
    """How many ids there are."""

    @property
    def tokenizer(self) -> Tokenizer | None: ...

    def prepare_head(self, model: SpeechModel, base_tokenizer: Tokenizer | None) -> None:
        """Initialise a new head, or extend one that was trained with `base_tokenizer` to this objective's tokens."""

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
