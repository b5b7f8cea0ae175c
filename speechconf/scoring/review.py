"""The error analysis that `wer` and `evaluate` share."""

import os
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from speechconf.atomic import new_file
from speechconf.errors import UsageError, WriteError
from speechconf.scoring.analysis import analyze
from speechconf.scoring.entries import Entry
from speechconf.scoring.findings import Findings
from speechconf.scoring.pairing import pair_systems, speakers_of
from speechconf.scoring.read import read_transcripts
from speechconf.text.normalize import Normalization

if TYPE_CHECKING:
    from speechconf.audio import Excerpt


@dataclass(frozen=True)
class Review:
    """What the options of the same names ask for."""

    normalize: Normalization
    cer: bool
    compare: Path | None
    details: int
    report: Path | None

    def of_files(self, reference: Path, hypothesis: Path, ids: bool | None) -> Findings:
        paths = [hypothesis, self.compare] if self.compare else [hypothesis]
        entries, systems = pair_systems(read_transcripts(reference, "reference"), paths, ids=ids)
        return self.of_texts(entries, str(hypothesis), systems)

    def of_texts(self, entries: Sequence[Entry], name: str, systems: Sequence[Sequence[str]]) -> Findings:
        """`systems` has the texts of the one called `name`, and then any of `compare`."""
        said, speakers = [entry.text for entry in entries], speakers_of(entries)
        analyses = [
            analyze(said, texts, speakers=speakers, normalize=self.normalize, cer=self.cer) for texts in systems
        ]
        names = [name, str(self.compare)] if self.compare else [name]
        return Findings([entry.name for entry in entries], names, analyses, self.details)

    def write_report(self, findings: Findings, audio: "Sequence[Excerpt]" = ()) -> None:
        if self.report:
            from speechconf.scoring.report import page

            check_new(self.report)  # Hours may have passed since the command checked.
            with new_file(self.report) as file:
                file.write(page(findings, audio))


def check_new(*wanted: Path | None) -> None:
    """Refuse the files that are to be written, before the work that would fill them."""
    paths = [path.absolute() for path in wanted if path]
    for path in filter(None, wanted):
        if os.path.lexists(path):
            raise UsageError(f"{path} already exists. Name a new file.")
        if paths.count(path.absolute()) > 1:
            raise UsageError(f"{path} is named for two results. Give each a file of its own.")
        try:
            # Permissions do not tell of a read-only disk, so a file is tried in the nearest folder that exists.
            tempfile.TemporaryFile(dir=next(filter(Path.exists, path.absolute().parents))).close()
            path.exists()  # A name that is too long raises.
        except OSError as error:
            raise WriteError(f"Cannot write {path}: {error.strerror}. Name a file that you can write.") from None
