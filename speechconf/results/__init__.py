"""What recognition and classification return."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, product
from typing import Any, ClassVar, NamedTuple

from speechconf.results.segmentation import Segment as Segment
from speechconf.results.segmentation import segments as segments

# The code of ISO 639 for a language that cannot be determined.
UNKNOWN_LANGUAGE = "und"


@dataclass(slots=True)  # A frozen one takes three times as long to make.
class Token:
    """One unit of the vocabulary, over the encoder frames `start_frame` up to but not `end_frame`."""

    id: int
    start_frame: int
    end_frame: int
    confidence: float


@dataclass(frozen=True, slots=True)
class Word:
    """A word with its punctuation, timed in seconds from the start of the audio.

    `confidence` runs from 0 to 1. `matched` is false where `align` did not find the word that it was given.
    """

    text: str
    start: float
    end: float
    confidence: float
    matched: bool = True
    speaker: str | None = None


class WordColumns(NamedTuple):
    """The fields of successive words."""

    texts: Sequence[str] = ()
    starts: Sequence[float] = ()
    ends: Sequence[float] = ()
    confidences: Sequence[float] = ()


class DeferredWords(Sequence[Word]):
    """Words that `make` gives when they are first read, since that costs more than all else that the host does.

    `columns` has their texts and confidences, with the model's rough times.
    """

    def __init__(self, columns: WordColumns, make: Callable[[], tuple[Word, ...]]) -> None:
        self.columns = columns
        self._words: tuple[Word, ...] | Callable[[], tuple[Word, ...]] = make

    def made(self) -> tuple[Word, ...]:
        if callable(words := self._words):
            words = self._words = words()
        return words

    def __len__(self) -> int:
        return len(self.columns.texts)

    def __iter__(self) -> Iterator[Word]:
        return iter(self.made())

    def __getitem__(self, index: Any) -> Any:
        return self.made()[index]


def columns(words: Sequence[Word]) -> WordColumns:
    """Their fields, without making any that are deferred."""
    if type(words) is DeferredWords:
        return words.columns
    return WordColumns(*zip(*[(word.text, word.start, word.end, word.confidence) for word in words], strict=True))


class _WordsField:
    """A dataclass's field that keeps its words `as_given`, and reads as a tuple."""

    def __get__(self, owner: Any, _: type) -> tuple[Word, ...]:
        words = owner.as_given
        return words.made() if type(words) is DeferredWords else words

    def __set__(self, owner: object, words: Sequence[Word]) -> None:
        owner.__dict__["as_given"] = words


@dataclass(frozen=True)
class _Text:
    words: Sequence[Word]
    as_given: ClassVar[Sequence[Word]]  # Each instance has its own, but it is no field.

    @property
    def text(self) -> str:
        return " ".join(columns(self.as_given).texts)


_Text.words = _WordsField()  # type: ignore[assignment]  # In the class, it would be taken for a default.


@dataclass(frozen=True, slots=True)
class Mismatch:
    """A passage, in seconds, where the text given to `align` and the audio disagree. Either side may be empty."""

    start: float
    end: float
    written: str
    heard: str


@dataclass(frozen=True)
class Hypothesis(_Text):
    """One entry of an n-best list. `score` is in nats, hotwords and language model included, and 0 for the best."""

    score: float = 0.0


@dataclass(frozen=True)
class Transcript(_Text):
    """The words of one recording, which lasts `duration` seconds. If asked for, `nbest` has them and their rivals."""

    duration: float
    mismatches: tuple[Mismatch, ...] = ()
    nbest: tuple[Hypothesis, ...] = ()
    nbest_limit: int = field(default=0, repr=False)
    language: str | None = None
    """Its ISO 639-1 code; `und` for speech that the model seems not to know; None if too few words tell."""

    @property
    def segments(self) -> tuple[Segment, ...]:
        """The words in sentences, each of one speaker."""
        return tuple(segments(self.words))

    @classmethod
    def join(cls, parts: Iterable["Transcript"]) -> "Transcript":
        """The whole of a recording that was decoded in parts."""
        if len(parts := list(parts)) < 2:
            return parts[0] if parts else cls((), 0.0)
        spoken = [part.as_given for part in parts if part.as_given]
        limit = max([part.nbest_limit for part in parts])
        return cls(
            spoken[0] if len(spoken) == 1 else tuple(chain.from_iterable(spoken)),
            parts[-1].duration,
            tuple([mismatch for part in parts for mismatch in part.mismatches]),
            distinct(_best_joins([part.nbest for part in parts if part.nbest], limit)) if limit else (),
            limit,
            parts[-1].language,
        )


def distinct(hypotheses: Iterable[Hypothesis]) -> tuple[Hypothesis, ...]:
    """The best hypothesis with each text, best first."""
    by_text: dict[str, Hypothesis] = {}
    for hypothesis in sorted(hypotheses, key=lambda one: -one.score):
        by_text.setdefault(hypothesis.text, hypothesis)
    return tuple(by_text.values())


def _best_joins(lists: Sequence[Sequence[Hypothesis]], limit: int) -> Sequence[Hypothesis]:
    """The best ways to take one of each list. It goes by halves, or the words of hours would be copied for each."""
    if len(lists) < 2:
        return lists[0] if lists else ()
    pairs = product(_best_joins(lists[: len(lists) // 2], limit), _best_joins(lists[len(lists) // 2 :], limit))
    best = sorted(pairs, key=lambda pair: -pair[0].score - pair[1].score)[:limit]
    return [Hypothesis((*a.words, *b.words), a.score + b.score) for a, b in best]


@dataclass(frozen=True, slots=True)
class Classification:
    """The likeliest label of a recording of `duration` seconds. `scores` has each label's probability, best first."""

    label: str
    scores: dict[str, float]
    duration: float
