"""The utterances that a run leaves out, and why."""

from collections import Counter
from pathlib import Path

from speechconf.corpora import Utterance
from speechconf.system.atomic import new_file

_EXAMPLES = 3


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.0f} seconds"
    return f"{seconds / 60:.1f} minutes" if seconds < 3600 else f"{seconds / 3600:,.1f} hours"


class Exclusions:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.reasons: Counter[str] = Counter()
        self.seconds = 0.0

    def add(self, utterance: Utterance | None, reason: str, detail: str = "") -> None:
        """Many may share a `reason`. A faulty line of the corpus has no utterance."""
        self.lines.append("\t".join(map(_cell, (utterance.id if utterance else "", reason, detail))))
        self.reasons[reason] += 1
        self.seconds += (utterance and utterance.duration_seconds) or 0

    def summary(self) -> str:
        """The count for each reason, and then a few examples, each on a line."""
        reasons = "; ".join(f"{count:,} {reason}" for reason, count in self.reasons.most_common())
        return "\n  ".join(
            [f"{reasons}.", *(line[:300].strip().replace("\t", ": ") for line in self.lines[:_EXAMPLES])]
        )

    def write(self, path: Path) -> None:
        with new_file(path) as file:
            file.writelines(line + "\n" for line in self.lines)


def _cell(text: str) -> str:
    """A spreadsheet would take some first characters for the start of a formula, or of a quoted cell."""
    text = " ".join(text.split())
    return f"'{text}" if text.startswith(("=", "+", "-", "@", '"')) else text
