"""Training a classifier's head with cross-entropy."""

from collections import Counter
from collections.abc import Iterable, Sequence

from torch import Tensor, nn

from speechconf.config import HOP_SAMPLES
from speechconf.corpora import Utterance
from speechconf.errors import DataError
from speechconf.nn import SpeechModel
from speechconf.text.tokenizer import Tokenizer
from speechconf.training.data.augment import Augmenter
from speechconf.training.objectives.protocol import Target, Targets
from speechconf.training.settings import LossSettings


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


class ClassifierObjective:
    tokenizer: Tokenizer | None = None

    def __init__(self, labels: Sequence[str], settings: LossSettings) -> None:
        self.outputs = len(labels)
        self._labels, self._ids = labels, {label: index for index, label in enumerate(labels)}
        self._smoothing = settings.label_smoothing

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
        log_probs, _ = model.from_features(augmenter.mask(features, lengths), lengths)
        ids = targets.on(features.device)[0][:, 0]
        return nn.functional.cross_entropy(log_probs[:, 0], ids, reduction="none", label_smoothing=self._smoothing)

    def predict(self, model: SpeechModel, waveforms: Tensor, lengths: Tensor) -> list[str]:
        log_probs, _ = model(waveforms, lengths)
        return [self._labels[index] for index in log_probs[:, 0].argmax(-1).tolist()]

    def measure(self, utterances: Sequence[Utterance], predictions: Sequence[str]) -> dict[str, float]:
        wrong = sum(utterance.category != label for utterance, label in zip(utterances, predictions, strict=True))
        return {"error": 100 * wrong / len(utterances)}
