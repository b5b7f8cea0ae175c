"""Training a classifier's head with cross-entropy."""

import hashlib
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence

import torch
from torch import Tensor, nn

from speechconf.config import HOP_SAMPLES
from speechconf.corpora import Utterance
from speechconf.errors import DataError
from speechconf.nn import SpeechModel
from speechconf.text.tokenizer import Tokenizer
from speechconf.training.data.augment import Augmenter
from speechconf.training.objectives.protocol import Target, Targets
from speechconf.training.settings import LossSettings

# A 0.6B encoder's frames take 184 MB an hour of audio, at each speed.
_MAX_KEPT_BYTES = 2**31
# Any other augmentation gives the encoder new audio in every epoch.
_REPEATABLE = {"speeds", "frequency_masks", "frequency_mask_bins", "time_masks", "time_mask_share"}


def labels_of(train: Iterable[Utterance], valid: Iterable[Utterance], least: int = 2) -> tuple[str, ...]:
    """The labels, in order. Each must have `least` examples."""
    counts = Counter(utterance.category for utterance in train if utterance.category)
    if len(counts) < 2:
        raise DataError(f"A classifier needs at least two labels, and the training data has {sorted(counts)}.")
    if rare := sorted(label for label, count in counts.items() if count < least):
        raise DataError(
            f"{len(rare):,} of the {len(counts):,} labels have fewer than {least} examples: {_listed(rare)}. "
            "Check their spelling, add examples, or remove them."
        )
    if unknown := sorted({utterance.category for utterance in valid} - counts.keys()):
        raise DataError(
            f"The validation data has labels that the training data lacks: {_listed(unknown)}. "
            "Check their spelling, or add them to the training data."
        )
    if broken := [label for label in counts if set(label) & set("\t\r\n")]:
        raise DataError(f"These labels hold a tab or a line break: {_listed(broken)}. Write each on one line.")
    return tuple(sorted(counts))


def _listed(labels: list[str]) -> str:
    return ", ".join(repr(label[:40]) for label in labels[:10]) + ", ..." * (len(labels) > 10)


class _KeptFrames:
    """What a frozen encoder has made of each utterance. Running it again would take nearly all of each epoch."""

    def __init__(self) -> None:
        self._frames: dict[Hashable, Tensor] = {}
        self._bytes = 0

    def encode(
        self, encoder: nn.Module, features: Tensor, lengths: Tensor, names: Iterable[Hashable]
    ) -> tuple[Tensor, Tensor]:
        """As `encoder(features, lengths)`, where `names` tells the rows' utterances apart."""
        keys = list(zip(names, lengths.tolist(), strict=True))  # Each speed has a length of its own.
        rows = [self._frames.get(key, torch.empty(0)) for key in keys]
        if new := [row for row, key in enumerate(keys) if key not in self._frames]:
            for row, frames, length in zip(new, *encoder(features[new], lengths[new]), strict=True):
                rows[row] = frames[: max(1, int(length))].to("cpu", features.dtype, copy=True)
                if self._bytes < _MAX_KEPT_BYTES:
                    self._frames[keys[row]] = rows[row]
                    self._bytes += rows[row].nbytes
        padded = nn.utils.rnn.pad_sequence(rows, batch_first=True)
        return padded.to(features.device), lengths.new_tensor([len(frames) for frames in rows])


def _frozen_encoder(model: SpeechModel) -> nn.Module | None:
    learns = model.encoder is None or any(weight.requires_grad for weight in model.encoder.parameters())
    return None if learns else model.encoder


class ClassifierObjective:
    tokenizer: Tokenizer | None = None

    def __init__(self, labels: Sequence[str], settings: LossSettings) -> None:
        self.outputs = len(labels)
        self._labels, self._ids = labels, {label: index for index, label in enumerate(labels)}
        self._smoothing = settings.label_smoothing
        self._kept = _KeptFrames()

    def prepare_head(self, model: SpeechModel, base_tokenizer: Tokenizer | None) -> None:
        """A classifier's head is always new, and torch's initialisation suits it."""

    def targets(self, utterances: Sequence[Utterance]) -> list[Target]:
        unlabelled = Target([], 0, ("without a label", ""))
        return [Target([self._ids[u.category]], HOP_SAMPLES) if u.category else unlabelled for u in utterances]

    def remarks(self) -> list[str]:
        return []

    def losses(
        self, model: SpeechModel, features: Tensor, lengths: Tensor, targets: Targets, augmenter: Augmenter, step: int
    ) -> Tensor:
        repeats = augmenter.settings.model_dump(exclude_defaults=True).keys() <= _REPEATABLE
        if (encoder := _frozen_encoder(model)) and repeats and targets.utterances:
            frames, lengths = self._kept.encode(encoder, features, lengths, targets.utterances)
            log_probs = model.head(augmenter.mask(frames, lengths), lengths)
        else:
            log_probs, _ = model.from_features(augmenter.mask(features, lengths), lengths)
        ids = targets.on(features.device)[0][:, 0]
        return nn.functional.cross_entropy(log_probs[:, 0], ids, reduction="none", label_smoothing=self._smoothing)

    def predict(self, model: SpeechModel, waveforms: Tensor, lengths: Tensor) -> list[str]:
        if encoder := _frozen_encoder(model):
            digests = [hashlib.sha256(row.tobytes()).digest() for row in waveforms.cpu().numpy()]
            features, lengths = model.frontend(waveforms, lengths)
            log_probs = model.head(*self._kept.encode(encoder, features, lengths, digests))
        else:
            log_probs, _ = model(waveforms, lengths)
        return [self._labels[index] for index in log_probs[:, 0].argmax(-1).tolist()]

    def measure(self, utterances: Sequence[Utterance], predictions: Sequence[str]) -> dict[str, float]:
        wrong = sum(utterance.category != label for utterance, label in zip(utterances, predictions, strict=True))
        return {"error": 100 * wrong / len(utterances)}
