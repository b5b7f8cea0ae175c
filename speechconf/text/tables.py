"""Tables as people and programs save them: their header and their cells."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import count, islice
from pathlib import Path

from speechconf.errors import DataError

DELIMITERS = "\t,;|"
TITLE_ROWS = 10
_LONGEST_HEADER = 100_000  # A longer line is a whole recording's text.
Rows = list[tuple[int, list[str]]]


@lru_cache(maxsize=256)
def plain_name(name: str) -> str:
    """Names of columns are compared by their letters and digits alone."""
    return re.sub(r"[\W_]", "", name.lower())


def filled_lines(lines: Iterable[tuple[int, str]]) -> Iterator[tuple[int, str]]:
    """Leave out the empty rows, which a spreadsheet writes as delimiters alone."""
    return ((number, line) for number, line in lines if line.strip(DELIMITERS + ' "'))


def possible_headers(lines: Iterable[tuple[int, str]]) -> Iterator[tuple[int, str, list[str]]]:
    """Each way to read one of the first lines as a header: its number, the delimiter and the plain names."""
    for number, line in islice(filled_lines(lines), TITLE_ROWS):
        for delimiter in DELIMITERS if len(line) <= _LONGEST_HEADER else "":
            yield number, delimiter, [name for cell in line.split(delimiter) if (name := plain_name(cell))]


def split_rows(
    path: Path,
    lines: Sequence[tuple[int, str]],
    delimiter: str,
    *,
    unquoted: bool = False,
    on_problem: Callable[[str], None] | None = None,
) -> Rows:
    """Split lines into cells, leaving out empty rows and an empty margin on the left.

    A row with faulty quotes raises `DataError`, or is described to `on_problem` and skipped.
    """
    # Programs write TSV with no quoting, so that a quotation mark is text; spreadsheets quote its cells.
    if not unquoted and any('"' in line for _, line in lines) and not (delimiter == "\t" and _has_bare_quotes(lines)):
        rows = _quoted_rows(path, lines, delimiter, on_problem)
    else:
        rows = [(number, line.split(delimiter)) for number, line in lines if line.strip()]
    rows = [(number, stripped) for number, cells in rows if any(stripped := list(map(str.strip, cells)))]
    margin = next(column for column in count() if any(cells[column] for _, cells in rows)) if rows else 0
    return [(number, cells[margin:]) for number, cells in rows] if margin else rows


def _has_bare_quotes(lines: Sequence[tuple[int, str]]) -> bool:
    # A quoted cell may hold line breaks. With a tab in it, it is more likely two stray quotes.
    rest = re.sub(r'(?<![^\t\n]) *"(?:[^"\t]|"")*+" *(?![^\t\n])', "", "\n".join(line for _, line in lines))
    return any('"' in line and "\t" in line for line in rest.split("\n"))


def _quoted_rows(
    path: Path, lines: Sequence[tuple[int, str]], delimiter: str, on_problem: Callable[[str], None] | None
) -> Rows:
    # The default limit is shorter than the transcript of a long recording.
    csv.field_size_limit(max(csv.field_size_limit(), 2**30))
    rows, index = [], 0
    while index < len(lines):
        start = index
        texts = (lines[at][1].rstrip(" ") + "\n" for at in range(start, len(lines)))
        reader = csv.reader(texts, delimiter=delimiter, skipinitialspace=True, strict=True)
        try:
            for cells in reader:
                rows.append((lines[index][0], cells))
                index = start + reader.line_num
        except csv.Error:
            message = (
                f"{path}, line {lines[index][0]}: a quotation mark does not enclose its whole cell. "
                'Put the cell in quotes, and double the ones inside it ("").'
            )
            if on_problem is None:
                raise DataError(message) from None
            on_problem(message)
            index += 1  # An open quote has swallowed the rows below, so they are read again.
    return rows
