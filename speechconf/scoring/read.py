"""Recognising what a file or folder of transcripts holds."""

import logging
import re
from itertools import islice
from pathlib import Path

from speechconf.errors import DataError
from speechconf.scoring.ctm import CTM_LINE, read_ctm
from speechconf.scoring.entries import Entry, Lines, Role, Transcripts
from speechconf.scoring.ids import looks_like_id
from speechconf.scoring.records import names_id_and_text, read_json, read_table
from speechconf.text.files import read_lines, unpacked_name
from speechconf.text.subtitles import CUE_TIMES, read_subtitles

_DOCUMENT_SUFFIXES = (".txt", ".lab", ".json", ".srt", ".vtt", ".ctm")
_NOT_A_TRANSCRIPT = re.compile(r"readme|licen[cs]e|copying|notice", re.IGNORECASE)
_JSON_START = re.compile(r'\s*(\[\s*)?\{\s*"')
_TRN_ID = re.compile(r"\(\s*([^\s()]+)(?: -?\d+)?\s*\)\s*$")  # Sphinx puts a score after the id.

logger = logging.getLogger(__name__)


def read_transcripts(path: Path, role: Role) -> Transcripts:
    """Read a file or folder. `role` chooses the text where a record has a reference and a hypothesis."""
    if (path / "text").is_file():
        return _read_kaldi(path, role)
    if path.is_dir():
        return Transcripts(path, "records", _read_folder(path, role))
    is_kaldi = path.name == "text" and any(path.with_name(name).is_file() for name in ("wav.scp", "utt2spk"))
    return _read_kaldi(path.parent, role) if is_kaldi else _read_file(path, role)


def split_ids(side: Transcripts) -> Transcripts:
    """Take the first word of each line as its id, as in Kaldi's `text`."""
    entries = []
    for entry in side.entries:
        if words := entry.text.split(maxsplit=1):
            entries.append(Entry("".join(words[1:]), entry.path, entry.line, words[0]))
    if entries and names_id_and_text(entries[0].id, entries[0].text):
        del entries[0]
    return Transcripts(side.path, "records", entries)


def _read_file(path: Path, role: Role, *, one_recording: bool = False) -> Transcripts:
    # Content counts for more than the name, since redirected output is saved under any name.
    lines = list(read_lines(path))
    head = list(islice((line for _, line in lines if line.strip() and not line.startswith(";;")), 20))
    name = unpacked_name(path)
    suffix = name.suffix
    if suffix in (".json", ".jsonl") or _JSON_START.match("".join(head[:3])):
        return Transcripts(path, "records", read_json(path, lines, role))
    if suffix in (".srt", ".vtt") or head[:1] == ["WEBVTT"] or any(map(CUE_TIMES.match, head)):
        return Transcripts(path, "document", [Entry(read_subtitles(path, lines), path)])
    if suffix == ".ctm" or (head and all(map(CTM_LINE.match, head))):
        return Transcripts(path, "records", read_ctm(path, lines), omits_empty=True)
    if suffix == ".stm":
        raise DataError(f"{path}: STM is not read. Give its text as a table with the columns id and text.")
    if not one_recording:
        if suffix == ".trn" or _looks_like_trn(head):
            return Transcripts(path, "records", _read_trn(path, lines))
        if (entries := read_table(path, lines, role)) is not None:
            return Transcripts(path, "records", entries)
    side = Transcripts(path, "lines", [Entry(line, path, number) for number, line in lines])
    return split_ids(side) if name.match("*.trans.txt") else side


def _looks_like_trn(head: list[str]) -> bool:
    ids = [found[1] for line in head if (found := _TRN_ID.search(line))]
    if 2 * len(ids) <= len(head) or all(looks_like_id(line.split(maxsplit=1)[0]) for line in head):
        return False
    return all(map(looks_like_id, ids)) or 1 < len(set(ids)) == len(head)  # Not "(laughs)" or "(1984)".


def _read_trn(path: Path, lines: Lines) -> list[Entry]:
    entries = []
    for number, line in lines:
        if not line.strip() or line.startswith(";;"):
            continue
        if not (found := _TRN_ID.search(line)):
            raise DataError(f"{path}, line {number}: a trn line ends with its id in parentheses. Add it.")
        if re.search(r"\{[^{}/]* / [^{}]*\}", line):
            raise DataError(f"{path}, line {number}: alternatives, {{ a / b }}, are not scored. Keep one.")
        entries.append(Entry(re.sub("</?s>", " ", line[: found.start()]), path, number, found[1]))
    return entries


def _read_kaldi(folder: Path, role: Role) -> Transcripts:
    """The `text`, with its speakers and the paths of its recordings, whose stems need not be its ids."""

    def table(path: Path) -> dict[str, str]:
        rows = (line.split(maxsplit=1) for _, line in (read_lines(path) if path.is_file() else ()))
        return {row[0]: row[1].strip() for row in rows if len(row) == 2 and "|" not in row[1]}

    side, audio, speakers = _read_file(folder / "text", role), table(folder / "wav.scp"), table(folder / "utt2spk")
    entries = [
        entry._replace(audio=audio.get(entry.id, entry.audio), speaker=speakers.get(entry.id, entry.speaker))
        for entry in (split_ids(side) if side.kind == "lines" else side).entries
    ]
    return Transcripts(side.path, "records", entries)


def _read_folder(folder: Path, role: Role) -> list[Entry]:
    from speechconf.audio import files_under

    paths = [path for path in files_under(folder) if path.name.lower().endswith(_DOCUMENT_SUFFIXES)]
    # LibriSpeech's other text files describe the corpus.
    if chapters := [path for path in paths if path.name.endswith(".trans.txt")]:
        return [entry for path in chapters for entry in _read_file(path, role, one_recording=True).entries]
    entries: dict[tuple[object, ...], Entry] = {}
    for path in paths:
        if _NOT_A_TRANSCRIPT.fullmatch(path.stem):
            logger.warning("Left out %s, whose name says that it is not a transcript.", path)
            continue
        for entry in _read_recording(path, "/".join((*path.parts[len(folder.parts) : -1], path.stem)), role):
            # The same words saved in two formats count once. Differing ones are refused as a repeated id.
            key = (entry.id, entry.audio, entry.channel, entry.offset_seconds, " ".join(entry.text.split()))
            entries.setdefault(key, entry)
    if not entries:
        raise DataError(
            f"{folder} holds no transcripts ({', '.join(_DOCUMENT_SUFFIXES)}). "
            "If they are in a manifest or a table, give that file."
        )
    return list(entries.values())


def _read_recording(path: Path, name: str, role: Role) -> list[Entry]:
    """The text of one file in a folder, under the file's name, unless it lists utterances of its own."""
    side = _read_file(path, role, one_recording=True)
    if side.kind == "lines":
        words = side.first_words()
        if (len(set(words)) == len(words) > 1 or words == [path.stem]) and all(map(looks_like_id, words)):
            side = split_ids(side)
    if side.named and len(side.entries) > 1:
        return side.entries
    channel = side.entries[0].channel if side.entries else 1
    return [Entry(" ".join(entry.text for entry in side.entries), path, id=name, channel=channel)]
