"""Transcripts with named fields: JSON, and tables."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from speechconf.errors import DataError
from speechconf.scoring.entries import Entry, Lines, Role
from speechconf.scoring.ids import AUDIO_SUFFIX, looks_like_id
from speechconf.text.files import unpacked_name
from speechconf.text.tables import (
    AUDIO_COLUMNS,
    ID_COLUMNS,
    SPEAKER_COLUMNS,
    TEXT_COLUMNS,
    Rows,
    filled_lines,
    first_present,
    plain_name,
    possible_headers,
    split_rows,
)

# Names are compared by their letters and digits alone, and the first that is present wins.
_REFERENCE = ("reference", "ref", "referencetext", "reftext", "groundtruth", "truth", "target")
_HYPOTHESIS = ("predtext", "hypothesis", "hyp", "hypothesistext", "hyptext", "prediction", "predicted", "pred")
_TEXT = {"reference": _REFERENCE + TEXT_COLUMNS + _HYPOTHESIS, "hypothesis": _HYPOTHESIS + TEXT_COLUMNS + _REFERENCE}
_NAMING = ID_COLUMNS + AUDIO_COLUMNS
# Other fields are dropped at once: the word times of `transcribe` would take thirty times the memory.
_KEPT = frozenset((*_TEXT["reference"], *_NAMING, *SPEAKER_COLUMNS, "offset", "channel"))


def read_json(path: Path, lines: Lines, role: Role) -> list[Entry]:
    """Read JSON Lines, or the same objects indented or in an array."""
    records = [
        (number, {plain: field for name, field in fields.items() if (plain := plain_name(name)) in _KEPT})
        for number, fields in _json_objects(path, "\n".join(line for _, line in lines))
    ]
    # One field serves the whole file, or a line without `pred_text` would be scored as its own reference.
    text_field = first_present(_TEXT[role], {name for _, fields in records for name in fields}) or "text"
    return _entries(path, records, text_field)


def read_table(path: Path, lines: Lines, role: Role) -> list[Entry] | None:
    """Read a table with a header or with two columns. Return None if the lines are not a table."""
    declared = unpacked_name(path).suffix in (".csv", ".tsv")
    filled = list(islice(filled_lines(lines), 1000))
    if not filled:
        return [] if declared else None
    if header := _find_header(filled, declared):
        number, delimiter = header
        (_, names), *rows = _split(path, lines[number - 1 :], delimiter)
        return _read_columns(path, number, names, rows, role, delimiter)
    if delimiter := _find_delimiter(filled, declared):
        return _read_two_columns(path, _split(path, lines, delimiter), delimiter)
    if unpacked_name(path).suffix == ".csv":
        raise DataError(f"{path}, line {filled[0][0]}: found no columns. Add a header row, such as id,text.")
    return None


def names_id_and_text(first: str, second: str) -> bool:
    """Whether two cells are the header of a column of ids and a column of texts."""
    return plain_name(first) in _NAMING and plain_name(second) in _TEXT["reference"]


def _split(path: Path, lines: Lines, delimiter: str) -> Rows:
    # The output of `transcribe` is a path, a tab and a text that is never quoted.
    starts = (line.partition("\t")[0] for _, line in lines if line.strip())
    unquoted = delimiter == "\t" and all(AUDIO_SUFFIX.search(start) for start in starts if start)
    return split_rows(path, lines, delimiter, unquoted=unquoted)


def _json_objects(path: Path, text: str) -> Iterator[tuple[int, dict[str, Any]]]:
    # An array's brackets are passed over, so that each of its objects has its own line.
    decoder, content = json.JSONDecoder(), re.compile(r"[^\s,\[\]]")
    number, counted, end = 1, 0, 0
    while found := content.search(text, end):
        number, counted = number + text.count("\n", counted, found.start()), found.start()
        try:
            value, end = decoder.raw_decode(text, counted)
        except (ValueError, RecursionError) as error:
            raise DataError(f"{path}, line {number}: not valid JSON ({error}). Correct or remove it.") from None
        yield number, value if isinstance(value, dict) else {}


def _entries(path: Path, records: list[tuple[int, dict[str, Any]]], text_field: str) -> list[Entry]:
    entries = []
    for number, fields in records:
        if not isinstance(text := fields.get(text_field), str):
            field = "pred_text" if text_field == "predtext" else text_field
            raise DataError(f'{path}, line {number}: expected a string in "{field}". Add it; "" is allowed.')
        name, audio = _name_in(fields, ID_COLUMNS), _name_in(fields, AUDIO_COLUMNS)
        try:
            offset_seconds = float(str(fields.get("offset") or 0).replace(",", "."))
        except ValueError:
            raise DataError(f'{path}, line {number}: "offset" is not a number. Give it in seconds.') from None
        channel, speaker = parse_channel(fields.get("channel")), _name_in(fields, SPEAKER_COLUMNS) or None
        entries.append(Entry(text, path, number, name, audio, channel, offset_seconds, speaker))
    unnamed = [entry for entry in entries if not (entry.id or entry.audio)]
    if 0 < len(unnamed) < len(entries):
        raise DataError(f"{unnamed[0].place}: this utterance has no id, but others have. Give it one.")
    return entries


def _name_in(fields: dict[str, Any], columns: tuple[str, ...]) -> str:
    value = fields.get(first_present(columns, fields))
    if isinstance(value, dict):  # As Hugging Face datasets writes audio.
        value = value.get("path")
    return "" if value is None else str(value).strip()


def parse_channel(value: object) -> int:
    """A channel's number, from 1. NIST's files call the two sides of a call A and B."""
    label = str(value).strip().upper()
    return max(int(label), 1) if label.isdecimal() and len(label) < 4 else {"B": 2}.get(label, 1)


def _find_header(filled: Lines, declared: bool) -> tuple[int, str] | None:
    """The header's line and delimiter. A title may come before it."""
    without_ids = None
    for number, delimiter, names in possible_headers(filled):
        if not first_present(_TEXT["reference"], names):
            continue
        if first_present(_NAMING, names):
            return number, delimiter
        # Somebody may have said the word "text", so without an id column more evidence is needed.
        if number == filled[0][0] and declared and not re.search(r"\d|\.\w", filled[0][1]):
            without_ids = without_ids or (number, delimiter)
    return without_ids


def _find_delimiter(filled: Lines, declared: bool) -> str:
    """The delimiter that follows the first cell of most rows, if the lines are a table."""
    sample = [line.lstrip(" ") for _, line in filled]
    tabs = sum("\t" in line.lstrip() or (declared and "\t" in line) for line in sample)
    if tabs and 2 * tabs > sum(" " in line and "\t" not in line for line in sample):
        return "\t"
    splits = [found for line in sample if (found := re.match(r'[,;|]*("[^"]*"|[^,;|]*)([,;|])', line))]
    if not declared:  # Prose has commas too.
        splits = [found for found in splits if looks_like_id(found[1].strip('"'))]
    delimiters = [found[2] for found in splits]
    return max(delimiters, key=delimiters.count) if 2 * len(splits) > len(sample) else ""


def _read_columns(
    path: Path, header_line: int, header: list[str], rows: Rows, role: Role, delimiter: str
) -> list[Entry]:
    names = [plain_name(name) for name in header]
    while names and not names[-1]:
        names.pop()
    text_field = first_present(_TEXT[role], names)
    if names.count(text_field) != 1:
        raise DataError(f"{path}, line {header_line}: name exactly one column 'text'.")
    if not first_present(_NAMING, names) and (others := [n for n in names if n not in _TEXT[role]]):
        if len(others) > 1:
            raise DataError(f"{path}, line {header_line}: cannot tell which column has the ids. Name it 'id'.")
        names[names.index(others[0])] = "id"
    ends_in_text = names in ([text_field], [first_present(_NAMING, names), text_field])
    records = []
    for number, cells in rows:
        if cells == header:  # Files were joined end to end.
            continue
        if ends_in_text:  # The rest can only be text, whose delimiters nobody quoted.
            cells[len(names) - 1 :] = [f"{delimiter} ".join(filter(None, cells[len(names) - 1 :]))]
        if any(cells[len(names) :]) or len(cells) <= names.index(text_field):
            raise DataError(
                f"{path}, line {number}: the row has {len(cells)} cells and the header {len(names)}. "
                f"Give it a cell for each column, and put any text that holds {delimiter!r} in quotes."
            )
        records.append((number, dict(zip(names, cells, strict=False))))
    return _entries(path, records, text_field)


def _read_two_columns(path: Path, rows: Rows, delimiter: str) -> list[Entry]:
    entries = []
    for number, (name, *cells) in rows:
        if any(cells[1:]) or not name or (not cells and " " in name and not AUDIO_SUFFIX.search(name)):
            raise DataError(
                f"{path}, line {number}: expected an id, {delimiter!r} and a text. Correct the line, or add "
                "a header row that names the columns 'id' and 'text'."
            )
        entries.append(Entry(cells[0] if cells else "", path, number, name))
    first, numbered = entries[0], (re.search(r"[\d./]", entry.id) for entry in entries)
    if len(entries) > 1 and not next(numbered) and all(numbered) and len(first.text.split()) <= 3:
        raise DataError(
            f"{first.place}: cannot tell whether this row is a header. "
            "Start the table with a header row that names the columns 'id' and 'text'."
        )
    return entries
