"""Recordings with a transcript of the same name: plain text, or subtitles or a TextGrid with timed utterances."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from speechconf.audio import Excerpt, is_audio
from speechconf.corpora.layouts.finder import folded
from speechconf.corpora.problems import Problems
from speechconf.corpora.readers import subtitles, textgrid
from speechconf.corpora.readers.lines import NOT_A_TRANSCRIPT
from speechconf.corpora.readers.record import Record, duration_between
from speechconf.corpora.utterance import Utterance
from speechconf.errors import DataError
from speechconf.text.files import read_lines

# What tools put before a transcript's extension: talk.en.srt, talk.pt-BR.vtt.
_LANGUAGE = re.compile(r"\.[a-z]{2}(-\w{2,4})?$")


@dataclass
class SameNamed:
    """The files of one name. A correct corpus has one recording and one transcript for each name."""

    recordings: list[Path] = field(default_factory=list)
    transcripts: list[Path] = field(default_factory=list)

    @property
    def paired(self) -> bool:
        return bool(self.recordings and self.transcripts)


def pair_files(files: Sequence[Path], *, textgrids: bool = False) -> list[SameNamed]:
    """Group files by name: within each folder or, if that pairs none, across folders such as wav/ and txt/."""
    recordings = list(filter(is_audio, files))
    suffixes = (textgrid.SUFFIX,) if textgrids else (".txt", *subtitles.SUFFIXES)
    transcripts = [file for file in files if file.suffix.lower() in suffixes]
    for by_folder in (True, False):
        groups: dict[tuple[Path | None, str], SameNamed] = defaultdict(SameNamed)
        for file in recordings:
            groups[file.parent if by_folder else None, folded(file.stem)].recordings.append(file)
        for file in transcripts:
            folder, stem = file.parent if by_folder else None, folded(file.stem)
            shorter = Path(stem).stem if is_audio(Path(stem)) else _LANGUAGE.sub("", stem)
            if (folder, stem) not in groups and (folder, shorter) in groups:
                stem = shorter
            if (folder, stem) in groups or not NOT_A_TRANSCRIPT.fullmatch(stem):
                groups[folder, stem].transcripts.append(file)
        if any(group.paired for group in groups.values()):
            break
    return list(groups.values())


def read_pairs(
    folder: Path, groups: Iterable[SameNamed], problems: Problems, tier: str | None = None
) -> Iterator[Utterance]:
    for group in groups:
        cues: list[Record] | None = None
        with problems.at():
            audio = _only_recording(group)
            text, cues = _agreed_transcript(group, problems, tier)
            name = audio.relative_to(folder).with_suffix("").as_posix()
            if cues is None:
                yield Utterance(name, Excerpt(audio), text)
        for cue in cues or []:
            with problems.at(cue.path, cue.line):
                excerpt = Excerpt(audio, cue.span[0], seconds := duration_between(*cue.span))
                yield Utterance(f"{name}:{cue.id}", excerpt, cue.text, cue.speaker, None, seconds)


def _only_recording(group: SameNamed) -> Path:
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


def _agreed_transcript(group: SameNamed, problems: Problems, tier: str | None) -> tuple[str, list[Record] | None]:
    """The text and any cues. Tools save the same words in several formats, of which subtitles say most."""
    versions = []
    for path in group.transcripts:
        lines = list(read_lines(path))
        cues = subtitles.read_cues(path, lines, problems) if path.suffix.lower() in subtitles.SUFFIXES else None
        if path.suffix.lower() == textgrid.SUFFIX:
            cues = textgrid.read_textgrid(path, lines, tier)
        if cues == []:
            raise DataError(f"{path} has no timed text. Add it, or move it and its recording away.")
        texts = [cue.text for cue in cues] if cues else [line for _, line in lines]
        versions.append((" ".join(" ".join(texts).split()), cues))
    if len({text for text, _ in versions}) > 1:
        raise DataError(f"{_both(group.transcripts)} have different words for {group.recordings[0].name}. Keep one.")
    return max(versions, key=lambda version: version[1] is not None)


def _both(paths: list[Path]) -> str:
    return " and ".join(map(str, paths))
