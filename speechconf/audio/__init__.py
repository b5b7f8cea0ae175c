"""Any recording in, 16 kHz mono float32 out."""

from speechconf.audio.folders import Recording, files_under, find_recordings, is_audio
from speechconf.audio.reading import SAMPLE_RATE, AudioInfo, Blocks, blocks, decoded_seconds, probe, read
from speechconf.audio.sources import Audio, Excerpt, Member, spooled

__all__ = [
    "SAMPLE_RATE",
    "Audio",
    "AudioInfo",
    "Blocks",
    "Excerpt",
    "Member",
    "Recording",
    "blocks",
    "decoded_seconds",
    "files_under",
    "find_recordings",
    "is_audio",
    "probe",
    "read",
    "spooled",
]
