"""`speechconf tune`"""

import random
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from speechconf.cli import decoding, shared
from speechconf.errors import AudioError, DataError, UsageError
from speechconf.options import DEFAULT_MODEL
from speechconf.results import Transcript
from speechconf.search.weights import Weights
from speechconf.system import progress
from speechconf.system.atomic import check_outputs, write_bytes

if TYPE_CHECKING:
    import numpy as np

    from speechconf.corpora import Utterance
    from speechconf.pipeline.search import Search


def tune(
    data: Annotated[Path, typer.Argument(metavar="DATA", help="A development set, whose text --lm has not seen.")],
    model: shared.ModelOption = DEFAULT_MODEL,
    language: shared.LanguageOption = None,
    hotwords: decoding.HotwordsOption = None,
    beam: decoding.BeamOption = None,
    lm: decoding.LmOption = None,
    normalize: shared.NormalizeOption = "basic",
    minutes: Annotated[float, typer.Option(metavar="N", min=0, help="Use a sample of this much audio.")] = 30,
    trials: Annotated[int, typer.Option(metavar="N", min=1, help="Try at most this many settings.")] = 40,
    output: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the options here, not to stdout.")] = None,
    overwrite: shared.OverwriteOption = False,
    device: shared.DeviceOption = "auto",
    precision: shared.PrecisionOption = "auto",
    threads: shared.ThreadsOption = None,
) -> None:
    """Find the weights for a language model or hotwords, and print them as options for transcribe."""
    from speechconf.corpora import read_corpus
    from speechconf.pipeline.jobs.tuning import CachingEngine, best_weights
    from speechconf.pipeline.loading import load
    from speechconf.scoring import wer

    check_outputs(output, overwrite=overwrite)
    options = decoding.Decoding(hotwords, beam, lm, None, Weights(), language)
    faults = shared.ProblemTally()
    utterances, clips = _sample(read_corpus(data, faults.report, audit=False), 60 * minutes, faults.report)
    if not utterances:
        raise DataError(f"None of the audio of {data} can be read.")
    names = ["hotword_weight"] * bool(hotwords or any(utterance.hotwords for utterance in utterances))
    names += ["lm_weight", "word_bonus", "unknown_penalty"] * bool(lm)
    if not names:
        raise UsageError("There is nothing to tune. Add --lm or --hotwords, or give the manifest hotwords.")
    loaded = load(model, device=device, precision=precision, threads=threads)
    recognizer = type(loaded)(loaded.model, CachingEngine(loaded.engine, {}))
    search = options.search(recognizer, utterances) or recognizer.search(())
    assert search is not None
    searches = [search.with_hotwords(utterance.hotwords) for utterance in utterances]

    def error_rate(title: str, searches: "list[Search] | None") -> float:
        texts = [Transcript.join(parts).text for parts in recognizer.stream(([clip] for clip in clips), searches)]
        score = wer([utterance.text for utterance in utterances], texts, normalize=normalize)
        progress.note(f"WER {score.wer:.2%} ({score.errors:,} of {score.reference_words:,}): {title}")
        return score.wer

    error_rate("greedy", None)
    start = Weights(**{name: getattr(search.scales, name) for name in names})
    best = best_weights(lambda w: error_rate(_options(w), [one.with_weights(w) for one in searches]), start, trials)
    progress.note(f"Best: {_options(best)}")  # So that a failed write does not lose the work.
    if output:
        write_bytes(output, f"{_options(best)}\n".encode())
    else:
        progress.output(f"{_options(best)}\n")
    faults.finish()


def _options(weights: Weights) -> str:
    return " ".join(f"{decoding.as_option(name)} {value:g}" for name, value in weights.given().items())


def _sample(
    corpus: "list[Utterance]", seconds: float, on_problem: Callable[[str], None]
) -> "tuple[list[Utterance], list[np.ndarray]]":
    """Utterances, always the same ones, with their samples."""
    from speechconf.audio import SAMPLE_RATE, probe, read

    random.Random(0).shuffle(corpus)
    utterances, clips = [], []
    for utterance in corpus:
        try:
            clips.append(read(utterance.within(probe(utterance.audio).duration_seconds).audio))
        except AudioError as error:
            on_problem(str(error))
            continue
        utterances.append(utterance)
        if (seconds := seconds - len(clips[-1]) / SAMPLE_RATE) <= 0:
            break
    return utterances, clips
