"""What every corpus layout is read into."""

from collections.abc import Iterable
from dataclasses import dataclass

from speechconf.audio import Excerpt
from speechconf.text.hotwords import Hotword


@dataclass(frozen=True, slots=True)
class Utterance:
    """A stretch of audio and what is said in it. `id` is unique within its corpus."""

    id: str
    audio: Excerpt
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
