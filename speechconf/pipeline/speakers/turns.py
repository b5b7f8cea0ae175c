"""Gives words the speakers of a diariser's turns."""

import unicodedata
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path, PurePath

from speechconf.corpora.readers.rttm import Turn, read_rttm
from speechconf.errors import DataError, UsageError
from speechconf.results import Transcript, Word
from speechconf.results.breaks import ends_sentence

# A word outside all turns takes the nearest, if that is this near. Diarisers miss short and faint speech.
_REACH_SECONDS = 2.0
UNKNOWN_SPEAKER = "Unknown"


class Diarization:
    """The turns in an RTTM file, or in all those of a folder."""

    def __init__(self, path: Path) -> None:
        self._path = path
        if not path.exists():
            raise UsageError(
                f"There is no {path}. The speakers come from `channels`, an RTTM file or a folder of them."
            )
        files = sorted(one for one in path.rglob("*") if one.suffix.lower() == ".rttm") if path.is_dir() else [path]
        if not files:
            raise DataError(f"{path} holds no RTTM file. Give the output of a diariser, or `channels`.")
        self._found: dict[str, dict[Path, list[Turn]]] = defaultdict(dict)
        for file in files:
            recordings = read_rttm(file)
            for name, turns in recordings.items():
                self._found[_key(name)][file] = turns
            # Diarisers often write a stand-in for the name, and nothing for a silent recording.
            if len(recordings) < 2:
                self._found[_key(file.stem)][file] = next(iter(recordings.values()), [])
        self._only = next(iter(recordings.values()), []) if files == [path] and len(recordings) < 2 else None

    def turns(self, recording: PurePath, *, is_alone: bool = False) -> list[Turn]:
        """Those under the recording's name. If `is_alone`, a file that has one recording may call it anything."""
        if is_alone and self._only is not None:
            return self._only
        found = self._found.get(_key(recording.stem)) or self._found.get(_key(recording.name))
        if not found:
            raise DataError(f"{self._path} has no turns for {recording}. Call it {recording.stem} in the second field.")
        if len(found) > 1:  # As for a/x.wav and b/x.wav.
            beside = {file: turns for file, turns in found.items() if file.parent.name == recording.parent.name}
            if len(beside) != 1:
                raise DataError(f"{' and '.join(map(str, list(found)[:2]))} both have turns for {recording}. Keep one.")
            found = beside
        return next(iter(found.values()))


def _key(name: str) -> str:
    return "_".join(unicodedata.normalize("NFC", name).split())


def with_speakers(
    parts: Iterable[Transcript], turns: Iterable[Turn], names: Sequence[str] = ()
) -> Iterator[Transcript]:
    """`names` are for the speakers in the order of their first turns, or are each written `LABEL=Name`."""
    upcoming, near, speaker = deque(_named(sorted(turns), checked_names(names))), list[Turn](), None
    for part in parts:
        words: list[Word] = []
        for word in part.words:
            while upcoming and upcoming[0].start < word.end + _REACH_SECONDS:
                near.append(upcoming.popleft())
            near = [turn for turn in near if turn.end > word.start - _REACH_SECONDS]
            speaker = _speaker(word, near, speaker)
            # A sentence's first word goes with its second, since a turn's start often overlaps the last one's end.
            if words and (last := words[-1]).text.istitle() and not ends_sentence(last.text, ""):
                is_within = any(t.speaker == speaker and t.start < last.end and last.start < t.end for t in near)
                words[-1] = replace(last, speaker=speaker) if is_within else last
            words.append(replace(word, speaker=speaker))
        yield replace(part, words=tuple(words))


def _speaker(word: Word, turns: Sequence[Turn], previous: str | None) -> str:
    """Whose turn covers most of it, or is nearest. Of two who speak at once, the model follows the one it was on."""

    def fit(turn: Turn) -> tuple[float, bool]:
        return min(word.end, turn.end) - max(word.start, turn.start), turn.speaker == previous

    return max(turns, key=fit).speaker if turns else UNKNOWN_SPEAKER


def checked_names(names: Sequence[str]) -> tuple[str, ...]:
    if isinstance(names, str):
        raise UsageError(f"The speakers' names are {names!r}. Give a list of them.")
    names = tuple(" ".join(name.split()) for name in names)
    if len(set(names)) < len(names) or not all(half.strip() for name in names for half in name.split("=", 1)):
        raise UsageError("A speaker's name is empty or repeated. Give each their own, as in Agent,Caller.")
    if len({"=" in name for name in names}) > 1:
        raise UsageError("Write all the speakers' names as LABEL=Name, or none.")
    return names


def _named(turns: Sequence[Turn], names: Sequence[str]) -> list[Turn]:
    pairs = [name.split("=", 1) for name in names if "=" in name]
    in_order = zip(dict.fromkeys(turn.speaker for turn in turns), names, strict=False)
    renamed = {label.strip(): name.strip() for label, name in pairs or in_order}
    return [turn._replace(speaker=renamed.get(turn.speaker, turn.speaker)) for turn in turns]
