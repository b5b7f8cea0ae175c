"""Write utterances as a manifest."""

import json
from collections.abc import Iterable, Iterator
from functools import cache
from os.path import dirname, relpath
from pathlib import Path

from speechconf.corpora.readers.columns import MEMBER
from speechconf.corpora.utterance import Utterance
from speechconf.text.hotwords import Hotword

_ENCODER = json.JSONEncoder(ensure_ascii=False)


def manifest_lines(utterances: Iterable[Utterance], folder: Path) -> Iterator[str]:
    """The lines, with their endings, of a manifest that is to be saved in `folder`."""
    # ".." leads out of the folder that a link points to, so paths are compared without links.
    home = folder.resolve()

    @cache
    def way_to(audio_folder: str) -> Path:
        real = Path(audio_folder).resolve()
        # Audio in or next to the manifest's folder tends to move with it, and other audio to stay.
        nearby = real.is_relative_to(home) or (home.parent != Path(home.anchor) and real.is_relative_to(home.parent))
        return Path(relpath(real, home)) if nearby else real

    for utterance in utterances:
        audio = utterance.audio
        name = (way_to(dirname(audio.path)) / audio.path.name).as_posix()  # noqa: PTH120 - Path.parent is slow.
        is_excerpt = audio.offset_seconds > 0 or audio.duration_seconds is not None
        entry = {
            "id": utterance.id,
            "audio_filepath": f"./{name}" if name.startswith("~") else name,  # Not a home folder.
            MEMBER: audio.member.name if audio.member else None,
            "channel_selector": audio.channel,
            "offset": audio.offset_seconds if is_excerpt else None,
            "duration": utterance.duration_seconds if audio.duration_seconds is None else audio.duration_seconds,
            "text": None if utterance.text == utterance.label else utterance.text,
            "label": utterance.label,
            "speaker": utterance.speaker,
            "hotwords": _listed(utterance.hotwords) if utterance.hotwords else None,
        }
        yield _ENCODER.encode({key: value for key, value in entry.items() if value is not None}) + "\n"


def _listed(hotwords: tuple[Hotword, ...]) -> list[str] | dict[str, float]:
    return [text for text, _ in hotwords] if all(weight == 1 for _, weight in hotwords) else dict(hotwords)
