"""The error analysis that `wer` and `evaluate` share."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from speechconf.scoring.analysis import analyze
from speechconf.scoring.entries import Entry
from speechconf.scoring.findings import Findings
from speechconf.scoring.pairing import pair_systems, speakers_of
from speechconf.scoring.read import read_transcripts
from speechconf.system.atomic import check_outputs, new_file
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

            check_outputs(self.report)  # Hours may have passed since the command checked.
            with new_file(self.report) as file:
                file.write(page(findings, audio))
