"""What recognition returns."""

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
class Transcript:
    """The words of one recording, which lasts `duration` seconds."""

    words: tuple[Word, ...]
    duration: float

    @property
    def text(self) -> str:
        return " ".join(word.text for word in self.words)
