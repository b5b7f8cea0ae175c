"""Tables with a row an utterance: CSV and TSV, and the JSON Lines of a Hugging Face audio folder."""

import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from speechconf.audio import Excerpt
from speechconf.corpora.fields import Ids, Times, between, json_name
from speechconf.corpora.finder import Finder, usual_roots
from speechconf.corpora.jsonl import Objects
from speechconf.corpora.problems import Problems
from speechconf.corpora.utterance import Utterance
from speechconf.errors import DataError
from speechconf.text import tables
from speechconf.text.tables import Rows, first_present, plain_name, possible_headers, split_rows

HEADER_ADVICE = "Start it with a header row that names the columns file_name and text, or file_name and label."

# For each job, the first of these names that is present wins.
_NAMES = {
    "audio": (*tables.AUDIO_COLUMNS, "audiofilename", "wavfilename", "wavpath", "wavfile", "clip", "recording"),
    "text": (*tables.TEXT_COLUMNS, "reference", "groundtruth", "wrd", "words"),
    "label": ("label", "class", "classname", "category", "intent", "keyword", "command", "emotion"),
    "id": tables.ID_COLUMNS,
    "speaker": tables.SPEAKER_COLUMNS,
}
_TIME_COLUMN = re.compile(
    r"(?:segment)?(?:(?P<start>offset|start|begin)|(?P<end>end|stop)|duration|dur)(?:time)?(?:in)?"
    r"(?:s|secs?|seconds|(?P<milli>ms|msecs?|milliseconds)|(?P<count>samples?|frames?))?"
)
_AUDIO_FOLDERS = ("clips", "wavs", "wav", "audio")
# Shorter than a syllable, and longer than any rounding.
_TOLERANCE_SECONDS = 0.11


def find_header(lines: Sequence[tuple[int, str]]) -> tuple[int, str] | None:
    """The line and the delimiter of a header that names recordings and what is in them."""
    for number, delimiter, names in possible_headers(lines):
        if _lists_utterances(names):
            return number, delimiter
    return None


def read_table(path: Path, lines: Sequence[tuple[int, str]], problems: Problems) -> Iterator[Utterance]:
    if not (found := find_header(lines)):
        raise DataError(f"{path}: found no header with a column of recordings and one of texts. {HEADER_ADVICE}")
    header_line, delimiter = found
    rows = split_rows(path, lines[header_line - 1 :], delimiter, on_problem=problems.report)
    names = [plain_name(cell) for cell in rows[0][1]] if rows else []
    with Problems(None).at(path, header_line):  # No row can be read without the header.
        columns = _columns(names)
    while not names[-1]:
        names.pop()
    places = {job: names.index(name) for job, name in columns.items()}
    # Editors drop the empty cells at the end of a row.
    fewest = 1 + max(places["audio"], places["text" if "text" in places else "label"])
    sound = []
    for number, cells in rows[1:]:
        if len(cells) < fewest or any(cells[len(names) :]):
            message = (
                f"the row has {len(cells)} cells and the header {len(names)}. "
                f"Give it a cell for each column, and put any text that holds {delimiter!r} in quotes."
            )
            problems.report(message, path, number)
        elif cells != rows[0][1]:  # Files were joined end to end.
            cells[:] = [cells[place] if place < len(cells) else "" for place in places.values()]
            sound.append((number, cells))
    return _utterances(path, sound, columns, problems)


def read_json_table(path: Path, objects: Objects, problems: Problems) -> Iterator[Utterance]:
    entries = [(number, {plain_name(k): v for k, v in entry.items() if v is not None}) for number, entry in objects]
    with Problems(None).at(path, entries[0][0]):
        columns = _columns({name for _, entry in entries for name in entry})
    required, rows = columns.get("text") or columns["label"], []
    for number, entry in entries:
        with problems.at(path, number):
            if required not in entry:
                raise DataError(f'there is no "{required}". Add it, or remove the line.')
            rows.append((number, [(json_name(entry, name) or "").strip() for name in columns.values()]))
    return _utterances(path, rows, columns, problems)


def _lists_utterances(names: Collection[str]) -> bool:
    return all(first_present(_NAMES[one] + _NAMES[other], names) for one, other in (("audio", "id"), ("text", "label")))


def _columns(names: Collection[str]) -> dict[str, str]:
    """The name of the column that does each job."""
    if not _lists_utterances(names):
        raise DataError(f"the columns are {sorted(names)}. Name one file_name, and one text or label.")
    columns = {job: name for job, wanted in _NAMES.items() if (name := first_present(wanted, names))}
    columns.setdefault("audio", columns.get("id", ""))  # An id is often the file's stem.
    for name in columns.values():
        if list(names).count(name) > 1:
            raise DataError(f"two columns are named {name!r}. Rename or remove one.")
    for name in sorted(names):
        if not (found := _TIME_COLUMN.fullmatch(name)):
            continue
        job = "start" if found["start"] else "end" if found["end"] else "duration"
        if found["count"]:
            raise DataError(f"the column {name!r} is not in seconds. Convert it, and name it {job}.")
        if job in columns:
            raise DataError(f"both {columns[job]!r} and {name!r} could be the {job}. Rename or remove one.")
        columns[job] = name
    return columns


def _utterances(path: Path, rows: Rows, columns: dict[str, str], problems: Problems) -> Iterator[Utterance]:
    """Each of `rows` has a cell for each of `columns`, in their order."""
    folder, *others = usual_roots(path.parent)
    finder, ids = Finder([folder, *(folder / name for name in _AUDIO_FOLDERS), *others]), Ids()
    timed = {job: found for job, name in columns.items() if (found := _TIME_COLUMN.fullmatch(name))}
    units = {job: 1000 if found["milli"] else 1 for job, found in timed.items()}
    times = Times(cell for _, row in rows for job, cell in zip(columns, row, strict=True) if job in timed)
    for number, row in rows:
        with problems.at(path, number):
            cells = dict(zip(columns, row, strict=True))
            seconds = {job: times.seconds(cells[job], job) / units[job] for job in timed if cells[job]}
            if "start" in timed and "end" in seconds and "start" not in seconds:
                raise DataError("the row has an end but no start. Give it, or write 0.")
            audio = _excerpt(finder.audio(cells["audio"]), seconds)
            label = cells.get("label") or None
            if (text := cells.get("text", label)) is None:
                raise DataError("the label is empty. Give one, or remove the row.")
            has_id = cells.get("id") and columns["id"] != columns["audio"]
            name = ids.given(cells["id"], number) if has_id else ids.default(audio.path.stem, number)
            duration = audio.duration_seconds or seconds.get("duration") or None
            yield Utterance(name, audio, text, cells.get("speaker") or None, label, duration)


def _excerpt(path: Path, seconds: dict[str, float]) -> Excerpt:
    start, end, duration = (seconds.get(job) for job in ("start", "end", "duration"))
    if end is None:
        # As in a manifest, a duration with no start only describes the file.
        return Excerpt(path) if start is None else Excerpt(path, start, duration or None)
    start = start or 0.0
    if duration and abs(end - start - duration) > _TOLERANCE_SECONDS:
        raise DataError(f"from {start:g} to {end:g} is not the duration, {duration:g} s. Give all three in seconds.")
    return between(path, start, end)
