"""Counting the errors of hypotheses against references."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from itertools import chain, repeat

from speechconf.errors import DataError, UsageError
from speechconf.scoring.alignment import Batch, Unit, align_batch
from speechconf.scoring.ids import describe_mismatch
from speechconf.text.markup import describe_removed, strip_markup
from speechconf.text.normalize import Normalization

Texts = str | Sequence[str] | Mapping[str, str]

_LISTED_MARKS = 100
_BATCH_UTTERANCES = 500  # Their arrays fit in a core's cache.


@dataclass(frozen=True, slots=True)
class Score:
    """Errors summed over `utterances`, and counted, like `reference_words`, in `unit`s.

    The unit `mixed` is the character in scripts written without spaces, and the word elsewhere.
    """

    substitutions: int
    deletions: int
    insertions: int
    reference_words: int
    utterances: int
    normalize: Normalization
    unit: Unit = "word"
    markup: Counter[str] = field(default_factory=Counter, compare=False, repr=False)
    """What was left out of either side as not spoken, or joined, and how often."""

    @property
    def errors(self) -> int:
        return self.substitutions + self.deletions + self.insertions

    @property
    def wer(self) -> float:
        """Errors per reference unit, as a fraction. With an empty reference, the number of insertions."""
        return self.errors / max(self.reference_words, 1)

    @property
    def names(self) -> tuple[str, str]:
        """What the rate and its unit are called."""
        return ("CER", "character") if self.unit == "character" else ("WER", "word")

    def as_dict(self) -> dict[str, object]:
        cer = {"cer": self.wer} if self.unit == "character" else {}
        counts = {one.name: getattr(self, one.name) for one in fields(self) if one.compare}
        markup = {"markup": dict(self.markup.most_common(_LISTED_MARKS))} if self.markup else {}
        return {"wer": self.wer, **cer, "errors": self.errors, **counts, **markup}

    def summary(self) -> str:
        name, unit = self.names
        rate = f"{self.wer:.2%}" if self.reference_words else "undefined"
        lines = [
            f"{name} {rate}: {counted(self.errors, 'error')} in {counted(self.reference_words, unit)} "
            f"({counted(self.substitutions, 'substitution')}, {counted(self.deletions, 'deletion')}, "
            f"{counted(self.insertions, 'insertion')})",
            f"{counted(self.utterances, 'utterance')}, normaliser: {self.normalize}",
        ]
        if self.unit == "mixed":
            lines.append("In scripts written without spaces, each character counts as a word.")
        if self.markup:
            lines.append(f"Not counted as words: {describe_removed(self.markup)}.")
        return "\n".join(lines)


def wer(
    references: Texts,
    hypotheses: Texts,
    *,
    normalize: Normalization = "basic",
    cer: bool = False,
    keep_markup: bool = False,
) -> Score:
    """Score two strings, two sequences of strings in the same order, or two mappings from id to string.

    The rate is the errors of all utterances over the words of all references; with `cer`, their characters.
    Noise marks, speaker labels and time stamps are left out, except with `keep_markup` or the normaliser `none`.
    """
    batches, markup = align(references, hypotheses, normalize, cer, keep_markup)
    return total(batches, normalize, cer, markup)


def align(
    references: Texts, hypotheses: Texts, normalize: Normalization, cer: bool, keep_markup: bool
) -> tuple[Iterator[Batch], Counter[str]]:
    (names, refs, hyps), markup = _pair(references, hypotheses), Counter[str]()
    if not all(map(isinstance, chain(refs, hyps), repeat(str))):
        for name, ref, hyp in zip(names, refs, hyps, strict=True):
            if not (isinstance(ref, str) and isinstance(hyp, str)):
                kinds = f"{type(ref).__name__} and {type(hyp).__name__}"
                raise UsageError(f"Utterance {name!r} has {kinds} as its texts. Give one string on each side.")
    if not keep_markup and normalize != "none":
        (refs, markup), (hyps, more) = strip_markup(refs), strip_markup(hyps)
        markup += more
    parts = (slice(start, start + _BATCH_UTTERANCES) for start in range(0, len(refs), _BATCH_UTTERANCES))
    return (align_batch(refs[part], hyps[part], normalize, cer) for part in parts), markup


def total(batches: Iterable[Batch], normalize: Normalization, cer: bool, markup: Counter[str]) -> Score:
    edits, words, utterances = Counter[str](), 0, 0
    unit: Unit = "character" if cer else "word"
    for batch in batches:
        edits.update([edit[0] for each in batch.edits if each for edit in each.as_list()])
        words, utterances = words + sum(batch.lengths), utterances + len(batch.lengths)
        unit = "mixed" if "mixed" in batch.units else unit
    return Score(edits["replace"], edits["delete"], edits["insert"], words, utterances, normalize, unit, markup)


def _pair(references: Texts, hypotheses: Texts) -> tuple[Iterable[object], list[str], list[str]]:
    """The utterances' ids or indices, their references and their hypotheses."""
    if isinstance(references, str) and isinstance(hypotheses, str):
        return [0], [references], [hypotheses]
    if isinstance(references, Mapping) and isinstance(hypotheses, Mapping):
        if references.keys() != hypotheses.keys():
            missing = [str(name) for name in references if name not in hypotheses]
            extra = [str(name) for name in hypotheses if name not in references]
            raise DataError(describe_mismatch(missing, extra, "the references", "the hypotheses"))
        return references, list(references.values()), [hypotheses[name] for name in references]
    if any(
        isinstance(x, str | Mapping | set | frozenset) or not isinstance(x, Iterable) for x in (references, hypotheses)
    ):
        raise UsageError(
            f"Cannot score {type(hypotheses).__name__} against {type(references).__name__}. "
            "Give two strings, two sequences of strings, or two mappings from id to string."
        )
    references, hypotheses = list(references), list(hypotheses)
    if len(references) != len(hypotheses):
        raise DataError(
            f"The number of references ({len(references):,}) and of hypotheses ({len(hypotheses):,}) "
            "differ. Give one of each for every utterance, with an empty string where nothing was said."
        )
    return range(len(references)), references, hypotheses


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
