"""Scoring a classifier: accuracy, and figures for each label."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from speechconf.text.normalize import normalize_text


class ClassScore(NamedTuple):
    precision: float
    recall: float
    f1: float
    examples: int


class LabelScore:
    """Scores pairs of a reference and a prediction. `classes` has those of `labels` that occur in any pair."""

    def __init__(self, labels: Sequence[str], pairs: Iterable[tuple[str, str]]) -> None:
        self.counts = Counter(pairs)
        examples, predicted = (Counter(pair[side] for pair in self.counts.elements()) for side in (0, 1))
        self.classes: dict[str, ClassScore] = {}
        for label in labels:
            right, given, said = self.counts[label, label], examples[label], predicted[label]
            if given or said:
                f1 = 2 * right / (given + said)
                self.classes[label] = ClassScore(right / max(said, 1), right / max(given, 1), f1, given)
        self.utterances = self.counts.total()
        self.correct = sum(self.counts[label, label] for label in self.classes)
        self.accuracy = self.correct / self.utterances
        self.macro_f1 = sum(score.f1 for score in self.classes.values()) / len(self.classes)

    def as_dict(self) -> dict[str, object]:
        return {
            "accuracy": self.accuracy,
            "macro_f1": self.macro_f1,
            "correct": self.correct,
            "utterances": self.utterances,
            "classes": {label: score._asdict() for label, score in self.classes.items()},
            "confusions": [
                {"reference": reference, "predicted": predicted, "count": count}
                for (reference, predicted), count in self.counts.most_common()
                if reference != predicted
            ],
        }

    def headline(self) -> str:
        return f"Accuracy {self.accuracy:.2%}: {self.correct:,} of {self.utterances:,}. Macro F1 {self.macro_f1:.2%}"

    def summary(self) -> str:
        # The label comes last, so that the columns line up in any script.
        rows = (
            f"{s.precision:9.1%} {s.recall:7.1%} {s.f1:7.1%} {s.examples:9,}  {label}"
            for label, s in self.classes.items()
        )
        return "\n".join([self.headline(), "precision  recall      F1  examples  label", *rows])


def are_transcripts(labels_and_texts: Iterable[tuple[str, str]]) -> bool:
    """Whether each label is what its utterance says, and not something else about it, such as its speaker."""
    return all(normalize_text(label, "basic") == normalize_text(text, "basic") for label, text in labels_and_texts)
