"""Prepare, train, evaluate and publish. Each step is kept once it is done, so the same command resumes."""

import gc
import hashlib
import shutil
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from speechconf.corpora import Utterance, iter_corpus, read_corpus, seconds_in
from speechconf.corpora.writing import manifest_lines
from speechconf.errors import DataError, ModelError, UsageError
from speechconf.pipeline.classifier import LabelRecognizer
from speechconf.pipeline.loading import load
from speechconf.pipeline.recognizer import Recognizer
from speechconf.store import StoredModel, hub, open_model
from speechconf.system import progress, ranks
from speechconf.system.atomic import copy_file, new_file, write_bytes
from speechconf.training.checkpoints import run_lock
from speechconf.training.data.exclusions import Exclusions, duration
from speechconf.training.data.fingerprints import selection
from speechconf.training.finetuning import filtering, preparation
from speechconf.training.finetuning.plan import PLAN, RUN, TRAIN, VALID, Plan, read_plan, train_settings, within_memory
from speechconf.training.finetuning.report import report
from speechconf.training.finetuning.request import WORK, Request
from speechconf.training.run import train

_LEFT_OUT = "set_aside.tsv"
# To load a model for training and then export it: some 40 s for a Parakeet.
_SECONDS_PER_WEIGHT = 7e-8
# More than a GPU transcribes and trains on in a minute of the run, and few enough to be opened in a second or two.
_UTTERANCES_PER_MINUTE = 5000


def finetune(request: Request) -> str:
    """Leave a model in `request.output`, and return its README."""
    output, model = request.output, request.work / RUN / "model"
    if ranks.world_size() > 1:
        raise UsageError("finetune runs on one device. For several, use `speechconf train` with model.base.")
    existed = output.exists()
    with run_lock(output, "fine-tuning", marker=f"{WORK}/.lock", pattern=f"{WORK}/{PLAN}"):
        with _undone_if_refused(request, existed):
            plan, base = _planned(request)
        (request.work / filtering.HYPOTHESES).unlink(missing_ok=True)
        if (output / hub.CONFIG).exists():
            progress.note(f"{output} is finished. For a longer run, or another one, name a new --output.")
        else:
            gc.collect()  # The base's engine has a copy of its weights, and so has the trainer.
            if not model.exists():
                train(train_settings(request, plan, base))
                gc.collect()
            _publish(model, request, _card(request, plan, base, model))
        shutil.rmtree(request.work / RUN, ignore_errors=True)
    result = open_model(output)
    needs = f" It is an adapter of {result.base.title}: `speechconf export` makes it whole." if result.base else ""
    progress.note(f"The model is in {output}.{needs}\n")
    return result.card()


@contextmanager
def _undone_if_refused(request: Request, output_existed: bool) -> Iterator[None]:
    """But never an earlier command's work, which a mistyped option must not cost."""
    is_new = not any((request.work / name).exists() for name in (PLAN, filtering.HYPOTHESES))
    try:
        yield
    except (DataError, ModelError, UsageError):
        if is_new:
            shutil.rmtree(request.work, ignore_errors=True)
            if not output_existed:
                with suppress(OSError):
                    request.output.rmdir()
        raise


def _planned(request: Request) -> tuple[Plan, StoredModel]:
    started, left_out, plan = time.monotonic(), Exclusions(), read_plan(request)
    most = round(_UTTERANCES_PER_MINUTE * max(1, request.max_minutes)) if request.max_minutes else None
    most = plan.most_utterances if plan else most
    corpus = filtering.read_timed(request.data, left_out, most)
    valid = filtering.read_timed(request.valid, left_out, most) if request.valid else None
    base = open_model(request.model)
    fingerprint = _fingerprint(request, base, [*corpus, *(valid or ())])
    if plan is None:
        within_memory(request, base)
        splits, before, seconds_to_come = _prepare(request, base, corpus, valid, left_out)
        plan = Plan(
            fingerprint=fingerprint,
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
    elif plan.fingerprint != fingerprint:
        raise UsageError(
            f"{request.output} holds a run with other data, another --model, --method or --task. Repeat those, or "
            "name a new folder as --output."
        )
    elif not (request.output / hub.CONFIG).exists():
        _check_unmoved(request)
    return plan, base


def _check_unmoved(request: Request) -> None:
    for name in TRAIN, VALID:
        if not (path := next(iter_corpus(request.work / name, audit=False)).audio.path).exists():
            raise UsageError(
                f"The run in {request.output} began with {path}, which is gone. Move the audio back, or name a new "
                "folder as --output."
            )


def _fingerprint(request: Request, base: StoredModel, utterances: Sequence[Utterance]) -> str:
    digest = hashlib.sha256(repr((str(base.hub_name or base.folder.resolve()), request.method, request.task)).encode())
    for utterance in utterances:
        digest.update(ascii((utterance.text, utterance.label, round(seconds_in([utterance]), 2))).encode())
        digest.update(selection(utterance.audio).encode(errors="backslashreplace"))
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
        before = _predictions(model, splits.valid)
        pace = (time.monotonic() - since) / seconds_in(splits.valid)
    # The last validation is slower than the engine, and the report follows it.
    assert base.config.encoder is not None
    return splits, before, _SECONDS_PER_WEIGHT * base.config.encoder.block_weights + 3 * pace * seconds_in(splits.valid)


def _load(request: Request, model: str | Path) -> Recognizer:
    return load(model, device=request.device, precision=request.precision, threads=request.threads)


def _predictions(recognizer: Recognizer, utterances: Sequence[Utterance]) -> list[str]:
    return [transcript.text for transcript in recognizer.transcribe_many(u.audio for u in utterances)]


def _amount(utterances: Sequence[Utterance]) -> str:
    return f"{len(utterances):,} utterances ({duration(seconds_in(utterances))})"


def _card(request: Request, plan: Plan, base: StoredModel, model: Path) -> str:
    recognizer, valid = _load(request, model), read_corpus(request.work / VALID)
    result = report(
        valid, plan.before, _predictions(recognizer, valid), request.normalize, isinstance(recognizer, LabelRecognizer)
    )
    origin = f"`{base.title}`" + (f", revision `{base.hub_name.revision}`" if base.hub_name else "")
    root = base.base or base
    licence = "Credit NVIDIA: its weights are under CC BY 4.0" if root.title in hub.PINNED_REVISIONS else ""
    return (
        f"# A model fine-tuned with speechconf\n\n"
        f"- Base: {origin}. {licence or 'Its licence applies'}.\n"
        f"- Data: {plan.train_utterances:,} utterances ({duration(plan.train_seconds)}) of "
        f"`{request.data.resolve().name}`, whose licence may apply.\n"
        f"- Validation: {_amount(valid)}, {plan.valid_origin}, on {recognizer.engine.description}.\n\n{result}\n"
    )


def _publish(model: Path, request: Request, card: str) -> None:
    """The config comes last, so a folder that has one is whole."""
    output = request.output
    for name in hub.WEIGHTS, hub.TOKENIZER:
        if (model / name).exists():
            copy_file(model / name, output / name)
    copy_file(model.parent / "curves.png", request.work / "curves.png")
    write_bytes(output / hub.CARD, card.encode(errors="backslashreplace"))
    copy_file(model / hub.CONFIG, output / hub.CONFIG)
