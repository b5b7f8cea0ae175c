"""The figures of one system, or two: as text for a terminal, and as JSON."""

import heapq
import shutil
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import cache, cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from speechconf.corpora.readers.record import Dialogue, Record, turns_of
from speechconf.corpora.transcripts import read_transcripts
from speechconf.scoring.alignment import Column, Tally
from speechconf.scoring.analysis import MIN_GROUPS, Analysis, Comparison, analyze, compare
from speechconf.scoring.ids import printable
from speechconf.scoring.pairing import pair_systems, speakers_of
from speechconf.scoring.score import Score, counted
from speechconf.scoring.speakers import cpwer
from speechconf.system.atomic import check_outputs, new_file
from speechconf.text.normalize import Normalization

if TYPE_CHECKING:
    from speechconf.audio import Excerpt

LONGEST_NAME, LONGEST_WORD = 120, 40
_MOST_COLUMNS = 1200  # Only a run of insertions makes a passage longer.
_KINDS = ("substitutions", "deletions", "insertions")


class Passage(NamedTuple):
    """An utterance, or a part of a long one. `tallies` and `columns` have an item for each system."""

    utterance: int
    name: str
    whole: bool
    tallies: list[Tally]
    columns: list[list[Column]]


@dataclass(frozen=True)
class Results:
    """The `systems` called `names`, on the utterances called `ids`. `details` is how many of the worst to list."""

    ids: Sequence[str]
    names: Sequence[str]
    systems: Sequence[Analysis]
    details: int = 0
    by_speaker: Sequence[Score | None] = (None, None)
    """Each system's cpWER, if it and the references have speakers."""

    @cached_property
    def comparison(self) -> Comparison | None:
        return compare(*self.systems) if len(self.systems) == 2 else None

    def worst(self, count: int) -> Iterator[Passage]:
        """The passages with most errors in either system, from the top."""
        parts = (
            (-max(tallies).errors, index, part, tallies)
            for index, alignments in enumerate(zip(*(system.alignments for system in self.systems), strict=True))
            for part, tallies in enumerate(zip(*(each.passage_tallies() for each in alignments), strict=True))
        )
        passages = cache(lambda index: [system.alignments[index].passages() for system in self.systems])
        for _, index, part, tallies in heapq.nsmallest(count, parts):
            name, total = printable(self.ids[index], LONGEST_NAME), len(passages(index)[0])
            name += f", part {part + 1:,} of {total:,}" * (total > 1)
            yield Passage(index, name, total == 1, list(tallies), [_clipped(each[part]) for each in passages(index)])

    def confusions(self, count: int) -> dict[str, list[tuple[str, str, int]]]:
        """The first system's commonest errors of each kind: the reference, the hypothesis, and how often."""
        kinds: dict[str, list[tuple[str, str, int]]] = {kind: [] for kind in _KINDS}
        for (ref, hyp), times in self.systems[0].confusions.items():
            kinds[_KINDS[0 if ref and hyp else 1 if ref else 2]].append((ref, hyp, times))
        return {kind: heapq.nsmallest(count, rows, key=lambda row: (-row[2], row)) for kind, rows in kinds.items()}

    def as_dict(self) -> dict[str, object]:
        first = self.systems[0]
        figures = _figures(first, self.by_speaker[0])
        if test := self.comparison:
            paired = asdict(test) | {"significant": test.significant} | ({} if first.resampled else {"interval": None})
            figures["comparison"] = paired | {"second": _figures(self.systems[1], self.by_speaker[1])}
        if self.details:
            figures["speakers"] = [
                {"speaker": name, "wer": tally.rate, "errors": tally.errors, "reference_words": tally.words}
                for name, tally in first.by_speaker.items()
            ]
            figures["confusions"] = {
                kind: [{"reference": ref, "hypothesis": hyp, "count": times} for ref, hyp, times in rows]
                for kind, rows in self.confusions(self.details).items()
            }
            figures["worst"] = [
                {
                    "id": self.ids[index],
                    "errors": first.errors[index],
                    "reference_words": first.alignments[index].length,
                }
                for index in heapq.nlargest(self.details, range(len(self.ids)), key=first.errors.__getitem__)
                if first.errors[index]
            ]
        return figures

    def summary(self) -> str:
        return "\n".join([self.headline(), *(self._details() if self.details else ())])

    def headline(self) -> str:
        first = self.systems[0]
        lines = [first.score.summary(), _describe_interval(first), *_describe_cpwer(self.by_speaker[0])]
        if test := self.comparison:
            second, names = self.systems[1], [printable(name, LONGEST_NAME) for name in self.names]
            lines = [f"First: {names[0]}", *lines, "", f"Second: {names[1]}", second.score.summary().split("\n")[0]]
            lines += _describe_cpwer(self.by_speaker[1])
            change = f"Second minus first: {100 * test.difference:+.2f} points"
            if not first.resampled:
                return "\n".join([*lines, "", f"{change}. There is too little to test."])
            low, high = (f"{100 * bound:+.2f}" for bound in test.interval)
            chance = "p < 0.001" if test.p_value < 0.001 else f"p = {test.p_value:.3f}"
            verdict = f"The second is significantly {'better' if test.difference < 0 else 'worse'}"
            lines += [_describe_interval(second).split(",")[0], "", f"{change}, 95% interval {low} to {high}"]
            lines += [
                f"{verdict if test.significant else 'The difference is not significant'} "
                f"({chance}, paired by {first.resampled})."
            ]
        return "\n".join(lines)

    def _details(self) -> Iterator[str]:
        first = self.systems[0]
        rate_name, unit = first.score.names
        labels = ["1ST", "2ND"] if self.comparison else ["HYP"]
        if speakers := list(first.by_speaker)[: self.details]:
            yield f"\nWorst speakers ({len(speakers):,} of {len(first.by_speaker):,})"
            heads = [f"{label} {rate_name}" for label in labels] if self.comparison else [rate_name]
            # The name comes last, so that the columns line up in any script.
            yield "".join(f"{head:>9}{'errors':>9}" for head in heads) + f"{unit + 's':>12}  speaker"
            for name in speakers:
                tallies = [system.by_speaker[name] for system in self.systems]
                figures = "".join(f"{percent(tally):>9}{tally.errors:9,}" for tally in tallies)
                yield f"{figures}{tallies[0].words:12,}  {printable(name, LONGEST_NAME)}"
        for kind, rows in self.confusions(self.details).items():
            if rows:
                yield f"\nCommonest {kind}{' of the first' if self.comparison else ''}"
            for *pair, times in rows:
                yield f"{times:9,}  " + " -> ".join(visible(str(text)) for text in pair if text)
        for passage in self.worst(self.details):
            if any(errors := [tally.errors for tally in passage.tallies]):
                found = f"{errors[0]:,} and {errors[1]:,} errors" if self.comparison else counted(errors[0], "error")
                yield f"\n{passage.name}: {found} in {counted(passage.tallies[0].words, unit)}"
                for label, columns in zip(labels, passage.columns, strict=True):
                    yield from _aligned(columns, label, gap=0 if unit == "character" else 1)


def percent(tally: Tally) -> str:
    return f"{tally.rate:.2%}" if tally.words else "-"


def visible(unit: str) -> str:
    return "␣" if unit == " " else printable(unit, LONGEST_WORD)


def _clipped(columns: list[Column]) -> list[Column]:
    return columns if len(columns) <= _MOST_COLUMNS else [*columns[:_MOST_COLUMNS], ("…", "…")]


def _figures(analysis: Analysis, by_speaker: Score | None) -> dict[str, object]:
    interval = analysis.interval if analysis.resampled else None
    matched = {"cpwer": by_speaker.wer, "cp_errors": by_speaker.errors} if by_speaker else {}
    return {**analysis.score.as_dict(), "interval": interval, "resampled": analysis.resampled, **matched}


def _describe_cpwer(score: Score | None) -> list[str]:
    return [f"cp{score.summary().splitlines()[0]}, with the speakers matched"] if score else []


def _describe_interval(analysis: Analysis) -> str:
    if not (kind := analysis.resampled):
        return f"No interval: that takes {MIN_GROUPS} utterances, or as many passages of a long one."
    low, high = analysis.interval
    source = f"resampling {counted(len(analysis.groups(kind)), kind)}"
    if kind == "speaker" and (unknown := analysis.speakers.count(None)):
        source = f"resampling {len(analysis.by_speaker):,} speakers and {counted(unknown, 'utterance')} without one"
    elif kind != "speaker" and analysis.by_speaker:
        source += f". With only {counted(len(analysis.by_speaker), 'speaker')}, it says nothing of other voices."
    return f"95% interval {low:.2%} to {high:.2%}, {source if analysis.score.errors else 'by the rule of three'}"


def _aligned(columns: list[Column], label: str, gap: int) -> Iterator[str]:
    """The two texts one above the other, over a line that marks each error, wrapped to the terminal."""
    from rich.cells import cell_len

    room, starts = shutil.get_terminal_size((120, 0)).columns, ["REF ", f"{label} ", "    "]
    lines = starts
    for ref, hyp in columns:
        mark = "" if ref == hyp else "S" if ref and hyp else "D" if ref else "I"
        cells = [visible(text) if mark else printable(text, LONGEST_WORD) for text in (ref, hyp)]
        width = max(*map(cell_len, cells), len(mark))
        if len(lines[2]) + width > room and lines is not starts:
            yield from map(str.rstrip, lines)
            lines = starts
        cells = [cell or "*" * width for cell in cells] + [mark]
        lines = [line + cell + " " * (width + gap - cell_len(cell)) for line, cell in zip(lines, cells, strict=True)]
    yield from map(str.rstrip, lines)


@dataclass(frozen=True)
class Scorer:
    """What the options of the same names ask of `wer` and `evaluate`."""

    normalize: Normalization
    cer: bool
    compare: Path | None
    details: int
    report: Path | None
    reference_column: str | None = None
    compare_column: str | None = None
    keep_markup: bool = False

    def of_files(self, reference: Path, hypothesis: Path, ids: bool | None, column: str | None) -> Results:
        paths = [hypothesis, self.compare] if self.compare else [hypothesis]
        references = read_transcripts(reference, "reference", self.reference_column)
        entries, systems = pair_systems(references, paths, ids=ids, columns=[column, self.compare_column][: len(paths)])
        return self.of_texts(entries, str(hypothesis), systems)

    def of_texts(self, entries: Sequence[Record], name: str, systems: Sequence[Sequence[str]]) -> Results:
        """`systems` has the texts of the one called `name`, and then any of `compare`."""
        references, speakers = [entry.text for entry in entries], speakers_of(entries)
        score = partial(
            analyze, speakers=speakers, normalize=self.normalize, cer=self.cer, keep_markup=self.keep_markup
        )
        analyses = [score(references, texts) for texts in systems]
        names = [name, str(self.compare)] if self.compare else [name]
        by_speaker = [self._cpwer(entries, texts) for texts in systems]
        return Results([entry.name for entry in entries], names, analyses, self.details, by_speaker)

    def _cpwer(self, entries: Sequence[Record], texts: Sequence[str]) -> Score | None:
        if not (Dialogue in map(type, texts) and any(isinstance(entry.text, Dialogue) for entry in entries)):
            return None
        recordings = defaultdict(list)
        for index, entry in sorted(enumerate(entries), key=lambda pair: pair[1].offset_seconds or 0):
            recordings[index if entry.offset_seconds is None else entry.audio].append((entry.text, texts[index]))
        ours, theirs = (
            [[turn for pair in pairs for turn in turns_of(pair[side])] for pairs in recordings.values()]
            for side in (0, 1)
        )
        return cpwer(ours, theirs, normalize=self.normalize, cer=self.cer, keep_markup=self.keep_markup)

    def write_report(self, results: Results, audio: "Sequence[Excerpt]" = (), *, embed: bool = False) -> None:
        if self.report:
            from speechconf.scoring.report import page

            check_outputs(self.report)  # Hours may have passed since the command checked.
            with new_file(self.report) as file:
                file.write(page(results, audio, self.report.parent, embed=embed))
