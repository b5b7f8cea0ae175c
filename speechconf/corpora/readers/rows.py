"""Rows with named fields, from a table or from JSON, as records. There may be millions, so each takes few calls."""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import Any

from speechconf.corpora.problems import Problems
from speechconf.corpora.readers.columns import Columns, Role, find_columns, text_column, units_per_second
from speechconf.corpora.readers.record import (
    Record,
    Times,
    as_json,
    duration_between,
    name_in,
    parse_channel,
    seconds_in,
)
from speechconf.errors import DataError
from speechconf.text.tables import plain_name

# A line's number and its fields. A fault travels in its place, so that looking ahead reports nothing out of turn.
type Row = tuple[int, dict[str, Any] | DataError]

SAMPLE_ROWS = 200
# Shorter than a syllable, and longer than any rounding.
_TOLERANCE_SECONDS = 0.11


class Table:
    """`rows`, read once. The fields of `sample` decide the columns: by default, those of the first rows.

    `times` is for a file whose cells are all text. `column` is the user's choice for the text.
    """

    def __init__(
        self,
        path: Path,
        rows: Iterable[Row],
        role: Role,
        sample: Sequence[Row] = (),
        times: Times | None = None,
        column: str | None = None,
    ) -> None:
        if not sample:
            sample = list(islice(rows := iter(rows), SAMPLE_ROWS))
            rows = chain(sample, rows)
        self.path, self.rows, self.role, self._times = path, rows, role, times
        self.sample = [row for _, row in sample if isinstance(row, dict)]
        self.keys = tuple(dict.fromkeys(chain.from_iterable(self.sample)))
        self.is_manifest = not times and "audiofilepath" in map(plain_name, self.keys)
        # One key serves the whole file, or a line without `pred_text` would be scored as its own reference.
        if self.is_manifest and not column and (role == "corpus" or (role == "reference" and self._has_nemo_text())):
            column = "text"
        else:
            column = text_column(self.keys, self.sample, role, column)
        self._text = column
        self._columns_of = lru_cache(64)(self._find_columns)
        self.columns = self._columns_of(self.keys)

    def records(self, problems: Problems) -> Iterator[Record]:
        name, text = self.columns.id or "", self.columns.text or ""
        is_plain = self._times and self.keys == (name, text)  # The commonest table needs no more than this.
        for number, row in self.rows:
            if is_plain and type(row) is dict:
                yield Record(row[text], self.path, number, row[name])
                continue
            try:
                if isinstance(row, DataError):
                    raise row
                record = self._record(number, row)
            except DataError as error:
                problems.report(str(error), self.path, number)
            else:
                yield record

    def audio_names(self) -> list[str]:
        """Those of the sample."""
        names = (row.get(self.columns.audio or self.columns.id or "") for row in self.sample)
        names = (name.get("path") if isinstance(name, dict) else name for name in names)
        return [str(name) for name in names if name not in (None, "")]

    def _has_nemo_text(self) -> bool:
        return text_column(self.keys, (), "reference", None) == "text"

    def _find_columns(self, keys: tuple[str, ...]) -> Columns:
        return find_columns(keys, self._text, self.role, manifest=self.is_manifest)

    def _record(self, number: int, row: dict[str, Any]) -> Record:
        columns = self.columns if self._times else self._columns_of(tuple(row))
        text, label = row[columns.text] if columns.text else None, None
        # Beside a text, "label" may be some other tool's list or object.
        if columns.label and (text is None or type(row[columns.label]) in (str, int, float)):
            label = name_in(row, columns.label) or None
        if not isinstance(text, str):
            text = self._text_otherwise(row, columns, label)
        if self.is_manifest and not columns.audio and self.role == "corpus":
            raise DataError(f'there is no "audio_filepath" among the keys {list(row)}. Add it, or remove the line.')
        start, duration = self._span(row, columns) if columns.start or columns.end or columns.duration else (None, None)
        channel = parse_channel(row[columns.channel]) if columns.channel else None
        if columns.selector and type(row[columns.selector]) is int:  # NeMo's key, which counts from 0.
            channel = row[columns.selector] + 1 or None
        member = row[columns.member] if columns.member else None
        return Record(
            text,
            self.path,
            number,
            name_in(row, columns.id) if columns.id else "",
            name_in(row, columns.audio) if columns.audio else "",
            channel,
            start,
            name_in(row, columns.speaker) or None if columns.speaker else None,
            duration,
            label,
            row[columns.hotwords] if columns.hotwords else None,
            row[columns.shard] if member is None and columns.shard else member,
        )

    def _text_otherwise(self, row: dict[str, Any], columns: Columns, label: str | None) -> str:
        text = row[columns.text] if columns.text else None
        if text is None and label:
            return label
        if columns.text is None:
            cause = "the label is empty" if columns.label else f'there is no "{self._text}" among the keys {list(row)}'
            raise DataError(f"{cause}. Add it, or remove the line.")
        if type(text) in (int, float) and self.role == "corpus" and not self.is_manifest:
            return name_in(row, columns.text)
        raise DataError(f'"{columns.text}" is {as_json(text)}. Write it as a string, in double quotes; "" is allowed.')

    def _span(self, row: dict[str, Any], columns: Columns) -> tuple[float | None, float | None]:
        """The offset, if the row is a part of its recording, and the duration."""
        start = self._seconds(row, columns.start, "start") if columns.start else None
        end = self._seconds(row, columns.end, "end") if columns.end else None
        try:
            duration = self._seconds(row, columns.duration, "duration") or None if columns.duration else None
        except DataError:
            if start is not None or end is not None:
                raise
            return None, None  # Such as -1 for "unknown": the audio can be asked.
        if end is None:
            return start, duration
        if start is None and columns.start:
            raise DataError("the row has an end but no start. Give it, or write 0.")
        start = start or 0.0
        if duration and abs(end - start - duration) > _TOLERANCE_SECONDS:
            raise DataError(
                f"from {start:g} to {end:g} is not the duration, {duration:g} s. Give all three in seconds."
            )
        return start, duration_between(start, end)

    def _seconds(self, row: dict[str, Any], key: str, what: str) -> float | None:
        if type(time := row[key]) is str and (self._times or "," not in time):
            seconds = (self._times or Times()).seconds(time.strip(), what) if time else None
        else:
            seconds = seconds_in(row, key)
        return seconds if self.is_manifest or not seconds else seconds / units_per_second(key)
