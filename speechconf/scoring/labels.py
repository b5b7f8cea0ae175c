"""Scoring a classifier: accuracy, figures for each label, and a picture of the confusions."""

import io
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from speechconf.text.normalize import normalize_text

# With more labels than these, the picture has no room for counts, and then none for names.
_MOST_WITH_COUNTS, _MOST_WITH_NAMES = 30, 120
_LONGEST_NAME = 24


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

    def picture(self) -> bytes:
        """The confusion matrix as a PNG: a row for each reference, shaded by the share of that row."""
        import numpy as np
        from matplotlib.figure import Figure

        place = {label: index for index, label in enumerate(self.classes)}
        size = len(place)
        shares = np.zeros((size, size), np.float32)
        inches = min(4 + 0.35 * size, 18)
        figure = Figure(figsize=(inches + 1, inches), dpi=110, layout="constrained")
        axes = figure.subplots()
        for (reference, predicted), count in self.counts.items():
            row, column = place[reference], place[predicted]
            shares[row, column] = share = count / self.classes[reference].examples
            if size <= _MOST_WITH_COUNTS:
                axes.text(column, row, str(count), ha="center", va="center", color="white" if share > 0.6 else "black")
        image = axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
        figure.colorbar(image, shrink=0.7, label="Share of the reference's examples")
        if size <= _MOST_WITH_NAMES:
            names, points = drawable(list(place)), 10 if size <= 60 else 7
            # A label such as "$5 or $10" is not a formula.
            axes.set_yticks(range(size), names, parse_math=False, size=points)
            axes.set_xticks(
                range(size), names, parse_math=False, size=points, rotation=60, ha="right", rotation_mode="anchor"
            )
        axes.set(xlabel="Predicted", ylabel="Reference")
        figure.suptitle(self.headline())
        figure.savefig(png := io.BytesIO(), format="png")
        return png.getvalue()


def are_transcripts(labels_and_texts: Iterable[tuple[str, str]]) -> bool:
    """Whether each label is what its utterance says, and not something else about it, such as its speaker."""
    return all(normalize_text(label, "basic") == normalize_text(text, "basic") for label, text in labels_and_texts)


def drawable(labels: Sequence[str]) -> list[str]:
    """Each label, shortened. One that the font cannot draw becomes the number of its row in the summary."""
    from matplotlib import font_manager

    font = font_manager.get_font(font_manager.findfont(font_manager.FontProperties()))
    names = (label if len(label) <= _LONGEST_NAME else f"{label[: _LONGEST_NAME - 1]}…" for label in labels)
    return [
        name if all(font.get_char_index(ord(character)) for character in name) else f"#{number}"
        for number, name in enumerate(names, start=1)
    ]
