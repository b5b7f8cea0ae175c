"""What every corpus layout is read into."""

from dataclasses import dataclass

from speechconf.audio import Excerpt


@dataclass(frozen=True, slots=True)
class Utterance:
    """A stretch of audio and what is said in it. `id` is unique within its corpus."""

    id: str
    audio: Excerpt
    text: str
    speaker: str | None = None
