"""What every corpus layout is read into."""

import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from speechconf.text.hotwords import Hotword

if TYPE_CHECKING:
    from speechconf.audio import Excerpt


@dataclass(frozen=True, slots=True)
class Utterance:
    """A stretch of audio and what is said in it. `id` is unique within its corpus."""

    id: str
    audio: "Excerpt"
    text: str
    """The transcript, or the label where the corpus gives only that."""
    speaker: str | None = None
    label: str | None = None
    duration_seconds: float | None = None
    """As the corpus states it. `None` means that the audio must be asked."""
    hotwords: tuple[Hotword, ...] = ()

    @property
    def category(self) -> str:
        """What a classifier should say: the label, or else the text."""
        return self.text if self.label is None else self.label


def seconds_in(utterances: Iterable[Utterance]) -> float:
    return sum(utterance.duration_seconds or 0 for utterance in utterances)


def tidied(utterance: Utterance) -> Utterance:
    """With single spaces and composed accents, so that what looks the same is the same word, label or speaker."""
    text, speaker, label = utterance.text, utterance.speaker, utterance.label
    # No white space but the plain space is printable. This is faster than splitting every text.
    spaced = "  " not in text and text.isprintable() and text == text.strip()
    if spaced and unicodedata.is_normalized("NFC", f"{text} {speaker} {label}"):
        return utterance
    text, speaker, label = (unicodedata.normalize("NFC", part or "") for part in (text, speaker, label))
    return replace(utterance, text=" ".join(text.split()), speaker=speaker or None, label=label or None)
