"""Prepare, train, evaluate and publish. Each step is kept once it is done, so the same command resumes."""

import ctypes
import gc
import hashlib
import shutil
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path

from speechconf.corpora import Utterance, iter_corpus, read_corpus, seconds_in
from speechconf.corpora.writing import manifest_lines
from speechconf.errors import DataError, ModelError, TrainingError, UsageError, WriteError
from speechconf.pipeline.classifier import LabelRecognizer
from speechconf.pipeline.loading import load
from speechconf.pipeline.recognizer import Recognizer
from speechconf.store import StoredModel, hub, open_model
from speechconf.store.folder import read_card
from speechconf.system import progress
from speechconf.system.atomic import copy_file, is_empty, new_file, new_folder, write_bytes
from speechconf.training.checkpoints import checkpoints_of, copy_model, run_lock
from speechconf.training.data.exclusions import Exclusions, duration
from speechconf.training.data.fingerprints import fingerprint, selection
from speechconf.training.finetuning import filtering, preparation
from speechconf.training.finetuning.plan import (
    PLAN,
    RUN,
    TRAIN,
    VALID,
    Plan,
    read_plan,
    train_settings,
    training_device,
    within_memory,
)
from speechconf.training.finetuning.report import Metric, report
from speechconf.training.finetuning.request import Request
from speechconf.training.run import on_first_rank, train

_LEFT_OUT, _REPORT = "set_aside.tsv", "report.md"
# To load a model for training and then export it: some 40 s for a Parakeet.
_SECONDS_PER_WEIGHT = 7e-8
# More than a GPU transcribes and trains on in a minute of the run, and few enough to be opened in a second or two.
_UTTERANCES_PER_MINUTE = 5000


def finetune(request: Request) -> str:
    """Leave a model in `request.output`, unless its base is better, and return the report."""
    return on_first_rank(training_device(request), partial(_finetune, request))


def _finetune(request: Request) -> str:
    output, work = request.output, request.work
    _move_work_folder(request)
    finished = (output / hub.CONFIG).exists() and (work / _REPORT).exists()
    if output.exists() and not (finished or is_empty(output)):
        raise UsageError(f"{output} holds something other than a fine-tuning run. Name a new folder as the output.")
    try:
        work.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise WriteError(
            f"Cannot create {work} beside the output: {error.strerror}. "
            "Name an --output inside a folder that you can write."
        ) from None
    with run_lock(work, "fine-tuning", marker=".lock", pattern=PLAN):
        # A finished run whose model has been moved or deleted starts again.
        restarts = not finished and (work / _REPORT).exists() and not (work / RUN).exists()
        with _undone_if_refused(work):
            plan, base = _planned(request, None if restarts else read_plan(request))
        (work / filtering.HYPOTHESES).unlink(missing_ok=True)
        if finished:
            progress.note(f"{output} is finished. For a longer run, or another one, name a new --output.")
        else:
            _check_unmoved(request)
            (work / _REPORT).unlink(missing_ok=True)
            _release_memory()
            if not (work / RUN / "model").exists():
                train(train_settings(request, plan, base), show_scores=False)
                _release_memory()
            _evaluate_and_publish(request, plan, base)
            shutil.rmtree(work / RUN, ignore_errors=True)
    result = open_model(output)
    needs = f" It is an adapter of {result.base.title}: `speechconf export` makes it whole." if result.base else ""
    progress.note(f"The model is in {output}.{needs}\nThe report and the prepared data are in {work}.\n")
    return (work / _REPORT).read_text(encoding="utf-8", errors="replace")


def _release_memory() -> None:
    """An engine and the trainer each hold the weights, and glibc would keep what the last one has freed."""
    gc.collect()
    with suppress(OSError):
        ctypes.CDLL("libc.so.6").malloc_trim(0)


def _move_work_folder(request: Request) -> None:
    """The first release kept it inside the model's folder, and had the whole report as the README."""
    old, card = request.output / ".finetuning", request.output / hub.CARD
    if not old.is_dir():
        return
    if request.work.exists():
        raise UsageError(f"Both {old} and {request.work} hold a run for this --output. Delete one.")
    with run_lock(old, "fine-tuning", marker=".lock", pattern=PLAN):
        if (request.output / hub.CONFIG).exists() and card.exists() and not (old / _REPORT).exists():
            copy_file(card, old / _REPORT)
            write_bytes(card, read_card(card).encode())
        (old / "heard.jsonl").unlink(missing_ok=True)  # A cache of hypotheses, under keys that no longer match.
    shutil.move(old, request.work)
    progress.note(f"Moved {old} to {request.work}, so that the model's folder holds none of your data.")


@contextmanager
def _undone_if_refused(work: Path) -> Iterator[None]:
    """But never an earlier command's work, which a mistyped option must not cost."""
    is_new = not any((work / name).exists() for name in (PLAN, filtering.HYPOTHESES))
    try:
        yield
    except (DataError, ModelError, UsageError):
        if is_new:
            shutil.rmtree(work, ignore_errors=True)
        raise


def _planned(request: Request, plan: Plan | None) -> tuple[Plan, StoredModel]:
    started, left_out = time.monotonic(), Exclusions()
    most = round(_UTTERANCES_PER_MINUTE * max(1, request.max_minutes)) if request.max_minutes else None
    most = plan.most_utterances if plan else most
    corpus = filtering.read_timed(request.data, left_out, most)
    valid = filtering.read_timed(request.valid, left_out, most) if request.valid else None
    base = open_model(request.model)
    utterances = [*corpus, *(valid or ())]
    identity, selections = _fingerprint(request, base, utterances), fingerprint(selection(u.audio) for u in utterances)
    if plan is None:
        within_memory(request, base)
        splits, before, seconds_to_come = _prepare(request, base, corpus, valid, left_out)
        plan = Plan(
            fingerprint=identity,
            selections=selections,
            most_utterances=most,
            train_utterances=len(splits.train),
            train_seconds=seconds_in(splits.train),
            valid_seconds=seconds_in(splits.valid),
            valid_origin=splits.valid_origin,
            head=splits.head,
            base_wer=splits.base_wer,
            before=before,
            overhead_seconds=time.monotonic() - started + seconds_to_come,
        )
        write_bytes(request.work / PLAN, plan.model_dump_json(indent=2).encode())
    elif plan.fingerprint != identity or plan.selections not in (None, selections):
        raise UsageError(
            f"{request.work} holds a run with other data, another --model, --method, --task or --language. "
            "Repeat those, name a new --output, or delete that folder."
        )
    return plan, base


def _check_unmoved(request: Request) -> None:
    for name in TRAIN, VALID:
        if not (path := next(iter_corpus(request.work / name, audit=False)).audio.path).exists():
            raise UsageError(
                f"The run in {request.work} began with {path}, which is gone. Move the audio back, or name a new "
                "folder as --output."
            )


def _fingerprint(request: Request, base: StoredModel, utterances: Sequence[Utterance]) -> str:
    digest = hashlib.sha256(repr((str(base.hub_name or base.folder.resolve()), request.method, request.task)).encode())
    digest.update((request.language or "").encode())
    for utterance in utterances:
        digest.update(ascii((utterance.text, utterance.label, round(seconds_in([utterance]), 2))).encode())
    return digest.hexdigest()


def _prepare(
    request: Request, base: StoredModel, corpus: list[Utterance], valid: list[Utterance] | None, left_out: Exclusions
) -> tuple[preparation.Splits, list[str], float]:
    """Write what training needs. Also give the base's predictions, and the seconds that will go on all but training."""
    work = request.work
    recognizer = cache(lambda: _load(request, request.model))
    progress.note(f"{request.data}: {len(corpus):,} recordings or utterances, {duration(seconds_in(corpus))}.")
    classifies = preparation.wants_classifier(request, corpus)
    if classifies:
        splits = preparation.for_classifier(request, corpus, valid, left_out)
    else:
        splits = preparation.for_recognizer(request, corpus, valid, left_out, base, recognizer)
    progress.note(filtering.summary(left_out) + f"\n{work / _LEFT_OUT} lists them." * bool(left_out.lines))
    progress.note(f"Training: {_amount(splits.train)}. Validation: {_amount(splits.valid)}, {splits.valid_origin}.")
    left_out.write(work / _LEFT_OUT)
    for name, utterances in (TRAIN, splits.train), (VALID, splits.valid):
        with new_file(work / name) as file:
            file.writelines(manifest_lines(utterances, work))
    (work / hub.TOKENIZER).unlink(missing_ok=True)  # An interrupted command may have had other data.
    if splits.tokenizer:
        write_bytes(work / hub.TOKENIZER, bytes(splits.tokenizer))

    if classifies:
        before, pace = [Counter(u.text for u in splits.train).most_common(1)[0][0]] * len(splits.valid), 1 / 60
    else:
        model, since = recognizer(), time.monotonic()
        before = _predictions(model, splits.valid, request.language)
        pace = (time.monotonic() - since) / seconds_in(splits.valid)
    # The last validation is slower than the engine, and the report follows it.
    assert base.config.encoder is not None
    return splits, before, _SECONDS_PER_WEIGHT * base.config.encoder.block_weights + 3 * pace * seconds_in(splits.valid)


def _load(request: Request, model: str | Path) -> Recognizer:
    return load(model, device=request.device, precision=request.precision, threads=request.threads)


def _predictions(recognizer: Recognizer, utterances: Sequence[Utterance], language: str | None) -> list[str]:
    return [one.text for one in recognizer.transcribe_many([u.audio for u in utterances], language=language)]


def _amount(utterances: Sequence[Utterance]) -> str:
    return f"{len(utterances):,} utterances ({duration(seconds_in(utterances))})"


def _evaluate_and_publish(request: Request, plan: Plan, base: StoredModel) -> None:
    # Not the run's `model`, which the first release chose by its validation error.
    work, checkpoint = request.work, checkpoints_of(request.work / RUN)[-1]
    recognizer, valid = _load(request, checkpoint), read_corpus(work / VALID)
    # A new alphabet's head spells long before it finds where words end.
    metric: Metric = "Errors" if isinstance(recognizer, LabelRecognizer) else "CER" if plan.head else "WER"
    language = request.language if recognizer.languages else None  # A new head has no other language to drift into.
    result = report(valid, plan.before, _predictions(recognizer, valid, language), request.normalize, metric)
    origin = f"`{base.title}`" + (f", revision `{base.hub_name.revision}`" if base.hub_name else "")
    root = base.base or base
    licence = "Credit NVIDIA: its weights are under CC BY 4.0" if root.title in hub.PINNED_REVISIONS else ""
    valid_origin = preparation.GIVEN_VALID if request.valid else plan.valid_origin  # An old plan has the set's name.
    card = (
        f"# A model fine-tuned with speechconf\n\n"
        f"- Base: {origin}. {licence or 'Its licence applies'}.\n"
        f"- Data: {plan.train_utterances:,} utterances ({duration(plan.train_seconds)}), whose licence may apply.\n"
        f"- Validation: {_amount(valid)}, {valid_origin}, on {recognizer.engine.description}. "
        f"It chose no setting and no checkpoint.\n\n{result.scores}"
    )
    copy_file(work / RUN / "curves.png", work / "curves.png")
    write_bytes(work / _REPORT, (card + result.examples).encode(errors="backslashreplace"))
    if result.is_worse:
        raise TrainingError(
            f"Fine-tuning made the held-out error worse, so no model is written to {request.output}.\n\n"
            f"{result.scores}\nThe run is kept: see {work / _REPORT}. To try its model anyway, use --model {checkpoint}"
        )
    with new_folder(request.output) as draft:
        copy_model(checkpoint, draft)
        (draft / hub.CARD).write_text(card, encoding="utf-8", errors="backslashreplace")
