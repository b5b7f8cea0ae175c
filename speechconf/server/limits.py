"""What one server takes on. The command line shows the defaults, so this module imports nothing heavy."""

from dataclasses import dataclass

MAX_KEYWORDS = 1000
MAX_FIELD_BYTES = 16 * 1024
MAX_JSON_BYTES = 16 * 2**20
MIN_UPLOAD_BYTES_A_SECOND = 4000


@dataclass(frozen=True, slots=True)
class Limits:
    upload_mb: float = 1000
    audio_minutes: float = 240
    requests: int = 64
    sockets: int = 8
    stall_seconds: float = 30
    """How long a client may leave its request unfinished, or the answer unread."""
    socket_idle_seconds: float = 300

    @property
    def upload_bytes(self) -> int:
        return round(self.upload_mb * 1e6)
