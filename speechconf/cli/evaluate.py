"""`speechconf evaluate`"""

import json
from pathlib import Path
from typing import Annotated

import typer

from speechconf.cli import decoding, shared, wer
from speechconf.errors import DataError, UsageError
from speechconf.options import DEFAULT_MODEL
from speechconf.search.weights import Weights
from speechconf.system import ranks
from speechconf.system.atomic import check_outputs, write_bytes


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
    compare: wer.CompareOption = None,
    details: wer.DetailsOption = 0,
    report: wer.ReportOption = None,
    embed_audio: Annotated[
        bool, typer.Option("--embed-audio", help="Put the worst recordings into the report, in place of links.")
    ] = False,
    reference_column: wer.ReferenceColumnOption = None,
    compare_column: wer.CompareColumnOption = None,
    keep_markup: wer.KeepMarkupOption = False,
    language: shared.LanguageOption = None,
    speakers: shared.SpeakersOption = None,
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
    from speechconf.pipeline.jobs.evaluation import Evaluation
    from speechconf.pipeline.loading import load
    from speechconf.scoring.summary import Scorer

    check_outputs(output, confusion, report)
    if confusion and confusion.suffix.lower() != ".png":
        raise UsageError(f"The confusion matrix is a PNG picture, and {confusion} does not end in .png.")
    if embed_audio and not report:
        raise UsageError("The audio needs a report to go into. Add --report FILE.html.")
    if nbest and not output:
        raise UsageError("The n-best lists need a file to go to. Add --output FILE.jsonl.")
    weights = Weights(hotword_weight, lm_weight, word_bonus, unknown_penalty)
    options = decoding.Decoding(hotwords, beam, lm, nbest, weights, language)
    scorer = Scorer(normalize, cer, compare, details, report, reference_column, compare_column, keep_markup)
    with ranks.connected() as gather:
        evaluation = Evaluation(data, scorer, speakers)
        recognizer = load(model, device=device, precision=precision, threads=threads)
        if confusion and not recognizer.head.labels:
            raise UsageError(f"--confusion is for a classifier, and {model} is a speech recogniser. Leave it out.")
        search = options.search(recognizer, evaluation.utterances)
        evaluation.run(model, recognizer, decoding.each_search(search, evaluation.share), output, gather)
    if ranks.rank() > 0:
        return
    try:
        print(json.dumps(evaluation.as_dict()) if as_json else evaluation.summary(), flush=True)
    finally:  # A full disk does not cost the figures, nor a closed pipe the files.
        if confusion and evaluation.labels:
            from speechconf.scoring.plots import confusion_matrix

            write_bytes(confusion, confusion_matrix(evaluation.labels))
        if evaluation.results:
            scorer.write_report(
                evaluation.results, [utterance.audio for utterance in evaluation.scored], embed=embed_audio
            )
    if unreadable := evaluation.unreadable:
        listed = unreadable + len(evaluation.scored)
        raise DataError(f"The score leaves out {unreadable:,} of {listed:,} utterances, which cannot be read.")
