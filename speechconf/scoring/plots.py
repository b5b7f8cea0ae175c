"""Pictures of scores, as PNG."""

import io
from collections.abc import Sequence
from itertools import islice

import numpy as np
from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from speechconf.scoring.labels import LabelScore
from speechconf.scoring.summary import Results

# With more labels than these, the matrix has no room for counts, and then none for names.
_MOST_WITH_COUNTS, _MOST_WITH_NAMES = 30, 120
_MOST_BARS, _LONGEST_NAME = 40, 24
_COLOURS = ("#3b6fb6", "#e08a1e")


def spread_of_rates(results: Results) -> bytes:
    """How the rate is spread over utterances and speakers."""
    systems, first = results.systems, results.systems[0]
    rate_name, labels, colours = first.score.names[0], ["First", "Second"][: len(systems)], _COLOURS[: len(systems)]
    speakers = list(islice(first.by_speaker, _MOST_BARS))
    figure = Figure(figsize=(11, 3.4), dpi=160, layout="constrained")
    spread, *others = figure.subplots(1, 2, width_ratios=(2, 3)) if len(speakers) > 1 else [figure.subplots()]

    rates = [np.array([tally.rate for tally in system.groups("passage")]) for system in systems]
    top = float(np.clip(np.ceil(5 * np.quantile(rates, 0.99)) / 5, 0.2, 1))
    spread.hist([np.minimum(each, top) for each in rates], 20, range=(0, top), color=colours, label=labels, rwidth=0.9)
    noun = "Utterances" if len(rates[0]) == first.score.utterances else "Passages"
    spread.set(xlabel=f"{rate_name} (the last bar includes all above)", ylabel=noun)
    spread.set_xticks(np.linspace(0, top, 5))
    spread.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    spread.yaxis.set_major_locator(MaxNLocator(6, integer=True))
    if results.comparison:
        spread.legend(frameon=False)

    for axes in others:
        width = 0.8 / len(systems)
        for index, (system, colour) in enumerate(zip(systems, colours, strict=True)):
            heights = [system.by_speaker[name].rate for name in speakers]
            axes.bar(np.arange(len(speakers)) - 0.4 + index * width, heights, width, color=colour, align="edge")
            axes.axhline(system.score.wer, color=colour, linestyle="--", linewidth=1)
            if system.resampled:
                axes.axhspan(*system.interval, color=colour, alpha=0.15, linewidth=0, zorder=0)
        # A name such as "$5 or $10" is not a formula.
        axes.set_xticks(range(len(speakers)), _drawable(speakers), parse_math=False, size=8, rotation=90)
        which = "Speakers" if len(speakers) == len(first.by_speaker) else f"The {len(speakers)} worst speakers"
        axes.set(xlabel=f"{which}, with the overall rate and its interval", ylabel=rate_name)
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    return _png(figure)


def confusion_matrix(score: LabelScore) -> bytes:
    """A row for each reference, shaded by the share of that row."""
    place = {label: index for index, label in enumerate(score.classes)}
    size = len(place)
    shares = np.zeros((size, size), np.float32)
    inches = min(4 + 0.35 * size, 18)
    figure = Figure(figsize=(inches + 1, inches), dpi=110, layout="constrained")
    axes = figure.subplots()
    for (reference, predicted), count in score.counts.items():
        row, column = place[reference], place[predicted]
        shares[row, column] = share = count / score.classes[reference].examples
        if size <= _MOST_WITH_COUNTS:
            axes.text(column, row, str(count), ha="center", va="center", color="white" if share > 0.6 else "black")
    image = axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    figure.colorbar(image, shrink=0.7, label="Share of the reference's examples")
    if size <= _MOST_WITH_NAMES:
        names, points = _drawable(list(place)), 10 if size <= 60 else 7
        # A label such as "$5 or $10" is not a formula.
        axes.set_yticks(range(size), names, parse_math=False, size=points)
        axes.set_xticks(
            range(size), names, parse_math=False, size=points, rotation=60, ha="right", rotation_mode="anchor"
        )
    axes.set(xlabel="Predicted", ylabel="Reference")
    figure.suptitle(score.headline())
    return _png(figure)


def _drawable(labels: Sequence[str]) -> list[str]:
    """Each label, shortened. One that the font cannot draw becomes the number of its row in the summary."""
    font = font_manager.get_font(font_manager.findfont(font_manager.FontProperties()))
    names = (label if len(label) <= _LONGEST_NAME else f"{label[: _LONGEST_NAME - 1]}…" for label in labels)
    return [
        name if all(font.get_char_index(ord(character)) for character in name) else f"#{number}"
        for number, name in enumerate(names, start=1)
    ]


def _png(figure: Figure) -> bytes:
    figure.savefig(png := io.BytesIO(), format="png")
    return png.getvalue()
