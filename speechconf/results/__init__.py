"""What recognition and classification return."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import product

from speechconf.results.segmentation import Segment as Segment
from speechconf.results.segmentation import segments as segments

# The code of ISO 639 for a language that cannot be determined.
UNKNOWN_LANGUAGE = "und"


@dataclass(frozen=True, slots=True)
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


@dataclass(frozen=True, slots=True)
class Mismatch:
    """A passage, in seconds, where the text given to `align` and the audio disagree. Either side may be empty."""

    start: float
    end: float
    written: str
    heard: str


@dataclass(frozen=True, slots=True)
class Hypothesis:
    """One entry of an n-best list. `score` is in nats, hotwords and language model included, and 0 for the best."""

    words: tuple[Word, ...]
    score: float = 0.0

    @property
    def text(self) -> str:
        return " ".join(word.text for word in self.words)


@dataclass(frozen=True, slots=True)
class Transcript:
    """The words of one recording, which lasts `duration` seconds. If asked for, `nbest` has them and their rivals."""

    words: tuple[Word, ...]
    duration: float
    mismatches: tuple[Mismatch, ...] = ()
    nbest: tuple[Hypothesis, ...] = ()
    nbest_limit: int = field(default=0, repr=False)
    language: str | None = None
    """Its ISO 639-1 code; `und` for speech that the model seems not to know; None if too few words tell."""

    @property
    def text(self) -> str:
        return " ".join(word.text for word in self.words)

    @property
    def segments(self) -> tuple[Segment, ...]:
        """The words in sentences, each of one speaker."""
        return tuple(segments(self.words))

    @classmethod
    def join(cls, parts: Iterable["Transcript"]) -> "Transcript":
        """The whole of a recording that was decoded in parts."""
        parts = list(parts)
        limit = max((part.nbest_limit for part in parts), default=0)
        return cls(
            tuple(word for part in parts for word in part.words),
            parts[-1].duration if parts else 0.0,
            tuple(mismatch for part in parts for mismatch in part.mismatches),
            distinct(_best_joins([part.nbest for part in parts if part.nbest], limit)),
            limit,
            parts[-1].language if parts else None,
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
    return [Hypothesis(a.words + b.words, a.score + b.score) for a, b in best]


@dataclass(frozen=True, slots=True)
class Classification:
    """The likeliest label of a recording of `duration` seconds. `scores` has each label's probability, best first."""

    label: str
    scores: dict[str, float]
    duration: float
