"""CSV and TSV: any columns under a header, or an id and a text without one."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from speechconf.corpora.problems import Problems
from speechconf.corpora.readers.columns import Role, is_naming, is_speaker, is_text, is_time, pick
from speechconf.corpora.readers.lines import AUDIO_SUFFIX, looks_like_id
from speechconf.corpora.readers.record import Lines, Times
from speechconf.corpora.readers.rows import SAMPLE_ROWS, Row, Table
from speechconf.errors import DataError
from speechconf.text.files import unpacked_name
from speechconf.text.tables import Rows, filled_lines, plain_name, possible_headers, split_rows

SUFFIXES = (".csv", ".tsv")


def find_header(lines: Lines, role: Role, column: str | None = None) -> tuple[int, str] | None:
    """The line and the delimiter of a header that names utterances and their texts. A title may come before it."""
    for number, delimiter, names in possible_headers(lines):
        if any(map(is_naming, names)) and any(is_text(name, role, column) for name in names):
            return number, delimiter
    return None


def read_table(path: Path, lines: Lines, role: Role, problems: Problems, column: str | None = None) -> Table | None:
    """None if the lines are not a table. `column` is the user's choice for the text."""
    declared = unpacked_name(path).suffix in SUFFIXES
    filled = list(islice(filled_lines(lines), 1000))
    if found := find_header(filled, role, column) or (_other_header(filled[:1], role, column) if declared else None):
        number, delimiter = found
        rows = _split(path, lines[number - 1 :], delimiter, problems)
        with Problems(None).at(path, number):  # No row can be read without the header.
            header = rows.pop(0)[1] if rows and rows[0][0] == number else []
            names = _names(header, role, column)
            rows = [row for row in rows if row[1] != header]  # Files were joined end to end.
            return _table(path, names, rows, delimiter, role, column, headed=True)
    if not (delimiter := _find_delimiter(filled, declared)):
        return None
    rows = _split(path, lines, delimiter, problems)
    numbered = (re.search(r"[\d./]", cells[0]) for _, cells in rows)
    if len(rows) > 1 and not next(numbered) and all(numbered) and len(" ".join(rows[0][1][1:]).split()) <= 3:
        raise DataError(
            f"{path}, line {rows[0][0]}: cannot tell whether this row is a header. "
            "Start the table with a header row that names the columns 'id' and 'text'."
        )
    return _table(path, ["id", "text"], rows, delimiter, role, None, headed=False)


def _split(path: Path, lines: Lines, delimiter: str, problems: Problems) -> Rows:
    # The output of `transcribe` is a path, a tab and a text that is never quoted.
    starts = (line.partition("\t")[0] for _, line in lines if line.strip())
    unquoted = delimiter == "\t" and all(AUDIO_SUFFIX.search(start) for start in starts if start)
    return split_rows(path, lines, delimiter, unquoted=unquoted, on_problem=problems.report)


def _other_header(first: Lines, role: Role, column: str | None) -> tuple[int, str] | None:
    """One that names only the text or only the ids. Somebody may have said "text", so more evidence is needed."""
    found = [
        (len(names), number, delimiter)
        for number, delimiter, names in possible_headers(first)
        if (names[1:] and is_naming(names[0]))
        or (any(is_text(name, role, column) for name in names) and (column or not re.search(r"\d|\.\w", first[0][1])))
    ]
    return max(found, key=lambda one: one[0])[1:] if found else None


def _find_delimiter(filled: Lines, declared: bool) -> str:
    """The delimiter that follows the first cell of most rows, if the lines are a table."""
    sample = [line.lstrip(" ") for _, line in filled]
    tabs = sum("\t" in line.lstrip() or (declared and "\t" in line) for line in sample)
    if tabs and 2 * tabs > sum(" " in line and "\t" not in line for line in sample):
        return "\t"
    splits = [found for line in sample if (found := re.match(r'[,;|]*+("[^"]*"|[^,;|]*)([,;|])', line))]
    if not declared:  # Prose has commas too.
        splits = [found for found in splits if looks_like_id(found[1].strip('"'))]
    delimiters = [found[2] for found in splits]
    return max(",;|", key=delimiters.count) if 2 * len(splits) > len(sample) else ""


def _names(header: list[str], role: Role, column: str | None) -> list[str]:
    names = header.copy()
    while names and not plain_name(names[-1]):
        names.pop()
    plain = list(map(plain_name, names))
    for name in plain:
        if (is_text(name, role) or is_naming(name) or is_time(name)) and plain.count(name) > 1:
            raise DataError(f"two columns are named {name!r}. Rename or remove one.")
    if not any(is_text(name, role, column) for name in plain):
        if column or len(names) != 2 or role == "corpus":
            raise DataError(f"found no column {column or 'of text'} among {', '.join(map(repr, names))}. {pick(role)}")
        return [names[0], "text"]
    is_timed = any(map(is_time, plain))  # The segments of one recording need no ids.
    others = [
        index
        for index, name in enumerate(plain)
        if not (is_text(name, role, column) or is_time(name) or (is_timed and is_speaker(name)))
    ]
    if others and not any(map(is_naming, plain)):
        if len(others) > 1:
            raise DataError("cannot tell which column has the ids. Name it 'id'.")
        names[others[0]] = "id"
    return names


def _table(
    path: Path, names: list[str], rows: Rows, delimiter: str, role: Role, column: str | None, *, headed: bool
) -> Table:
    plain = list(map(plain_name, names))
    # Editors drop the empty cells at the end of a row.
    fewest = 1 + min(index for index, name in enumerate(plain) if is_text(name, role, column))
    ends_in_text = headed and fewest == len(names) <= 2

    def fields(rows: Sequence[tuple[int, list[str]]]) -> Iterator[Row]:
        for number, cells in rows:
            if len(cells) == len(names) == 2 and cells[0]:
                yield number, {names[0]: cells[0], names[1]: cells[1]}
            elif not headed and (any(cells[2:]) or not cells[0] or (len(cells) < 2 and _is_prose(cells[0]))):
                advice = "Correct the line, or add a header row that names the columns 'id' and 'text'."
                yield number, DataError(f"expected an id, {delimiter!r} and a text. {advice}")
            elif len(cells) == len(names):
                yield number, dict(zip(names, cells, strict=True))
            elif ends_in_text or not headed:  # The rest can only be text, whose delimiters nobody quoted.
                text = f"{delimiter} ".join(filter(None, cells[len(names) - 1 :]))
                yield number, dict(zip(names, [*cells[: len(names) - 1], text], strict=True))
            elif len(cells) < fewest or any(cells[len(names) :]):
                advice = f"Give it a cell for each column, and put any text that holds {delimiter!r} in quotes."
                yield number, DataError(f"the row has {len(cells)} cells and the header {len(names)}. {advice}")
            else:
                yield number, dict(zip(names, cells + [""] * len(names), strict=False))

    timed = [index for index, name in enumerate(names) if is_time(name)]
    times = Times(cells[index] for index in timed for _, cells in rows if index < len(cells))
    sample = [(0, dict.fromkeys(names)), *fields(rows[:: len(rows) // SAMPLE_ROWS + 1])]
    return Table(path, fields(rows), role, sample, times, column)


def _is_prose(cell: str) -> bool:
    return " " in cell and not AUDIO_SUFFIX.search(cell)
