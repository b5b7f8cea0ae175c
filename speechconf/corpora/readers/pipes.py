"""The commands of a wav.scp that only decode one file. That file is read instead, and nothing is run."""

import re
import shlex
from pathlib import PurePosixPath

from speechconf.errors import DataError

MAX_CHARACTERS = 10_000

# Each is matched against a command's arguments, with a zero after each. Rates and sample formats make no difference
# to the words, since all audio is converted as it is read. Any other option may be an effect.
_FILE = r"(?P<file>[^-\0][^\0]*)\0"
_FLAC = r"(?:(?:-[cdsf]+|--(?:decode|stdout|silent|totally-silent|force))\0)*"
_SOX = r"(?:-[qRD]|-V\d?|--no-dither)\0"
_FFMPEG = r"(?:-(?:y|nostdin|nostats|hide_banner|vn)|-(?:v|loglevel|threads)\0\w+)\0"
_DECODERS = {
    "cat": _FILE,
    "flac": rf"(?=(?:.*\0)?(?:-[csf]*d|--decode)){_FLAC}{_FILE}{_FLAC}",
    "sph2pipe": rf"(?:-f\0(?:wav|rif|sph)\0|-[pua]\0|-c\0(?P<channel>[12])\0)*{_FILE}",
    "sox": (
        rf"(?:{_SOX}|-t\0(?:wav|flac|mp3|ogg|opus|sph)\0)*{_FILE}"
        rf"(?:{_SOX}|-t\0wav\0|-[rbc]\0?[\d.]+k?\0|-e\0[\w-]+\0)*-\0"
    ),
    "ffmpeg": (
        rf"(?:{_FFMPEG})*-i\0{_FILE}"
        rf"(?:{_FFMPEG}|-f\0wav\0|-a[rcb]\0\d+k?\0|-(?:acodec|c:a)\0pcm_\w+\0)*(?:-|pipe:1?)\0"
    ),
}


def decoded_file(command: str) -> tuple[str, int | None]:
    """The file that a command ending in | decodes, and the channel that it takes, from 0."""
    try:
        program, *arguments = shlex.split(command[:-1]) if len(command) <= MAX_CHARACTERS else [""]
    except ValueError:
        program, arguments = "", []
    pattern = _DECODERS.get(PurePosixPath(program).name)
    if not (pattern and (found := re.fullmatch(pattern, "".join(f"{argument}\0" for argument in arguments)))):
        raise DataError(
            f"{command[:200]!r} does more than decode one file with flac, sox, sph2pipe or ffmpeg, and a corpus's "
            "commands are never run. Save its output, and give that file's path."
        )
    channel = found.groupdict().get("channel")
    return found["file"], int(channel) - 1 if channel else None
