"""Recognising what a file or folder of transcripts holds."""

import logging
import re
from pathlib import Path

from speechconf.errors import DataError
from speechconf.scoring.entries import Entry, Lines, Role, Transcripts
from speechconf.scoring.ids import looks_like_id
from speechconf.scoring.records import names_id_and_text, read_json, read_table
from speechconf.scoring.timed import CTM_LINE, CUE_TIMES, read_ctm, read_subtitles
from speechconf.text.files import read_lines

_DOCUMENT_SUFFIXES = (".txt", ".lab", ".json", ".srt", ".vtt", ".ctm")
_NOT_A_TRANSCRIPT = re.compile(r"readme|licen[cs]e|copying|notice", re.IGNORECASE)
_JSON_START = re.compile(r'\s*(\[\s*)?\{\s*"')
_TRN_ID = re.compile(r"\(\s*([^\s()]+)(?: -?\d+)?\s*\)\s*$")  # Sphinx puts a score after the id.

logger = logging.getLogger(__name__)


def read_transcripts(path: Path, role: Role) -> Transcripts:
    """Read a file or folder. `role` chooses the text where a record has a reference and a hypothesis."""
    return Transcripts(path, "records", _read_folder(path, role)) if path.is_dir() else _read_file(path, role)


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
    # Files that were joined end to end have byte-order marks inside.
    lines = [(number, line.lstrip("\ufeff")) for number, line in read_lines(path)]
    head = [line for _, line in lines if line.strip() and not line.startswith(";;")][:20]
    suffix = path.suffix.lower()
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
    if path.name == "text" and any(path.with_name(name).is_file() for name in ("wav.scp", "utt2spk")):
        return _with_kaldi_fields(split_ids(side))
    return split_ids(side) if path.name.endswith(".trans.txt") else side


def _looks_like_trn(head: list[str]) -> bool:
    ids = [found[1] for line in head if (found := _TRN_ID.search(line))]
    if 2 * len(ids) <= len(head) or all(looks_like_id(line.split()[0]) for line in head):
        return False
    return all(map(looks_like_id, ids)) or 1 < len(set(ids)) == len(head)  # Not "(laughs)" or "(1984)".


def _read_trn(path: Path, lines: Lines) -> list[Entry]:
    entries = []
    for number, line in lines:
        if not line.strip() or line.startswith(";;"):
            continue
        if not (found := _TRN_ID.search(line)):
            raise DataError(f"{path}, line {number}: a trn line ends with its id in parentheses. Add it.")
        if re.search(r"\{[^{}]* / [^{}]*\}", line):
            raise DataError(f"{path}, line {number}: alternatives, {{ a / b }}, are not scored. Keep one.")
        entries.append(Entry(re.sub("</?s>", " ", line[: found.start()]), path, number, found[1]))
    return entries


def _with_kaldi_fields(side: Transcripts) -> Transcripts:
    """Add a Kaldi folder's speakers, and the paths of its recordings, whose stems need not be its ids."""

    def table(name: str) -> dict[str, str]:
        path = side.path.with_name(name)
        rows = (line.split(maxsplit=1) for _, line in (read_lines(path) if path.is_file() else ()))
        return {row[0]: row[1].strip() for row in rows if len(row) == 2 and "|" not in row[1]}

    audio, speakers = table("wav.scp"), table("utt2spk")
    entries = [entry._replace(audio=audio.get(entry.id, ""), speaker=speakers.get(entry.id)) for entry in side.entries]
    return side._replace(entries=entries)


def _read_folder(folder: Path, role: Role) -> list[Entry]:
    if (folder / "text").is_file():
        kaldi = _read_file(folder / "text", role)
        return (split_ids(kaldi) if kaldi.kind == "lines" else kaldi).entries
    paths = sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in _DOCUMENT_SUFFIXES
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
        and not path.is_dir()
    )
    # LibriSpeech's other text files describe the corpus.
    if chapters := [path for path in paths if path.name.endswith(".trans.txt")]:
        return [entry for path in chapters for entry in _read_file(path, role, one_recording=True).entries]
    entries: dict[tuple[object, ...], Entry] = {}
    for path in paths:
        if _NOT_A_TRANSCRIPT.fullmatch(path.stem):
            logger.warning("Left out %s, whose name says that it is not a transcript.", path)
            continue
        for entry in _read_recording(path, path.relative_to(folder).with_suffix("").as_posix(), role):
            # The same words saved in two formats count once. Differing ones are refused as a repeated id.
            key = (entry.id, entry.audio, entry.channel, entry.offset_seconds, *entry.text.split())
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
        first_words = [entry.text.split()[0] for entry in side.entries if entry.text.strip()]
        listed = len(set(first_words)) == len(first_words) > 1 or first_words == [path.stem]
        if listed and all(map(looks_like_id, first_words)):
            side = split_ids(side)
    if side.named and len(side.entries) > 1:
        return side.entries
    channel = side.entries[0].channel if side.entries else 1
    return [Entry(" ".join(entry.text for entry in side.entries), path, id=name, channel=channel)]
