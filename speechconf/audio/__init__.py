"""Any recording in, 16 kHz mono float32 out."""

from speechconf.audio.folders import EXTENSIONS, Recording, files_under, find_recordings
from speechconf.audio.reading import SAMPLE_RATE, AudioInfo, blocks, decoded_seconds, probe, read
from speechconf.audio.sources import Audio, Excerpt, spooled

__all__ = [
    "EXTENSIONS",
    "SAMPLE_RATE",
    "Audio",
    "AudioInfo",
    "Excerpt",
    "Recording",
    "blocks",
    "decoded_seconds",
    "files_under",
    "find_recordings",
    "probe",
    "read",
    "spooled",
]
