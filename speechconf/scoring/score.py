"""Counting the errors of hypotheses against references."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Literal

import regex
from rapidfuzz.distance import Levenshtein

from speechconf.errors import DataError, UsageError
from speechconf.scoring.ids import describe_mismatch
from speechconf.text.normalize import Normalization, normalize_text

Texts = str | Sequence[str] | Mapping[str, str]
Unit = Literal["word", "character", "mixed"]

# Aligning two unrelated texts takes quadratic time. This is 100 hours of speech in words, 18 in characters.
MAX_UNITS = 1_000_000

# Scripts written without spaces between words. The last is Japanese's long vowel, which is in no script.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ー"
_UNSPACED_CHARACTER = regex.compile(f"[{_UNSPACED}]")
_MIXED_UNIT = regex.compile(f"[{_UNSPACED}]|[^ {_UNSPACED}]+")
_OPTIONAL_SPACE = regex.compile(f"(?<=[{_UNSPACED}]) | (?=[{_UNSPACED}])")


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

    @property
    def errors(self) -> int:
        return self.substitutions + self.deletions + self.insertions

    @property
    def wer(self) -> float:
        """Errors per reference unit, as a fraction. With an empty reference, the number of insertions."""
        return self.errors / max(self.reference_words, 1)

    def as_dict(self) -> dict[str, float | int | str]:
        cer = {"cer": self.wer} if self.unit == "character" else {}
        return {"wer": self.wer, **cer, "errors": self.errors, **asdict(self)}

    def summary(self) -> str:
        name, unit = ("CER", "character") if self.unit == "character" else ("WER", "word")
        rate = f"{self.wer:.2%}" if self.reference_words else "undefined"
        lines = [
            f"{name} {rate}: {_count(self.errors, 'error')} in {_count(self.reference_words, unit)} "
            f"({_count(self.substitutions, 'substitution')}, {_count(self.deletions, 'deletion')}, "
            f"{_count(self.insertions, 'insertion')})",
            f"{_count(self.utterances, 'utterance')}, normaliser: {self.normalize}",
        ]
        if self.unit == "mixed":
            lines.append("In scripts written without spaces, each character counts as a word.")
        return "\n".join(lines)


def wer(references: Texts, hypotheses: Texts, *, normalize: Normalization = "basic", cer: bool = False) -> Score:
    """Score two strings, two sequences of strings in the same order, or two mappings from id to string.

    The rate is the errors of all utterances over the words of all references; with `cer`, their characters.
    """
    edits: Counter[str] = Counter()
    reference_words = 0
    unit: Unit = "character" if cer else "word"
    pairs = _pair(references, hypotheses)
    for name, *given in pairs:
        if not all(isinstance(text, str) for text in given):
            kinds = " and ".join(type(text).__name__ for text in given)
            raise UsageError(f"Utterance {name!r} has {kinds} as its texts. Give one string on each side.")
        texts = [normalize_text(text, normalize) for text in given]
        if unit == "word" and any(not text.isascii() and _UNSPACED_CHARACTER.search(text) for text in texts):
            unit = "mixed"
        reference, hypothesis = (_split(text, unit) for text in texts)
        if (longest := max(len(reference), len(hypothesis))) > MAX_UNITS:
            raise DataError(
                f"A transcript has {longest:,} {'characters' if cer else 'words'}, and at most "
                f"{MAX_UNITS:,} can be aligned in one piece. Split it into utterances."
            )
        # The hint starts with a narrow band that widens as needed, so similar texts take near-linear time.
        edits.update(edit.tag for edit in Levenshtein.editops(reference, hypothesis, score_hint=64))
        reference_words += len(reference)
    return Score(edits["replace"], edits["delete"], edits["insert"], reference_words, len(pairs), normalize, unit)


def _pair(references: Texts, hypotheses: Texts) -> list[tuple[object, str, str]]:
    """Return each utterance's id or index, reference and hypothesis."""
    if isinstance(references, str) and isinstance(hypotheses, str):
        return [(0, references, hypotheses)]
    if isinstance(references, Mapping) and isinstance(hypotheses, Mapping):
        if references.keys() != hypotheses.keys():
            missing = [str(name) for name in references if name not in hypotheses]
            extra = [str(name) for name in hypotheses if name not in references]
            raise DataError(describe_mismatch(missing, extra, "the references", "the hypotheses"))
        return [(name, text, hypotheses[name]) for name, text in references.items()]
    if any(isinstance(x, str | Mapping) or not isinstance(x, Iterable) for x in (references, hypotheses)):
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
    return [(index, text, hypotheses[index]) for index, text in enumerate(references)]


def _split(text: str, unit: Unit) -> Sequence[str]:
    if text.isascii() or unit == "word":
        return text if unit == "character" else text.split()
    return _OPTIONAL_SPACE.sub("", text) if unit == "character" else _MIXED_UNIT.findall(text)


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
