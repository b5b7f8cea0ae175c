"""What recognition and classification return."""

from collections.abc import Iterable
from dataclasses import dataclass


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

    `confidence` runs from 0 to 1. `matched` is false where `align` did not hear the word that it was given.
    """

    text: str
    start: float
    end: float
    confidence: float
    matched: bool = True


@dataclass(frozen=True, slots=True)
class Mismatch:
    """A passage, in seconds, where the text given to `align` and the audio disagree. Either side may be empty."""

    start: float
    end: float
    written: str
    heard: str


@dataclass(frozen=True, slots=True)
class Transcript:
    """The words of one recording, which lasts `duration` seconds."""

    words: tuple[Word, ...]
    duration: float
    mismatches: tuple[Mismatch, ...] = ()

    @property
    def text(self) -> str:
        return " ".join(word.text for word in self.words)

    @classmethod
    def join(cls, parts: Iterable["Transcript"]) -> "Transcript":
        """The whole of a recording that was decoded in parts."""
        parts = list(parts)
        return cls(
            tuple(word for part in parts for word in part.words),
            parts[-1].duration if parts else 0.0,
            tuple(mismatch for part in parts for mismatch in part.mismatches),
        )


@dataclass(frozen=True, slots=True)
class Classification:
    """The likeliest label of a recording of `duration` seconds. `scores` has each label's probability, best first."""

    label: str
    scores: dict[str, float]
    duration: float
