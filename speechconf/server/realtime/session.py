"""The settings of a realtime transcription session, as `session.update` gives them."""

import io
from typing import Annotated, Any, Literal, Self

import numpy as np
import soundfile
from pydantic import Field, model_validator

from speechconf.server.options import Hints, Strict

WORDS_EVENT = "speechconf.words"

_G711 = {"audio/pcmu": "ULAW", "audio/pcma": "ALAW"}
_G711_RATE = 8000


class AudioFormat(Strict):
    type: Literal["audio/pcm", "audio/pcmu", "audio/pcma"] = "audio/pcm"
    rate: Annotated[int, Field(ge=8000, le=192_000)] = 24_000

    @model_validator(mode="after")
    def _fix_rate(self) -> Self:
        self.rate = _G711_RATE if self.type in _G711 else self.rate
        return self

    @property
    def sample_bytes(self) -> int:
        return 1 if self.type in _G711 else 2

    def decode(self, data: bytes) -> np.ndarray:
        layout = {"samplerate": self.rate, "channels": 1, "subtype": _G711.get(self.type, "PCM_16"), "endian": "LITTLE"}
        return soundfile.read(io.BytesIO(data), dtype="float32", format="RAW", **layout)[0]


class TurnDetection(Strict):
    """A turn ends at a pause between words. The last four fields are accepted, as clients send them unasked."""

    type: Literal["server_vad"] = "server_vad"
    silence_duration_ms: Annotated[int, Field(ge=0, le=60_000)] = 500
    threshold: float | None = None
    prefix_padding_ms: int | None = None
    create_response: bool | None = None
    interrupt_response: bool | None = None


class _Input(Strict):
    format: AudioFormat = AudioFormat()
    transcription: Hints = Hints()
    turn_detection: TurnDetection | None = TurnDetection()
    noise_reduction: None = None


class _Audio(Strict):
    input: _Input = _Input()


class Session(Strict):
    type: Literal["transcription"] = "transcription"
    audio: _Audio = _Audio()
    include: list[Literal["speechconf.words"]] | None = None

    def updated(self, changes: object) -> "Session":
        return Session.model_validate(_merged(self.model_dump(exclude_unset=True), changes))


def _merged(old: Any, new: Any) -> Any:
    """What an update leaves out stays, unless the object that it belongs to changes its type."""
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    if "type" in old and new.get("type", old["type"]) != old["type"]:
        return new
    return old | {key: _merged(old.get(key), value) for key, value in new.items()}
