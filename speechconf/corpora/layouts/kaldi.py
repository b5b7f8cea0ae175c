"""Kaldi's data folder: wav.scp and text, and optionally segments, utt2spk and utt2dur."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from speechconf.audio import Excerpt
from speechconf.corpora.layouts.finder import Finder, usual_roots
from speechconf.corpora.problems import Ids, Problems
from speechconf.corpora.readers.lines import read_id_lines
from speechconf.corpora.readers.pipes import decoded_file
from speechconf.corpora.readers.record import Record, Times, duration_between
from speechconf.corpora.utterance import Utterance
from speechconf.errors import DataError
from speechconf.text.files import read_lines


class _List(NamedTuple):
    """One of the folder's files: for each id, its line."""

    path: Path
    lines: dict[str, Record]


def is_wav_scp(path: Path) -> bool:
    return path.name.lower() == "wav.scp"


def read_kaldi(wav_scp: Path, problems: Problems) -> Iterator[Utterance]:
    folder = wav_scp.parent
    beside = Finder([folder])

    def optional(name: str) -> _List | None:
        path = beside.file(name) or beside.file(f"{name}.txt")  # Notepad adds an extension.
        return _read_list(path, problems) if path else None

    source = _read_list(wav_scp, problems)
    if (texts := optional("text")) is None:
        raise DataError(f"{folder} has a wav.scp but no file named text. Add it, with lines like: utt-1 HELLO")
    audio = _recordings(source, problems)
    if segments := optional("segments"):
        source, audio = segments, _segments(segments, source, audio, problems)
    speakers, durations = optional("utt2spk"), _durations(optional("utt2dur"), problems)
    for name, line in texts.lines.items():
        if name not in source.lines:
            problems.report(
                f"{name!r} is not in {source.path.name}. Add it, or remove this line.", line.path, line.line
            )
        elif excerpt := audio.get(name):
            speaker = speakers.lines[name].text if speakers and name in speakers.lines else None
            duration = excerpt.duration_seconds or durations.get(name) or None
            yield Utterance(name, excerpt, line.text, speaker or None, duration_seconds=duration)
    for name, line in source.lines.items():
        if name in audio and name not in texts.lines:
            problems.report(f"{name!r} has no transcript in text. Add one, or remove this line.", line.path, line.line)


def _read_list(path: Path, problems: Problems) -> _List:
    ids, lines = Ids(), {}
    for record in read_id_lines(path, read_lines(path)):
        with problems.at(path, record.line):
            lines[ids.given(record.id, record.line)] = record
    return _List(path, lines)


def _recordings(wav_scp: _List, problems: Problems) -> dict[str, Excerpt]:
    sources = {}
    for name, line in wav_scp.lines.items():
        with suppress(DataError):  # It is reported below, in its turn.
            sources[name] = _source(line.text)
    finder, recordings = Finder(usual_roots(wav_scp.path.parent), [file for file, _ in sources.values()]), {}
    for name, line in wav_scp.lines.items():
        with problems.at(line.path, line.line):
            file, channel = sources.get(name) or _source(line.text)
            recordings[name] = Excerpt(finder.audio(file), channel=channel)
    return recordings


def _source(value: str) -> tuple[str, int | None]:
    return decoded_file(value) if value.endswith("|") else (value.strip("\"'"), None)


def _segments(
    segments: _List, wav_scp: _List, recordings: dict[str, Excerpt], problems: Problems
) -> dict[str, Excerpt]:
    times = Times(time for line in segments.lines.values() for time in line.text.split()[1:])
    excerpts, used = {}, set()
    for name, line in segments.lines.items():
        fields = line.text.split()
        used.update(fields[:1])
        with problems.at(line.path, line.line):
            if len(fields) != 3:
                raise DataError("expected four fields, and no channel. Write lines like: utt-1 recording-1 0.5 2.75")
            recording, start, end = fields
            if recording not in wav_scp.lines:
                raise DataError(f"the recording {recording!r} is not in wav.scp. Add it, or remove this line.")
            if recording not in recordings:
                raise DataError(f"its recording, line {wav_scp.lines[recording].line} of wav.scp, is faulty. Fix that.")
            start_seconds, to_the_end = times.seconds(start, "start"), end.rstrip("0").rstrip(".,") == "-1"
            seconds = None if to_the_end else duration_between(start_seconds, times.seconds(end, "end"))
            excerpts[name] = replace(recordings[recording], offset_seconds=start_seconds, duration_seconds=seconds)
    problems.unlisted([whole.path for name, whole in recordings.items() if name not in used], str(segments.path))
    return excerpts


def _durations(utt2dur: _List | None, problems: Problems) -> dict[str, float]:
    if utt2dur is None:
        return {}
    times, durations = Times(line.text for line in utt2dur.lines.values()), {}
    for name, line in utt2dur.lines.items():
        with problems.at(line.path, line.line):
            durations[name] = times.seconds(line.text, "duration")
    return durations
