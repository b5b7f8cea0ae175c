"""Recognise what a file or folder of transcripts holds, for scoring, which needs no audio."""

import logging
from collections import defaultdict
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import Any, Literal, NamedTuple

from speechconf.corpora.problems import Problems
from speechconf.corpora.readers import subtitles, textgrid
from speechconf.corpora.readers.columns import Role, is_naming, is_text
from speechconf.corpora.readers.jsonl import is_json, read_objects
from speechconf.corpora.readers.lines import NOT_A_TRANSCRIPT, is_trn, looks_like_id, read_id_lines, read_trn
from speechconf.corpora.readers.nist import CTM_LINE, read_ctm, read_stm
from speechconf.corpora.readers.record import Dialogue, Lines, Record, joined
from speechconf.corpora.readers.rows import Table
from speechconf.corpora.readers.table import read_table
from speechconf.errors import DataError
from speechconf.text.files import read_lines, unpacked_name
from speechconf.text.tables import filled_lines, plain_name

_DOCUMENT_SUFFIXES = (".txt", ".lab", ".json", ".srt", ".vtt", ".ctm")
# An aligner leaves these beside the transcripts that it was given, so they count only where there are no others.
_OTHER_SUFFIXES = (".stm", textgrid.SUFFIX)
_STRICT = Problems(None)  # A score that left a line out would be wrong.

logger = logging.getLogger(__name__)


class Transcripts(NamedTuple):
    """One side of a comparison.

    `records` are utterances whose format says what is an id. `lines` are a text file's lines, blank ones
    too, which may or may not start with ids. A `document` is the text of one whole recording.
    `omits_empty` marks a format that cannot list a recording in which there are no words.
    `is_optional` tells whether the other side may lack a reference, which is then left out.
    """

    path: Path
    kind: Literal["records", "lines", "document"]
    entries: list[Record]
    omits_empty: bool = False
    is_optional: Callable[[Record], bool] = lambda _: False

    @property
    def named(self) -> bool:
        return bool(self.entries) and all(entry.id or entry.audio for entry in self.entries)

    @property
    def is_segmented(self) -> bool:
        return bool(self.entries) and all(entry.audio and entry.offset_seconds is not None for entry in self.entries)

    @property
    def has_speakers(self) -> bool:
        return any(entry.speaker or isinstance(entry.text, Dialogue) for entry in self.entries)

    def by_recording(self, *, mix: bool = False) -> "Transcripts":
        """The segments of each channel of each recording, or with `mix` of all, as one record, in order of time."""
        groups = defaultdict(list)
        for entry in self.entries:
            groups[entry.audio or entry.id, None if mix else entry.channel].append(entry)
        entries = []
        for (name, channel), group in groups.items():
            text = joined(sorted(group, key=lambda entry: entry.offset_seconds or 0))
            speaker = group[0].speaker if len({entry.speaker for entry in group}) == 1 else None
            entries.append(
                group[0]._replace(text=text, id="", audio=name, channel=channel, offset_seconds=None, speaker=speaker)
            )
        return self._replace(entries=entries)

    def first_words(self) -> list[str]:
        return [words[0] for entry in self.entries if (words := entry.text.split(maxsplit=1))]


def read_transcripts(path: Path, role: Role, column: str | None = None) -> Transcripts:
    """Read a file or folder. `column`, or else `role`, chooses the text where a record has several."""
    if (path / "text").is_file():
        return _read_kaldi(path, role)
    if path.is_dir():
        return Transcripts(path, "records", _read_folder(path, role, column))
    is_kaldi = path.name == "text" and any(path.with_name(name).is_file() for name in ("wav.scp", "utt2spk"))
    return _read_kaldi(path.parent, role) if is_kaldi else _read_file(path, role, column)


def split_ids(side: Transcripts) -> Transcripts:
    """Take the first word of each line as its id, as in Kaldi's `text`."""
    entries = list(read_id_lines(side.path, ((entry.line, entry.text) for entry in side.entries)))
    if entries and is_naming(plain_name(entries[0].id)) and is_text(plain_name(entries[0].text), "reference"):
        del entries[0]  # A header.
    return Transcripts(side.path, "records", entries)


def _read_file(path: Path, role: Role, column: str | None = None, *, one_recording: bool = False) -> Transcripts:
    if path.suffix.lower() in (".tar", ".parquet"):
        from speechconf.corpora.readers.shards import shard_table, shards_named

        tables = (shard_table(shard, role, column) for shard in shards_named(path))
        return Transcripts(path, "records", [entry for table in tables for entry in _records(table).entries])
    # Content counts for more than the name, since redirected output is saved under any name.
    lines = list(read_lines(path))
    numbered = list(islice((pair for pair in lines if pair[1].strip() and not pair[1].startswith(";;")), 20))
    head, name = [line for _, line in numbered], unpacked_name(path)
    suffix = name.suffix
    if suffix in (".json", ".jsonl") or is_json(numbered):
        return _records(_json_table(path, lines, role, column))
    if suffix in subtitles.SUFFIXES or subtitles.is_subtitles(numbered):
        return _document(path, subtitles.read_cues(path, lines, _STRICT))
    if suffix == textgrid.SUFFIX or textgrid.is_textgrid(numbered):
        return _document(path, textgrid.read_textgrid(path, lines, column))
    if suffix == ".stm":
        return Transcripts(path, "records", read_stm(path, lines, _STRICT))
    if suffix == ".ctm" or (head and all(map(CTM_LINE.match, head))):
        return Transcripts(path, "records", read_ctm(path, lines), omits_empty=True)
    if not one_recording:
        if suffix == ".trn" or is_trn(head):
            return Transcripts(path, "records", list(read_trn(path, lines, _STRICT)))
        if table := read_table(path, lines, role, _STRICT, column):
            return _records(table)
        if suffix == ".csv" and (first := next(filled_lines(lines), None)):
            raise DataError(f"{path}, line {first[0]}: found no columns. Add a header row, such as id,text.")
    side = Transcripts(path, "lines", [Record(line, path, number) for number, line in lines])
    return split_ids(side) if name.match("*.trans.txt") else side


def _document(path: Path, parts: list[Record]) -> Transcripts:
    return Transcripts(path, "document", [Record(joined(parts), path)])


def _json_table(path: Path, lines: Lines, role: Role, column: str | None) -> Table:
    rows = []
    for number, row in read_objects(lines):
        if isinstance(row, dict) and list in map(type, row.values()):  # Word times would take thirty times the memory.
            text = row.get("text") and _dialogue(row)
            row = {key: [] if type(value) is list else value for key, value in row.items()}
            row |= {"text": text} if text else {}
        rows.append((number, row))
    with _STRICT.at(path, rows[0][0] if rows else 1):
        return Table(path, rows, role, rows, column=column)


def _dialogue(row: dict[str, Any]) -> str | None:
    """The text of `segments` that have speakers, as `transcribe` writes them, unless `text` has been edited."""
    try:
        turns = [(str(segment["speaker"]), segment["text"]) for segment in row["segments"]]
        return text if (text := Dialogue.of(turns)).split() == row["text"].split() else None
    except (KeyError, TypeError, AttributeError):
        return None


def _records(table: Table) -> Transcripts:
    entries = list(table.records(_STRICT))
    unnamed = [entry for entry in entries if not (entry.id or entry.audio)]
    if 0 < len(unnamed) < len(entries):
        raise DataError(f"{unnamed[0].place}: this utterance has no id, but others have. Give it one.")
    return Transcripts(table.path, "records", entries)


def _read_kaldi(folder: Path, role: Role) -> Transcripts:
    """The `text`, with its speakers and the paths of its recordings, whose stems need not be its ids."""

    def table(path: Path) -> dict[str, str]:
        lines = read_id_lines(path, read_lines(path) if path.is_file() else ())
        return {line.id: line.text for line in lines if line.text and "|" not in line.text}

    side, audio, speakers = _read_file(folder / "text", role), table(folder / "wav.scp"), table(folder / "utt2spk")
    entries = [
        entry._replace(audio=audio.get(entry.id, entry.audio), speaker=speakers.get(entry.id, entry.speaker))
        for entry in (split_ids(side) if side.kind == "lines" else side).entries
    ]
    return Transcripts(side.path, "records", entries)


def _read_folder(folder: Path, role: Role, column: str | None) -> list[Record]:
    from speechconf.audio import files_under

    files = files_under(folder)
    paths = [path for path in files if path.name.lower().endswith(_DOCUMENT_SUFFIXES)]
    if all(NOT_A_TRANSCRIPT.fullmatch(path.stem) for path in paths):
        paths += [path for path in files if path.suffix.lower() in _OTHER_SUFFIXES]
    # LibriSpeech's other text files describe the corpus.
    if chapters := [path for path in paths if path.name.endswith(".trans.txt")]:
        return [entry for path in chapters for entry in _read_file(path, role, one_recording=True).entries]
    entries: dict[tuple[object, ...], Record] = {}
    for path in paths:
        if NOT_A_TRANSCRIPT.fullmatch(path.stem):
            logger.warning("Left out %s, whose name says that it is not a transcript.", path)
            continue
        for entry in _read_recording(path, "/".join((*path.parts[len(folder.parts) : -1], path.stem)), role, column):
            # The same words saved in two formats count once. Differing ones are refused as a repeated id.
            key = (entry.id, entry.audio, entry.channel or 1, entry.offset_seconds, " ".join(entry.text.split()))
            entries.setdefault(key, entry)
    if not entries:
        raise DataError(
            f"{folder} holds no transcripts ({', '.join(_DOCUMENT_SUFFIXES + _OTHER_SUFFIXES)}). "
            "If they are in a manifest or a table, give that file."
        )
    return list(entries.values())


def _read_recording(path: Path, name: str, role: Role, column: str | None) -> list[Record]:
    """The text of one file in a folder, under the file's name, unless it lists utterances of its own."""
    side = _read_file(path, role, column, one_recording=True)
    if side.kind == "lines":
        words = side.first_words()
        if (len(set(words)) == len(words) > 1 or words == [path.stem]) and all(map(looks_like_id, words)):
            side = split_ids(side)
    if side.named and (len(side.entries) > 1 or path.suffix.lower() == ".stm"):
        return side.entries
    channel = side.entries[0].channel if side.entries else None
    return [Record(joined(side.entries), path, id=name, channel=channel)]
