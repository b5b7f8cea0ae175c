"""The error analysis that `wer` and `evaluate` share.

A command takes `compare: CompareOption = None`, `details: DetailsOption = 0` and `report: ReportOption = None`.
For a corpus, the steps are:

    review = Review(normalize, cer, compare, details, report)  # First of all: it refuses a bad report file.
    review.expect(data, utterances)  # All of them, before the model loads: it reads and pairs `compare`.
    findings = review.of_corpus(model, scored)  # Each `Utterance` that was transcribed, with its text.
    findings.summary(), findings.as_dict()  # In place of the `Score`'s, which they extend.
    review.write_report(findings)  # After printing, so that a full disk does not cost the figures.

`review.wanted` says whether any of the three options was given.
"""

import os
import tempfile
from collections import deque
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from speechconf.atomic import new_file
from speechconf.errors import AudioError, UsageError, WriteError
from speechconf.text.normalize import Normalization

if TYPE_CHECKING:
    from speechconf.audio import Excerpt
    from speechconf.corpora import Utterance
    from speechconf.scoring.entries import Entry
    from speechconf.scoring.findings import Findings

CompareOption = Annotated[
    Path | None, typer.Option(metavar="HYP2", help="A second system's transcripts: test whether it really differs.")
]
DetailsOption = Annotated[
    int,
    typer.Option(
        metavar="N", min=0, show_default=False, help="List the N worst speakers, confusions and aligned utterances."
    ),
]
ReportOption = Annotated[
    Path | None, typer.Option(metavar="FILE.html", help="Write the analysis as one page, in a new file.")
]


class Review:
    def __init__(
        self, normalize: Normalization, cer: bool, compare: Path | None, details: int, report: Path | None
    ) -> None:
        if report:
            _check_new(report)
        self.wanted = bool(compare or details or report)
        self._normalize, self._cer, self._details, self._report = normalize, cer, details, report
        self._compare = [compare] if compare else []
        self._compared: list[dict[str, str]] = []
        self._audio: list[Excerpt] = []

    def of_files(self, reference: Path, hypothesis: Path, ids: bool | None) -> "Findings":
        from speechconf.scoring.pairing import pair_systems
        from speechconf.scoring.read import read_transcripts

        paths = [hypothesis, *self._compare]
        entries, systems = pair_systems(read_transcripts(reference, "reference"), paths, ids=ids)
        return self._findings(entries, str(hypothesis), systems)

    def expect(self, data: Path, utterances: "Sequence[Utterance]") -> None:
        from speechconf.scoring.entries import Transcripts
        from speechconf.scoring.pairing import pair_systems

        if self._compare:
            audio = {utterance.id: utterance.audio for utterance in utterances}
            references = Transcripts(
                data, "records", _entries(data, utterances), is_optional=lambda entry: _is_unreadable(audio[entry.id])
            )
            entries, (texts,) = pair_systems(references, self._compare)
            self._compared = [{entry.id: text for entry, text in zip(entries, texts, strict=True)}]

    def of_corpus(self, model: str, scored: "Sequence[tuple[Utterance, str]]") -> "Findings":
        utterances = [utterance for utterance, _ in scored]
        self._audio = [utterance.audio for utterance in utterances]
        others = ([texts.get(utterance.id, "") for utterance in utterances] for texts in self._compared)
        return self._findings(_entries(Path(), utterances), model, [[text for _, text in scored], *others])

    def write_report(self, findings: "Findings") -> None:
        if self._report:
            from speechconf.scoring.report import page

            _check_new(self._report)  # Hours may have passed.
            with new_file(self._report) as file:
                file.write(page(findings, self._audio))

    def _findings(self, entries: "Sequence[Entry]", name: str, systems: Sequence[Sequence[str]]) -> "Findings":
        from speechconf.scoring import analyze
        from speechconf.scoring.findings import Findings
        from speechconf.scoring.pairing import speakers_of

        references, speakers = [entry.text for entry in entries], speakers_of(entries)
        return Findings(
            [entry.name for entry in entries],
            [name, *map(str, self._compare)],
            [
                analyze(references, texts, speakers=speakers, normalize=self._normalize, cer=self._cer)
                for texts in systems
            ],
            self._details,
        )


def _entries(data: Path, utterances: "Sequence[Utterance]") -> "list[Entry]":
    from speechconf.scoring.entries import Entry

    return [
        Entry(u.text, data, 0, u.id, str(u.audio.path), offset_seconds=u.audio.offset_seconds, speaker=u.speaker)
        for u in utterances
    ]


def _is_unreadable(audio: "Excerpt") -> bool:
    """Another run will have left it out, as this one will."""
    from speechconf.audio import blocks

    try:
        deque(blocks(audio), maxlen=0)
    except AudioError:
        return True
    return False


def _check_new(path: Path) -> None:
    if os.path.lexists(path):
        raise UsageError(f"{path} already exists. Name a new file.")
    try:
        # Permissions do not tell of a read-only disk, so a file is tried in the nearest folder that exists.
        tempfile.TemporaryFile(dir=next(filter(Path.exists, path.absolute().parents))).close()
        path.exists()  # A name that is too long raises.
    except OSError as error:
        raise WriteError(
            f"Cannot write {path}: {error.strerror}. Name a file in a folder that you can write."
        ) from None
