"""`speechconf evaluate`"""

import json
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from speechconf import progress
from speechconf.atomic import new_file, write_bytes
from speechconf.cli import analysis, decoding, shared
from speechconf.decoding.weights import Weights
from speechconf.errors import AudioError, DataError, UsageError
from speechconf.formats import nbest_records
from speechconf.options import DEFAULT_MODEL
from speechconf.results import Transcript

if TYPE_CHECKING:
    from speechconf.corpora import Utterance
    from speechconf.inference.classifier import Classifier
    from speechconf.inference.recognizer import Recognizer
    from speechconf.inference.search import Search

# An utterance's seconds and what `--output` keeps of it, with its `text`; or the reason why it has none.
_Answer = tuple[float, dict[str, Any]] | AudioError


def evaluate(
    data: Annotated[Path, typer.Argument(metavar="DATA", help="A manifest, or a corpus folder.")],
    model: shared.ModelOption = DEFAULT_MODEL,
    normalize: shared.NormalizeOption = "basic",
    cer: shared.CerOption = False,
    as_json: shared.JsonOption = False,
    output: Annotated[
        Path | None,
        typer.Option(metavar="FILE.jsonl", help="Keep each utterance's id and transcript or label in a new file."),
    ] = None,
    confusion: Annotated[
        Path | None, typer.Option(metavar="FILE.png", help="Draw a classifier's confusion matrix in a new file.")
    ] = None,
    compare: analysis.CompareOption = None,
    details: analysis.DetailsOption = 0,
    report: analysis.ReportOption = None,
    hotwords: decoding.HotwordsOption = None,
    beam: decoding.BeamOption = None,
    lm: decoding.LmOption = None,
    nbest: decoding.NbestOption = None,
    hotword_weight: decoding.HotwordWeightOption = None,
    lm_weight: decoding.LmWeightOption = None,
    word_bonus: decoding.WordBonusOption = None,
    unknown_penalty: decoding.UnknownPenaltyOption = None,
    device: shared.DeviceOption = "auto",
    precision: shared.PrecisionOption = "auto",
    threads: shared.ThreadsOption = None,
) -> None:
    """Transcribe or classify a corpus, and score the result."""
    from speechconf.corpora import read_corpus
    from speechconf.inference.recognizer import load
    from speechconf.scoring.findings import Findings
    from speechconf.scoring.labels import LabelScore, are_transcripts

    for path in (output, confusion):
        if path and path.exists():
            raise UsageError(f"{path} already exists. Name a new file.")
    if confusion and confusion.suffix.lower() != ".png":
        raise UsageError(f"The confusion matrix is a PNG picture, and {confusion} does not end in .png.")
    if nbest and not output:
        raise UsageError("The n-best lists need a file to go to. Add --output FILE.jsonl.")
    review = analysis.Review(normalize, cer, compare, details, report)
    weights = Weights(hotword_weight, lm_weight, word_bonus, unknown_penalty)
    options = decoding.Decoding(hotwords, beam, lm, nbest, weights)
    faults = shared.ProblemTally()
    corpus = read_corpus(data, faults.report, audit=False)
    utterances, total = _readable(corpus)
    if not utterances:
        raise DataError(f"None of the audio of {data} can be read.")
    review.expect(data, corpus)
    recognizer = load(model, device=device, precision=precision, threads=threads)
    search = options.search(recognizer, utterances)
    classifier = recognizer.classifier
    has_words = not classifier or are_transcripts((u.category, u.text) for u in utterances)
    if review.wanted and not has_words:
        raise UsageError(f"--compare, --details and --report are for transcripts, and {model} gives labels.")
    if classifier:
        _check_labels(data, corpus, classifier)
    elif confusion:
        raise UsageError(f"--confusion is for a classifier, and {model} is a speech recogniser. Leave it out.")

    started, audio_seconds = time.perf_counter(), 0.0
    scored: list[tuple[Utterance, str]] = []
    with (
        new_file(output) if output else nullcontext() as file,
        progress.bar("Classifying" if classifier else "Transcribing", total, audio_time=True) as advance,
    ):
        answers = (
            _labels(classifier, utterances, advance)
            if classifier
            else _texts(recognizer, search, utterances, total, advance)
        )
        for utterance, answer in zip(utterances, answers, strict=True):
            if isinstance(answer, AudioError):
                progress.note(f"error: {answer}")
                continue
            seconds, record = answer
            scored.append((utterance, record["text"]))
            audio_seconds += seconds
            if file:
                print(json.dumps({"id": utterance.id} | record, ensure_ascii=False), file=file)
    rtfx = audio_seconds / (time.perf_counter() - started)
    if not scored:
        raise DataError(f"None of the audio of {data} can be read.")

    scores: list[LabelScore | Findings] = []
    if classifier:
        scores.append(by_label := LabelScore(classifier.labels, ((u.category, label) for u, label in scored)))
    if has_words:
        scores.append(findings := review.of_corpus(model, scored))
    unreadable = len(corpus) + faults.count - len(scored)
    if as_json:
        figures = {name: value for score in scores for name, value in score.as_dict().items()}
        run = {"model": model, "engine": recognizer.engine.description, "unreadable": unreadable}
        print(json.dumps(figures | run | {"audio_seconds": round(audio_seconds, 3), "rtfx": round(rtfx, 1)}))
    else:
        print(*(score.summary() for score in scores), sep="\n")
        print(f"{audio_seconds / 60:,.1f} minutes at {rtfx:.1f}x real time ({recognizer.engine.description})")
    if confusion:
        write_bytes(confusion, by_label.picture())
    if has_words:
        review.write_report(findings)
    if unreadable:
        listed = unreadable + len(scored)
        raise DataError(f"The score leaves out {unreadable} of {listed} utterances, which cannot be read.")


def _texts(
    recognizer: "Recognizer",
    search: "Search | None",
    utterances: "Sequence[Utterance]",
    total_seconds: float | None,
    advance: Callable[[float], None],
) -> Iterator[_Answer]:
    from speechconf.audio import blocks

    recordings, searches = (blocks(u.audio) for u in utterances), decoding.each_search(search, utterances)
    for parts in recognizer.stream(recordings, searches, independent=True, total_seconds=total_seconds):
        try:
            transcript = Transcript.join(shared.advancing(parts, advance))
            yield transcript.duration, {"text": transcript.text} | nbest_records(transcript)
        except AudioError as error:
            yield error


def _labels(
    classifier: "Classifier", utterances: "Sequence[Utterance]", advance: Callable[[float], None]
) -> Iterator[_Answer]:
    for result in classifier.stream(u.audio for u in utterances):
        if isinstance(result, AudioError):
            yield result
        else:
            advance(result.duration)
            yield result.duration, {"text": result.label, "label": result.label}


def _check_labels(data: Path, corpus: "Sequence[Utterance]", classifier: "Classifier") -> None:
    known = set(classifier.labels)
    if strangers := [utterance for utterance in corpus if utterance.category not in known]:
        first = strangers[0]
        listed = ", ".join(map(repr, classifier.labels[:12])) + (", ..." if len(known) > 12 else "")
        raise DataError(
            f"{data}: utterance {first.id} has the label {first.category!r}, which {classifier.model.name} does not "
            f"know. Its labels are {listed}. Correct or remove the utterances with other labels "
            f"({len(strangers):,} of {len(corpus):,}), or train a model that has them."
        )


def _readable(corpus: "list[Utterance]") -> "tuple[list[Utterance], float | None]":
    """The utterances whose header can be read, and their seconds. The others are reported before any long work."""
    from speechconf.audio import probe

    utterances, durations = [], []
    for utterance in corpus:
        try:
            durations.append(probe(utterance.audio).duration_seconds)
            utterances.append(utterance)
        except AudioError as error:
            progress.note(f"error: {error}")
    return utterances, shared.total_seconds(durations)
