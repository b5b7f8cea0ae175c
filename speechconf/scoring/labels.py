"""Scoring a classifier: accuracy, and figures for each label."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from speechconf.text.normalize import normalize_text


@dataclass(frozen=True, slots=True)
class ClassScore:
    """One label's `examples` in the references, how often it was `predicted`, and how often rightly."""

    examples: int
    predicted: int
    correct: int

    @property
    def precision(self) -> float:
        return self.correct / max(self.predicted, 1)

    @property
    def recall(self) -> float:
        return self.correct / max(self.examples, 1)

    @property
    def f1(self) -> float:
        return 2 * self.correct / (self.examples + self.predicted)


class LabelScore:
    """Scores pairs of a reference and a prediction. `classes` has those of `labels` that occur in any pair."""

    def __init__(self, labels: Sequence[str], pairs: Iterable[tuple[str, str]]) -> None:
        self.counts = Counter(pairs)
        examples, predicted = (Counter(pair[side] for pair in self.counts.elements()) for side in (0, 1))
        self.classes = {
            label: ClassScore(examples[label], predicted[label], self.counts[label, label])
            for label in labels
            if examples[label] or predicted[label]
        }
        self.utterances = self.counts.total()
        self.correct = sum(score.correct for score in self.classes.values())
        self.accuracy = self.correct / self.utterances
        self.macro_f1 = sum(score.f1 for score in self.classes.values()) / len(self.classes)

    def as_dict(self) -> dict[str, object]:
        return {
            "accuracy": self.accuracy,
            "macro_f1": self.macro_f1,
            "correct": self.correct,
            "utterances": self.utterances,
            "classes": {
                label: {"precision": s.precision, "recall": s.recall, "f1": s.f1, "examples": s.examples}
                for label, s in self.classes.items()
            },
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
