"""The held-out error before and after, as Markdown that reads well in a terminal too."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import regex

from speechconf.corpora import Utterance
from speechconf.scoring import wer
from speechconf.scoring.analysis import Analysis, Comparison, analyze, compare
from speechconf.text.normalize import Normalization

_BETTER_SHOWN, _WORSE_SHOWN = 3, 2
_USELESS_CER = 0.75
_UNUSABLE = "Nothing improved enough to use: the new model gets most letters wrong. Give it more time, or more data."
_CONTROL = regex.compile(r"[\p{Cc}\p{Zl}\p{Zp}]")

type Metric = Literal["WER", "CER", "Errors"]


class Report(NamedTuple):
    is_worse: bool
    scores: str
    examples: str
    """They quote the user's transcripts, so they never go into a model's folder."""


def report(
    valid: Sequence[Utterance], before: Sequence[str], after: Sequence[str], normalize: Normalization, metric: Metric
) -> Report:
    """`Errors` are those of labels, where `before` is the commonest training label throughout."""
    references, speakers = [utterance.text for utterance in valid], [utterance.speaker for utterance in valid]
    labels = metric == "Errors"

    def scored(predictions: Sequence[str]) -> Analysis:
        if not labels:
            return analyze(references, predictions, speakers=speakers, normalize=normalize, cer=metric == "CER")
        marks = ["right" if found == label else "wrong" for found, label in zip(predictions, references, strict=True)]
        return analyze(["right"] * len(marks), marks, speakers=speakers)

    old, new = scored(before), scored(after)
    change, unit = compare(old, new), old.resampled
    cells = [
        (old.score.wer, old.interval, ""),
        (new.score.wer, new.interval, ""),
        (change.difference, change.interval, "+"),
    ]
    figures = [_figure(*cell, bool(unit), 1 if labels else math.inf) for cell in cells]
    rows = [["%", "Commonest label" if labels else "Before", "After", "Change"], ["---"] * 4, [metric, *figures]]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    table = "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows)
    method = f"Brackets hold 95% intervals over the {unit}s" if unit else "The set is too small for an interval"
    method += "" if labels else f", and the normaliser is {normalize}"
    unusable = not labels and wer(references, after, normalize=normalize, cer=True).wer > _USELESS_CER
    return Report(
        change.difference > 0,
        f"{_UNUSABLE if unusable else _verdict(change, labels)}\n\n{table}\n\n{method}.\n",
        "" if labels else _examples(references, before, after, old, new),
    )


def _figure(value: float, interval: tuple[float, float], sign: str, resampled: bool, limit: float) -> str:
    middle, low, high = (f"{100 * min(limit, max(-limit, number)):{sign}.1f}" for number in (value, *interval))
    return f"{middle} ({low} to {high})" if resampled else middle


def _verdict(change: Comparison, labels: bool) -> str:
    baseline = "always guessing the commonest label" if labels else "the base model"
    if change.difference < 0 and change.significant:
        return f"The new model is better than {baseline}."
    if change.difference < 0:
        return f"The new model made fewer errors than {baseline}, but on so little data that may be chance."
    advice = "Give it more examples." if labels else "Keep using the base model, or try more or harder data."
    return f"Nothing improved: the new model is no better than {baseline}. {advice}"


def _examples(
    references: Sequence[str], before: Sequence[str], after: Sequence[str], first: Analysis, second: Analysis
) -> str:
    gains = sorted((new - old, index) for index, (old, new) in enumerate(zip(first.errors, second.errors, strict=True)))
    better = [index for change, index in gains[:_BETTER_SHOWN] if change < 0]
    worse = [index for change, index in gains[::-1][:_WORSE_SHOWN] if change > 0]
    sides = {"reference:": references, "before:   ": before, "after:    ": after}
    # In an indented block, Markdown leaves the user's text as it is.
    blocks = [
        "\n".join(f"    {name} {_CONTROL.sub(' ', texts[index])}".rstrip() for name, texts in sides.items())
        for index in better + worse
    ]
    return "\n\n".join(["\nThe sentences that changed most:", *blocks]) + "\n" if blocks else ""
