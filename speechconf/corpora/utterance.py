"""What every corpus layout is read into."""

import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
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
    may_end_early: bool = field(default=False, compare=False, repr=False)
    """Whether a duration that is stated without an offset may mean only the start of the file. See `within`."""

    @property
    def category(self) -> str:
        """What a classifier should say: the label, or else the text."""
        return self.text if self.label is None else self.label

    def within(self, file_seconds: float | None) -> "Utterance":
        """The utterance once its file's length is known: cut to a stated duration that is clearly shorter.

        NeMo always cuts there. But a whole file's duration is often rounded down into its last word.
        """
        if not (self.may_end_early and (stated := self.duration_seconds) and file_seconds):
            return self
        if not ends_early(stated, file_seconds):
            return self
        return replace(self, audio=replace(self.audio, duration_seconds=stated), may_end_early=False)


def ends_early(stated_seconds: float, file_seconds: float) -> bool:
    return file_seconds >= stated_seconds + (1.0 if stated_seconds % 1 == 0 else 0.25)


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
