"""The validation error before and after, as Markdown that reads well in a terminal too."""

import math
from collections.abc import Sequence

import regex

from speechconf.corpora import Utterance
from speechconf.scoring.analysis import Analysis, Comparison, analyze, compare
from speechconf.text.normalize import Normalization

_BETTER_SHOWN, _WORSE_SHOWN = 3, 2
_USELESS_CER = 0.75
_UNUSABLE = "Nothing improved enough to use: the new model gets most letters wrong. Give it more time, or more data."
_CONTROL = regex.compile(r"[\p{Cc}\p{Zl}\p{Zp}]")


def report(
    valid: Sequence[Utterance], before: Sequence[str], after: Sequence[str], normalize: Normalization, labels: bool
) -> str:
    """With `labels`, `before` is the commonest training label throughout."""
    references, speakers = [utterance.text for utterance in valid], [utterance.speaker for utterance in valid]

    def scored(predictions: Sequence[str], cer: bool) -> Analysis:
        if not labels:
            return analyze(references, predictions, speakers=speakers, normalize=normalize, cer=cer)
        marks = [
            "right" if prediction == label else "wrong"
            for prediction, label in zip(predictions, references, strict=True)
        ]
        return analyze(["right"] * len(marks), marks, speakers=speakers)

    names = ["Errors"] if labels else ["WER", "CER"]
    pairs = [(scored(before, name == "CER"), scored(after, name == "CER")) for name in names]
    changes = [compare(*pair) for pair in pairs]
    rows = [["%", "Commonest label" if labels else "Before", "After", "Change"], ["---"] * 4]
    for name, pair, change in zip(names, pairs, changes, strict=True):
        cells = [*((side.score.wer, side.interval, "") for side in pair), (change.difference, change.interval, "+")]
        rows.append([name, *(_figure(*cell, bool(pair[0].resampled), 1 if labels else math.inf) for cell in cells)])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    table = "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows)
    unit = pairs[0][0].resampled
    method = f"Brackets hold 95% intervals over the {unit}s" if unit else "The set is too small for an interval"
    method += "" if labels else f", and the normaliser is {normalize}"
    parts = [
        _UNUSABLE if not labels and pairs[-1][1].score.wer > _USELESS_CER else _verdict(changes, labels),
        table,
        f"{method}. This set also chose the checkpoint, which flatters it a little.",
    ]
    if not labels and (examples := _examples(references, before, after, *pairs[0])):
        parts += ["The sentences that changed most:", *examples]
    return "\n\n".join(parts)


def _figure(value: float, interval: tuple[float, float], sign: str, resampled: bool, limit: float) -> str:
    middle, low, high = (f"{100 * min(limit, max(-limit, number)):{sign}.1f}" for number in (value, *interval))
    return f"{middle} ({low} to {high})" if resampled else middle


def _verdict(changes: Sequence[Comparison], labels: bool) -> str:
    baseline = "always guessing the commonest label" if labels else "the base model"
    main, finest = changes[0], changes[-1]
    if main.difference < 0 and main.significant:
        return f"The new model is better than {baseline}."
    if finest.difference < 0 and finest.significant:
        return f"The new model gets more characters right than {baseline}, but not clearly more words."
    if main.difference < 0:
        return f"The new model made fewer errors than {baseline}, but on so little data that may be chance."
    advice = "Give it more examples." if labels else "Keep using the base model, or try more or harder data."
    return f"Nothing improved: the new model is no better than {baseline}. {advice}"


def _examples(
    references: Sequence[str], before: Sequence[str], after: Sequence[str], first: Analysis, second: Analysis
) -> list[str]:
    gains = sorted((new - old, index) for index, (old, new) in enumerate(zip(first.errors, second.errors, strict=True)))
    better = [index for change, index in gains[:_BETTER_SHOWN] if change < 0]
    worse = [index for change, index in gains[::-1][:_WORSE_SHOWN] if change > 0]
    sides = {"reference:": references, "before:   ": before, "after:    ": after}
    # In an indented block, Markdown leaves the user's text as it is.
    return [
        "\n".join(f"    {name} {_CONTROL.sub(' ', texts[index])}".rstrip() for name, texts in sides.items())
        for index in better + worse
    ]
