"""The options of decoding, which `transcribe`, `evaluate` and `tune` share."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from speechconf.errors import UsageError
from speechconf.search.weights import DEFAULT_BEAM, MAX_BEAM, Weights

if TYPE_CHECKING:
    from speechconf.corpora import Utterance
    from speechconf.pipeline.recognizer import Recognizer
    from speechconf.pipeline.search import Search

HotwordsOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Words to boost: one a line, as 'Javert' or 'Jean Valjean: 2'.")
]
BeamOption = Annotated[
    int | None,
    typer.Option(metavar="N", min=1, max=MAX_BEAM, help=f"Search a beam. The others imply one of {DEFAULT_BEAM}."),
]
LmOption = Annotated[Path | None, typer.Option(metavar="FILE", help="A word n-gram model: ARPA, gzipped or not.")]
NbestOption = Annotated[int | None, typer.Option(metavar="N", min=1, max=MAX_BEAM, help="List up to N texts in JSON.")]
HotwordWeightOption = Annotated[float | None, typer.Option(metavar="X", help="Multiplies every hotword's bonus.")]
LmWeightOption = Annotated[float | None, typer.Option(metavar="X", help="How much --lm counts. See `tune`.")]
WordBonusOption = Annotated[float | None, typer.Option(metavar="X", help="With --lm, the bonus for each word.")]
UnknownPenaltyOption = Annotated[
    float | None, typer.Option(metavar="X", help="With --lm, the cost of each letter of a word that it lacks.")
]


class Decoding:
    """Reads the files at once, so that a fault in them is told before a model is loaded."""

    def __init__(
        self,
        hotwords: Path | None,
        beam: int | None,
        lm: Path | None,
        nbest: int | None,
        weights: Weights,
        language: str | None = None,
    ) -> None:
        from speechconf.text.hotwords import hotword_list

        if not lm and (idle := sorted(weights.given().keys() - {"hotword_weight"})):
            raise UsageError(f"{as_option(idle[0])} has no effect without a language model. Add --lm FILE.")
        self._beam, self._nbest, self._weights = beam, nbest, weights
        self._hotwords = hotword_list(hotwords) if hotwords else None
        self._lm, self._lm_path, self._language = None, lm, language
        if lm:
            from speechconf.search.ngrams.arpa import read_arpa

            self._lm = read_arpa(lm)

    def search(self, recognizer: "Recognizer", utterances: "Iterable[Utterance]" = ()) -> "Search | None":
        """What all recordings have in common. A classifier ignores the hotwords of `utterances`."""
        has_own = not recognizer.head.labels and any(utterance.hotwords for utterance in utterances)
        hotwords = self._hotwords or (() if has_own else None)
        return recognizer.search(hotwords, self._beam, self._lm, self._nbest, self._weights, self._language)

    def fingerprint(self) -> str:
        from speechconf.pipeline.jobs.provenance import file_digest, fingerprint

        lm = self._lm_path and self._lm_path.is_file() and file_digest(self._lm_path)
        return fingerprint(self._hotwords, self._beam, lm, self._nbest, self._weights.given(), self._language)


def each_search(search: "Search | None", utterances: "Iterable[Utterance]") -> "Iterator[Search | None]":
    return (search and search.with_hotwords(utterance.hotwords) for utterance in utterances)


def as_option(name: str) -> str:
    return "--" + name.replace("_", "-")
