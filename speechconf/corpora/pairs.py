"""Recordings with a transcript of the same name: plain text, or subtitles with one utterance a cue."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from speechconf.audio import Excerpt, is_audio
from speechconf.corpora.fields import Times, between
from speechconf.corpora.finder import folded
from speechconf.corpora.problems import Problems
from speechconf.corpora.utterance import Utterance
from speechconf.errors import DataError
from speechconf.text.files import read_lines
from speechconf.text.subtitles import BAD_TIMES, Cue, read_cues

SUBTITLE_SUFFIXES = (".srt", ".vtt")
_NOT_A_TRANSCRIPT = re.compile(r"readme|licen[cs]e|copying|notice")
# What tools put before a transcript's extension: talk.en.srt, talk.pt-BR.vtt.
_LANGUAGE = re.compile(r"\.[a-z]{2}(-\w{2,4})?$")
_SPAN = re.compile(r"(\d+:[\d:.,]+)\s*-+>\s*(\d+:[\d:.,]+)(\s|$)")


@dataclass
class Namesakes:
    """The files of one name. A sound corpus has one recording and one transcript for each name."""

    recordings: list[Path] = field(default_factory=list)
    transcripts: list[Path] = field(default_factory=list)

    @property
    def paired(self) -> bool:
        return bool(self.recordings and self.transcripts)


def pair_files(files: Sequence[Path]) -> list[Namesakes]:
    """Group files by name: within each folder or, if that pairs none, across folders such as wav/ and txt/."""
    recordings = list(filter(is_audio, files))
    transcripts = [file for file in files if file.suffix.lower() in (".txt", *SUBTITLE_SUFFIXES)]
    for by_folder in (True, False):
        groups: dict[tuple[Path | None, str], Namesakes] = defaultdict(Namesakes)
        for file in recordings:
            groups[file.parent if by_folder else None, folded(file.stem)].recordings.append(file)
        for file in transcripts:
            folder, stem = file.parent if by_folder else None, folded(file.stem)
            shorter = Path(stem).stem if is_audio(Path(stem)) else _LANGUAGE.sub("", stem)
            if (folder, stem) not in groups and (folder, shorter) in groups:
                stem = shorter
            if (folder, stem) in groups or not _NOT_A_TRANSCRIPT.fullmatch(stem):
                groups[folder, stem].transcripts.append(file)
        if any(group.paired for group in groups.values()):
            break
    return list(groups.values())


def read_pairs(folder: Path, groups: Iterable[Namesakes], problems: Problems) -> Iterator[Utterance]:
    for group in groups:
        cues: list[Cue] | None = None
        with problems.at():
            audio = _only_recording(group)
            transcript, text, cues = _agreed_transcript(group)
            name = audio.relative_to(folder).with_suffix("").as_posix()
            if cues is None:
                yield Utterance(name, Excerpt(audio), text)
        for index, cue in enumerate(cues or [], start=1):
            with problems.at(transcript, cue.line):
                excerpt = between(audio, *_span(cue))
                yield Utterance(
                    f"{name}:{index}", excerpt, cue.text, cue.speaker, duration_seconds=excerpt.duration_seconds
                )


def _only_recording(group: Namesakes) -> Path:
    if not group.recordings:
        raise DataError(f"{_both(group.transcripts)}: no recording has this name. Add it, or move the transcript away.")
    if not group.transcripts:
        raise DataError(
            f"{_both(group.recordings)}: no transcript has this name. "
            f"Add {group.recordings[0].stem}.txt, or move the recording away."
        )
    if len(group.recordings) > 1:
        raise DataError(f"{group.transcripts[0]} fits {_both(group.recordings)}. Keep one, or rename the others.")
    return group.recordings[0]


def _agreed_transcript(group: Namesakes) -> tuple[Path, str, list[Cue] | None]:
    """The file, its text and any cues. Tools save the same words in several formats, of which subtitles say most."""
    versions = []
    for path in group.transcripts:
        lines = list(read_lines(path))
        cues = read_cues(path, lines) if path.suffix.lower() in SUBTITLE_SUFFIXES else None
        if cues == []:
            raise DataError(f"{path} has no cues. Add them, or move it and its recording away.")
        texts = [cue.text for cue in cues] if cues else [line for _, line in lines]
        versions.append((path, " ".join(" ".join(texts).split()), cues))
    if len({text for _, text, _ in versions}) > 1:
        raise DataError(f"{_both(group.transcripts)} have different words for {group.recordings[0].name}. Keep one.")
    return max(versions, key=lambda version: version[2] is not None)


def _span(cue: Cue) -> tuple[float, float]:
    if not (found := _SPAN.match(cue.times)):
        raise DataError(BAD_TIMES)
    # Some editors put a colon before the milliseconds.
    start, end = (Times().seconds(re.sub(r":(\d{3})$", r".\1", time), "time") for time in found.group(1, 2))
    return start, end


def _both(paths: list[Path]) -> str:
    return " and ".join(map(str, paths))
