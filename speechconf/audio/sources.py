"""The kinds of input, and the decoder that opens each."""

import io
import os
import shutil
import tempfile
import threading
import weakref
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Protocol, cast

from numpy.typing import ArrayLike

from speechconf.audio.arrays import ArrayDecoder
from speechconf.audio.decoder import Decoder, check_limits, check_track
from speechconf.audio.headers import Corrected, corrected_length, find_data
from speechconf.audio.sndfile import SndfileDecoder, open_sound
from speechconf.audio.truncation import is_cut_short
from speechconf.errors import AudioError, UsageError


class Member(Protocol):
    """Audio that is stored inside another file, such as a tar or Parquet shard. It must be hashable."""

    @property
    def name(self) -> str: ...

    def open(self) -> BinaryIO:
        """A seekable file of the audio's bytes alone. The reader closes it."""


@dataclass(frozen=True, slots=True)
class Excerpt:
    """A stretch of a file, or of a `member` of it. Without a duration it runs to the end.

    `channel` counts from 0, and applies where the call that reads the excerpt names none.
    """

    path: Path
    offset_seconds: float = 0.0
    duration_seconds: float | None = None
    member: Member | None = None
    channel: int | None = None


type Audio = str | os.PathLike[str] | Excerpt | BinaryIO | ArrayLike

_READ_ONCE = "a pipe can be read only once; save it to a file first"
# Earlier excerpts are cheap to reach, and may be decoded from the start with no seek.
_LATE_SECONDS = 10
_idle_decoders: deque[tuple[object, Decoder]] = deque(maxlen=8)
_idle_lock = threading.Lock()


@contextmanager
def spooled(file: BinaryIO) -> Iterator[Path]:
    """Copy a pipe to a temporary file, which can be probed and read any number of times."""
    with tempfile.TemporaryDirectory(prefix="speechconf-") as folder:
        path = Path(folder, "stdin")
        try:
            with path.open("wb") as copy:
                shutil.copyfileobj(file, copy)
        except OSError as error:
            raise AudioError(f"Cannot copy the pipe to {folder}: {error.strerror}. TMPDIR sets the place") from error
        yield path


@contextmanager
def opened(
    audio: Audio, sample_rate: int | None, track: int | None = None, *, allow_pipe: bool = True
) -> Iterator[Decoder]:
    """The decoder of `audio`. Whatever goes wrong while it is open is reported under the audio's name."""
    source = audio.path if isinstance(audio, Excerpt) else audio
    decoder: Decoder
    try:
        with ExitStack() as stack:
            if isinstance(audio, Excerpt) and audio.member is not None:
                name = f"{audio.member.name} in {audio.path}"
                decoder = _open_file(stack.enter_context(audio.member.open()), track, stack, allow_pipe)
            elif isinstance(source, str | os.PathLike):
                name, path = os.fspath(source), Path(source)
                late = isinstance(audio, Excerpt) and audio.offset_seconds > _LATE_SECONDS and path.is_file()
                if late:
                    decoder = stack.enter_context(_cached_decoder(path, track))
                else:
                    decoder = _open_path(path, track, stack, allow_pipe)
            elif hasattr(source, "read"):
                name = str(getattr(source, "name", "the audio file"))
                decoder = _open_file(cast(BinaryIO, source), track, stack, allow_pipe)
            else:
                name = "the audio array"
                decoder = ArrayDecoder(source, sample_rate)
            check_limits(decoder.rate, decoder.channels)
            check_track(track, decoder.tracks)
            yield decoder
    except AudioError as error:
        raise AudioError(f"Cannot read {name}: {error}") from error
    except OSError as error:
        raise AudioError(f"Cannot read {name}: {error.strerror or error}") from error


@contextmanager
def _cached_decoder(path: Path, track: int | None) -> Iterator[Decoder]:
    """A decoder that stays open for the next excerpt, which would otherwise scan or index the whole file again."""
    stat = path.stat()
    # A forked process shares the file's position with its parent, so it must open its own.
    key = os.getpid(), stat.st_dev, stat.st_ino, stat.st_mtime_ns, stat.st_size, track
    with _idle_lock:
        if idle := next((decoder for its_key, decoder in _idle_decoders if its_key == key), None):
            _idle_decoders.remove((key, idle))
    with ExitStack() as stack:
        decoder = idle or _open_path(path, track, stack, allow_pipe=False)
        yield decoder
        if decoder.keeps_index:
            if not idle:
                weakref.finalize(decoder, stack.pop_all().close)
            with _idle_lock:
                _idle_decoders.append((key, decoder))


def _open_path(path: Path, track: int | None, stack: ExitStack, allow_pipe: bool) -> Decoder:
    # Merely opening and closing a named pipe would end the program that writes to it.
    if not allow_pipe and path.is_fifo():
        raise AudioError(_READ_ONCE)
    if path.is_char_device():
        raise AudioError("it is a device, not a recording")
    return _open_file(stack.enter_context(path.open("rb", buffering=0)), track, stack, allow_pipe)


def _open_file(file: BinaryIO, track: int | None, stack: ExitStack, allow_pipe: bool) -> Decoder:
    if isinstance(file, io.TextIOBase):
        raise UsageError('Audio must be opened in binary mode: use open(path, "rb") or sys.stdin.buffer')
    if not (hasattr(file, "seekable") and file.seekable()):
        if not allow_pipe:
            raise AudioError(_READ_ONCE)
        return _open_path(stack.enter_context(spooled(file)), track, stack, allow_pipe)
    if not (size := file.seek(0, os.SEEK_END)):
        raise AudioError("it is empty")
    data = find_data(file, size)
    if is_cut_short(file, size, data):
        raise AudioError("it is cut short, and smaller than its header declares; copy or download it again")
    unbounded = False
    if data and (length := corrected_length(file, size, data)):
        file, unbounded = cast(BinaryIO, Corrected(file, data, length)), not data.holds(length)
    if not unbounded and (sound := open_sound(file)) is not None:
        return SndfileDecoder(stack.enter_context(sound), file)
    # Loading FFmpeg takes longer than decoding a short clip, so only the files that need it pay.
    from speechconf.audio.ffmpeg import FfmpegDecoder, open_container

    return FfmpegDecoder(stack.enter_context(open_container(file, ignore_wav_length=unbounded)), track)
