"""WAV, FLAC, SPHERE and their kin through libsndfile, which starts much sooner than FFmpeg."""

import io
import os
import sys
from collections.abc import Iterator
from typing import BinaryIO

import soundfile

from speechconf.audio.decoder import Chunk, Decoder, Surround, chunk_samples
from speechconf.audio.headers import channel_mask
from speechconf.errors import AudioError

# libsndfile opens MP3 and Ogg too, but it stops silently after the first part of a joined file,
# and its MP3 decoder prints to stderr.
_SIGNATURES = (b"RIFF", b"RIFX", b"RF64", b"riff", b"fLaC", b"NIST", b"FORM", b".snd", b"caff")
_UNKNOWN_LENGTH = 2**63 - 1
_FRONT_AND_LFE_MASK = 0b1111


def open_sound(file: BinaryIO) -> soundfile.SoundFile | None:
    """The opened file, or None if it is one for FFmpeg."""
    file.seek(0)
    if file.read(4) not in _SIGNATURES:
        return None
    file.seek(0)
    # With a descriptor, which it closes even on failure, libsndfile decodes without taking the GIL.
    # On Windows it closes only the handle behind the descriptor, and may not share Python's C runtime.
    by_descriptor = isinstance(file, io.FileIO) and sys.platform != "win32"
    try:
        sound = soundfile.SoundFile(os.dup(file.fileno()) if by_descriptor else file, "r")
    except soundfile.LibsndfileError:
        return None
    # Apple's formats order surround channels in many ways, which only FFmpeg reports.
    needs_layout = sound.format in ("AIFF", "CAF") and Surround.usual(sound.channels)
    if sound.frames == _UNKNOWN_LENGTH or sound.subtype.startswith("MPEG") or needs_layout:
        sound.close()
        return None
    return sound


class SndfileDecoder(Decoder):
    def __init__(self, sound: soundfile.SoundFile, file: BinaryIO) -> None:
        self._sound = sound
        self._surround = Surround.usual(sound.channels)
        if self._surround and sound.format != "FLAC":
            position = file.seek(0, os.SEEK_CUR)  # libsndfile reads on from here.
            if channel_mask(file) & _FRONT_AND_LFE_MASK != _FRONT_AND_LFE_MASK:
                self._surround = None
            file.seek(position)
        self.rate, self.channels = sound.samplerate, sound.channels
        self.duration_seconds = sound.frames / sound.samplerate

    def chunks(self, start_seconds: float, end_seconds: float) -> Iterator[Chunk]:
        sound, rate = self._sound, self.rate
        end = round(min(end_seconds * rate, sound.frames))
        position = max(0, min(round(start_seconds * rate), end - 1)) if sound.seekable() else 0
        try:
            if position:
                sound.seek(position)
            while position < end:
                wanted = min(chunk_samples(rate, self.channels), end - position)
                samples = sound.read(wanted, dtype="float32", always_2d=True)
                if len(samples) < wanted:
                    break
                yield Chunk(samples, rate, position / rate, self._surround)
                position += wanted
        except soundfile.LibsndfileError:
            pass  # Reported below, like data that ends early.
        if position < end:
            raise AudioError(
                f"it is cut short or damaged, and does not hold the {self.duration_seconds:.1f} s "
                "that its header declares; copy or download it again"
            )
