"""How sure an error rate is, where its errors lie, and whether another system's really differs."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from speechconf.errors import DataError, UsageError
from speechconf.scoring.alignment import Alignment, Column, Tally
from speechconf.scoring.score import Score, Texts, align, total
from speechconf.text.normalize import Normalization

Speakers = Sequence[str | None] | Mapping[str, str | None]
Resampled = Literal["speaker", "utterance", "passage"]

# With five groups, even a system that wins in all of them does so by chance one time in sixteen.
MIN_GROUPS = 6


@dataclass(frozen=True)
class Analysis:
    """A `score`, with each utterance's alignment and speaker."""

    score: Score
    alignments: Sequence[Alignment] = field(repr=False)
    speakers: Sequence[str | None] = field(repr=False)

    @cached_property
    def errors(self) -> list[int]:
        """Each utterance's, in order."""
        return [len(alignment.edits) for alignment in self.alignments]

    @cached_property
    def by_speaker(self) -> dict[str, Tally]:
        """The known speakers, from the highest rate down."""
        known = ((name, tally) for name, tally in self._by_speaker_or_index.items() if isinstance(name, str))
        return dict(sorted(known, key=lambda item: (-item[1].rate, item[0])))

    @cached_property
    def confusions(self) -> Counter[Column]:
        """How often each unit was recognised as each other. The empty string stands for none."""
        return Counter(column for alignment in self.alignments if alignment.edits for column in alignment.mistakes())

    @cached_property
    def resampled(self) -> Resampled | None:
        """The largest kind of group of which there are enough, or None if there is too little to resample."""
        kinds: tuple[Resampled, ...] = ("speaker", "utterance", "passage")
        for kind in kinds[len(self.by_speaker) < MIN_GROUPS :]:
            if sum(group.words > 0 for group in self.groups(kind)) >= MIN_GROUPS:
                return kind
        return None

    @cached_property
    def interval(self) -> tuple[float, float]:
        """The rate's 95% interval, as fractions. If nothing can be `resampled`, it rules nothing out."""
        if not self.resampled:
            return 0.0, max(1.0, self.score.wer)
        if not self.score.errors:  # Every draw would be free of errors too, so the rule of three gives the bound.
            return 0.0, 3 / self.score.reference_words
        from speechconf.scoring.resampling import bootstrap_interval

        low, high = bootstrap_interval(self.groups(self.resampled))
        return max(low, 0.0), high

    def groups(self, kind: Resampled) -> list[Tally]:
        if kind == "passage":
            return [tally for alignment in self.alignments for tally in alignment.passage_tallies()]
        if kind == "speaker":
            return list(self._by_speaker_or_index.values())
        return [Tally(len(alignment.edits), alignment.length) for alignment in self.alignments]

    @cached_property
    def _by_speaker_or_index(self) -> dict[str | int, Tally]:
        """An utterance whose speaker is unknown stands alone, under its index."""
        errors: Counter[str | int] = Counter()
        words: Counter[str | int] = Counter()
        for index, (name, alignment) in enumerate(zip(self.speakers, self.alignments, strict=True)):
            errors[speaker := index if name is None else name] += len(alignment.edits)
            words[speaker] += alignment.length
        return {speaker: Tally(errors[speaker], words[speaker]) for speaker in words}


@dataclass(frozen=True, slots=True)
class Comparison:
    """The second system's rate minus the first's, its 95% interval, and the two-sided p-value of a paired test."""

    difference: float
    interval: tuple[float, float]
    p_value: float

    @property
    def significant(self) -> bool:
        return self.p_value < 0.05


def analyze(
    references: Texts,
    hypotheses: Texts,
    *,
    speakers: Speakers | None = None,
    normalize: Normalization = "basic",
    cer: bool = False,
    keep_markup: bool = False,
) -> Analysis:
    """Score as `wer` does. `speakers` is in the order of the references or has their ids; None is unknown."""
    aligned, markup = align(references, hypotheses, normalize, cer, keep_markup)
    batches = list(aligned)
    alignments = [alignment for batch in batches for alignment in batch.alignments()]
    if speakers is None:
        speakers = [None] * len(alignments)
    elif isinstance(speakers, Mapping) and isinstance(references, Mapping):
        speakers = [speakers.get(name) for name in references]
    elif isinstance(speakers, str | Mapping) or len(speakers) != len(alignments):
        raise UsageError(
            f"Give one speaker, or None, for each of the {len(alignments):,} references: in a sequence, "
            "or in a mapping by id if the references are one."
        )
    names = [None if name is None else str(name) for name in speakers]
    return Analysis(total(batches, normalize, cer, markup), alignments, names)


def compare(first: Analysis, second: Analysis) -> Comparison:
    """Test two systems on the same references, pairing their results for each group that `first` resamples."""
    ours, theirs = (
        [(alignment.reference.split(), alignment.length) for alignment in analysis.alignments]
        for analysis in (first, second)
    )
    if ours != theirs or first.score.normalize != second.score.normalize:
        raise DataError(
            "A paired test needs the same references, in the same order, with the same normaliser and unit."
        )
    difference = (second.score.errors - first.score.errors) / max(first.score.reference_words, 1)
    if not (kind := first.resampled):
        return Comparison(difference, (-first.interval[1], max(1.0, second.score.wer)), 1.0)
    from speechconf.scoring.resampling import bootstrap_interval, swap_test

    pairs = zip(first.groups(kind), Analysis(second.score, second.alignments, first.speakers).groups(kind), strict=True)
    changes = [Tally(other.errors - one.errors, one.words) for one, other in pairs]
    return Comparison(difference, bootstrap_interval(changes), swap_test([change.errors for change in changes]))
