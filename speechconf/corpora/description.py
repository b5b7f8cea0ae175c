"""Describe a corpus whose durations are known."""

import unicodedata
from collections import Counter
from collections.abc import Sequence

import numpy as np

from speechconf.corpora.utterance import Utterance, seconds_in


def headline(utterances: Sequence[Utterance]) -> str:
    """The size, in one line."""
    seconds = seconds_in(utterances)
    counts = {
        "utterance": len(utterances),
        "speaker": len({utterance.speaker for utterance in utterances} - {None}),
        "label": len({utterance.label for utterance in utterances} - {None}),
    }
    parts = [f"{count:,} {name}{'s' * (count != 1)}" for name, count in counts.items() if count]
    return ", ".join([*parts, f"{seconds / 3600:,.2f} hours" + f" ({seconds:,.1f} s)" * (seconds < 3600)])


def describe(utterances: Sequence[Utterance]) -> str:
    """The size, the spread of lengths, and the labels and characters with their counts."""
    points = {"min": 0, "5%": 5, "25%": 25, "median": 50, "75%": 75, "95%": 95, "max": 100}
    spread = np.percentile([utterance.duration_seconds or 0 for utterance in utterances], list(points.values()))
    lines = [headline(utterances)]
    lines.append("Seconds: " + ", ".join(f"{name} {value:.2f}" for name, value in zip(points, spread, strict=True)))
    labels = Counter(utterance.label for utterance in utterances if utterance.label is not None)
    characters = Counter("".join(utterance.text for utterance in utterances if utterance.text != utterance.label))
    for title, counts in ("Labels", labels), ("Characters", characters):
        if counts:
            cells = [f"{_visible(name)} {count:,}" for name, count in counts.most_common()]
            lines.append(f"{title} ({len(counts):,}):")
            lines += ["  " + "   ".join(cells[start : start + 8]) for start in range(0, len(cells), 8)]
    return "\n".join(lines)


def _visible(name: str) -> str:
    if name == " ":
        return "space"
    return f"U+{ord(name):04X}" if len(name) == 1 and unicodedata.category(name)[0] in "CMZ" else name
