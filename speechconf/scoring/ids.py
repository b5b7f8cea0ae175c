"""Matching the ids and paths of references with those of hypotheses."""

import logging
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from itertools import dropwhile, product
from typing import NamedTuple

from speechconf.corpora.readers.lines import AUDIO_SUFFIX
from speechconf.corpora.readers.record import Record
from speechconf.corpora.transcripts import Transcripts
from speechconf.errors import DataError

_OTHER_SUFFIX = re.compile(r"\.[A-Za-z][A-Za-z0-9]{1,3}$")
_CHANNEL = re.compile(r"(?:#|\.channel)(\d{1,3})$")
# Control characters, the marks that reorder or break a line, and halves of surrogate pairs.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")

logger = logging.getLogger(__name__)


class _Name(NamedTuple):
    stem: str
    suffix: str
    folders: tuple[str, ...]  # The innermost comes first.
    part: tuple[int, float]  # Which channel and segment of the recording.
    spelling: str
    entry: Record

    @property
    def label(self) -> str:
        return printable(self.spelling)


_Pair = tuple[_Name, _Name]


def printable(text: str, longest: int = 1000) -> str:
    """A user's text cut to length, with an escape for each character that a terminal would act on."""
    text = text if len(text) <= longest else f"{text[: longest - 1]}…"
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def match_ids(references: Transcripts, hypotheses: Transcripts) -> list[str]:
    """The hypothesis's text for each reference, or a `DataError` that lists those left over."""
    # Names that are spelt alike on both sides, as they mostly are, need not be taken apart.
    texts = {entry.name: entry.text for entry in hypotheses.entries}
    alike = [text for entry in references.entries if (text := texts.pop(entry.name, None)) is not None]
    if len(alike) == len(references.entries) == len(hypotheses.entries):
        return alike
    attempts = []
    for ours, theirs in product(_namings(references), _namings(hypotheses)):
        attempts.append((pairs := list(_match(ours, theirs)), ours, theirs))
        if len(pairs) == len(ours) == len(theirs):
            break
    pairs, ours, theirs = max(attempts, key=lambda attempt: len(attempt[0]))
    paired = {id(name) for pair in pairs for name in pair}
    missing, extra = ([name for name in names if id(name) not in paired] for names in (ours, theirs))
    _refuse_repeats(missing)
    _refuse_repeats(extra)
    missing = list(dropwhile(lambda name: references.is_optional(name.entry), missing))  # Asking may be slow.
    if extra or (missing and not hypotheses.omits_empty):
        raise DataError(describe_mismatch(_places(missing), _places(extra), str(references.path), str(hypotheses.path)))
    if missing:
        logger.warning(
            "%s has no words for %d of the recordings, such as %s. Their words count as deletions.",
            *(hypotheses.path, len(missing), missing[0].label),
        )
    if moved := next((pair for pair in pairs if _in_other_folders(*pair)), None):
        logger.warning("Paired by file name across folders, such as %s with %s.", *(n.label for n in moved))
    texts_by_name = {id(one): other.entry.text for one, other in pairs}
    return [texts_by_name.get(id(name), "") for name in ours]


def share_ids(references: Transcripts, hypotheses: Transcripts) -> bool:
    """Whether any utterance is named on both sides."""
    return any(any(_match(ours, theirs)) for ours in _namings(references) for theirs in _namings(hypotheses))


def describe_mismatch(missing: list[str], extra: list[str], references: str, hypotheses: str) -> str:
    lines = ["The two sides do not hold the same utterances."]
    for names, here, there in (missing, references, hypotheses), (extra, hypotheses, references):
        if names:
            lines.append(f"{len(names):,} in {here} but not in {there}:")
            lines += [f"  {name}" for name in names[:5]] + ["  ..."] * (len(names) > 5)
    lines.append("Correct the ids, remove these, or add them to the other side; an empty text is allowed.")
    return "\n".join(lines)


def _namings(side: Transcripts) -> Iterator[list[_Name]]:
    """Name the entries by id and then by audio path, since the other side may know only one of the two."""
    yield [_parse(entry.id or entry.audio, entry, by_audio=not entry.id) for entry in side.entries]
    if any(entry.id and entry.audio for entry in side.entries):
        yield [_parse(entry.audio or entry.id, entry, by_audio=True) for entry in side.entries]


def _parse(label: str, entry: Record, *, by_audio: bool) -> _Name:
    # macOS decomposes the accents in file names, and a CTM cannot hold the spaces.
    name = unicodedata.normalize("NFC", label).replace("\\", "/").replace(" ", "_")
    is_segment = entry.offset_seconds is not None and not by_audio  # Its id is enough.
    channel = 1 if is_segment else entry.channel or 1
    if marked := _CHANNEL.search(name):
        name, channel = name[: marked.start()], int(marked[1])
    elif channel != 1:
        label += f"#{channel}"
    offset_seconds = round(entry.offset_seconds or 0, 3) if by_audio else 0.0
    if offset_seconds:
        label += f" from {offset_seconds} s"
    *folders, stem = name.split("/")
    suffix = ""
    if audio := AUDIO_SUFFIX.search(stem):
        stem, suffix = stem[: audio.start()], audio[0]
    inward = tuple(folder for folder in reversed(folders) if folder not in ("", "."))
    return _Name(stem, suffix, inward, (channel, offset_seconds), label, entry)


def _match(ours: list[_Name], theirs: list[_Name]) -> Iterator[_Pair]:
    """Pair names by stem, and where several share a stem, by their folders and then their extensions."""
    _cut_other_suffixes(ours, theirs)
    _cut_other_suffixes(theirs, ours)
    in_both = {name.folders[:1] for name in ours} & {name.folders[:1] for name in theirs} - {()}
    left, right = (_group(names, lambda name: (name.stem, name.part)) for names in (ours, theirs))
    for key, group in left.items():
        for one, other in _narrow(group, right.get(key, []), depth=0):
            # A moved corpus has other folders. Where the sides share some, a different one is a mismatch.
            if not (in_both and _in_other_folders(one, other)):
                yield one, other


def _narrow(ours: list[_Name], theirs: list[_Name], depth: int) -> Iterator[_Pair]:
    if len(ours) == len(theirs) == 1:
        yield ours[0], theirs[0]
    elif ours and theirs and any(len(name.folders) > depth for name in ours + theirs):
        left, right = (_group(names, lambda name: name.folders[depth : depth + 1]) for names in (ours, theirs))
        shared = [folder for folder in left if folder in right]
        for folder in shared:
            yield from _narrow(left.pop(folder), right.pop(folder), depth + 1)
        # What is left over may differ only in its root, or in that one side gives less of the path.
        if len(left) == len(right) == 1 and (not shared or () in left or () in right):
            yield from _narrow(left.popitem()[1], right.popitem()[1], depth + 1)
    elif ours and theirs:
        left, right = (_group(names, lambda name: name.suffix) for names in (ours, theirs))
        for suffix, group in left.items():
            if len(group) == len(right.get(suffix, [])) == 1:
                yield group[0], right[suffix][0]


def _cut_other_suffixes(names: list[_Name], others: list[_Name]) -> None:
    """Audio may have any extension, so an unknown one is cut where the other side has just the stem."""
    stems = {name.stem for name in others}
    for index, name in enumerate(names):
        other = None if name.suffix or name.stem in stems else _OTHER_SUFFIX.search(name.stem)
        if other and name.stem[: other.start()] in stems:
            names[index] = name._replace(stem=name.stem[: other.start()], suffix=other[0])


def _group(names: list[_Name], key: Callable[[_Name], Hashable]) -> dict[Hashable, list[_Name]]:
    groups = defaultdict(list)
    for name in names:
        groups[key(name)].append(name)
    return groups


def _refuse_repeats(names: list[_Name]) -> None:
    for first, *repeats in _group(names, lambda name: (name.stem, name.suffix, name.folders, name.part)).values():
        if repeats:
            raise DataError(
                f"{repeats[0].entry.place}: {repeats[0].label} was already given in {first.entry.place}. "
                "Remove one, or give each utterance its own id."
            )


def _in_other_folders(one: _Name, other: _Name) -> bool:
    return bool(one.folders and other.folders) and one.folders[0] != other.folders[0]


def _places(names: list[_Name]) -> list[str]:
    return [f"{name.label} ({name.entry.place})" for name in names]
