"""Prepare, train, prove and publish. Each step is kept once it is done, so the same command resumes."""

import gc
import hashlib
import shutil
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from filelock import FileLock, Timeout

from speechconf import progress, ranks
from speechconf.atomic import copy_file, new_folder, write_bytes
from speechconf.corpora import Utterance, read_corpus
from speechconf.corpora.writing import manifest_lines
from speechconf.errors import UsageError
from speechconf.finetuning import material
from speechconf.finetuning.intake import SetAside, duration, read_timed, seconds_in
from speechconf.finetuning.plan import TRAIN, VALID, Plan, check_memory, train_settings
from speechconf.finetuning.proof import proof
from speechconf.finetuning.request import Request
from speechconf.inference.recognizer import Recognizer, load
from speechconf.store import StoredModel, hub, open_model
from speechconf.store.folder import reading
from speechconf.training.run import train

# Hidden, so that an output inside the data is not read as part of it.
_WORK, _PLAN, _SET_ASIDE = ".finetuning", "plan.json", "set_aside.tsv"
# To load a model for training and then export it: some 40 s for a Parakeet.
_SECONDS_PER_WEIGHT = 7e-8


def finetune(request: Request) -> str:
    """Leave a model in `request.output`, and return its README."""
    started, output = time.monotonic(), request.output
    work = output / _WORK
    if ranks.world_size() > 1:
        raise UsageError("finetune runs on one device. For several, use `speechconf train` with model.base.")
    if not (work / _PLAN).is_file() and output.exists() and not _is_empty(output):
        raise UsageError(f"{output} holds something other than a fine-tuning run. Name a new folder as --output.")
    aside = SetAside()
    corpus = read_timed(request.data, aside)
    valid = read_timed(request.valid, aside) if request.valid else None
    base = open_model(request.model)
    fingerprint = _fingerprint(request, base, [*corpus, *(valid or ())])
    if not (work / _PLAN).is_file():
        check_memory(request, base)
        with _removed_if_unused(output), new_folder(work) as draft:
            _prepare(request, base, corpus, valid, aside, draft, fingerprint, started)
        gc.collect()  # The base's engine has a copy of its weights.
    with reading(work / _PLAN) as path:
        plan = Plan.model_validate_json(path.read_bytes())
    if plan.fingerprint != fingerprint:
        raise UsageError(
            f"{output} holds a run with other data, another --model, --method or --task. Repeat those, or name a new "
            "folder as --output."
        )
    try:
        with FileLock(work / ".lock", blocking=False):
            if (output / hub.CONFIG).exists():
                progress.note(f"{output} is finished. For a longer run, or another one, name a new --output.")
            else:
                model = train(train_settings(request, plan, base, work))
                gc.collect()
                _publish(model, output, _card(request, plan, base, model))
            shutil.rmtree(work / "run", ignore_errors=True)
    except Timeout:
        raise UsageError(f"Another process is fine-tuning in {output}. Wait for it, or name a new --output.") from None
    result = open_model(output)
    needs = f" It is an adapter of {result.base.title}: `speechconf export` makes it whole." if result.base else ""
    progress.note(f"The model is in {output}.{needs}\n")
    return result.card()


def _is_empty(folder: Path) -> bool:
    """But for what a file manager or a killed run has left."""
    return folder.is_dir() and all(path.name == ".DS_Store" or path.match(".*.partial") for path in folder.iterdir())


@contextmanager
def _removed_if_unused(folder: Path) -> Iterator[None]:
    existed = folder.exists()
    try:
        yield
    finally:
        if not existed:
            with suppress(OSError):
                folder.rmdir()


def _fingerprint(request: Request, base: StoredModel, utterances: Sequence[Utterance]) -> str:
    digest = hashlib.sha256(repr((str(base.hub_name or base.folder.resolve()), request.method, request.task)).encode())
    for utterance in utterances:
        digest.update(ascii((utterance.text, utterance.label, round(seconds_in([utterance]), 2))).encode())
    return digest.hexdigest()


def _prepare(
    request: Request,
    base: StoredModel,
    corpus: list[Utterance],
    valid: list[Utterance] | None,
    aside: SetAside,
    draft: Path,
    fingerprint: str,
    started: float,
) -> None:
    work = request.output / _WORK
    recognizer = cache(lambda: _load(request, request.model))
    progress.note(f"{request.data}: {len(corpus):,} recordings or utterances, {duration(seconds_in(corpus))}.")
    classifies = material.wants_classifier(request, corpus)
    if classifies:
        made = material.for_classifier(request, corpus, valid, aside)
    else:
        made = material.for_recognizer(request, corpus, valid, aside, base, recognizer)
    progress.note(f"{aside.summary()}\n{work / _SET_ASIDE} lists them." if aside.lines else "Nothing is set aside.")
    progress.note(f"Training: {_amount(made.train)}. Validation: {_amount(made.valid)}, {made.valid_origin}.")

    if classifies:
        before, pace = [Counter(u.text for u in made.train).most_common(1)[0][0]] * len(made.valid), 1 / 60
    else:
        listener, since = recognizer(), time.monotonic()
        before = _answers(listener, made.valid)
        pace = (time.monotonic() - since) / seconds_in(made.valid)
    # The last validation is slower than the engine, and the proof follows it.
    assert base.config.encoder is not None
    to_come = _SECONDS_PER_WEIGHT * base.config.encoder.block_weights + 3 * pace * seconds_in(made.valid)
    plan = Plan(
        fingerprint=fingerprint,
        train_utterances=len(made.train),
        train_seconds=seconds_in(made.train),
        valid_seconds=seconds_in(made.valid),
        valid_origin=made.valid_origin,
        head=made.head,
        base_wer=made.base_wer,
        before=before,
        overhead_seconds=time.monotonic() - started + to_come,
    )
    for name, utterances in (TRAIN, made.train), (VALID, made.valid):
        (draft / name).write_text("".join(manifest_lines(utterances, work)), "utf-8", "backslashreplace")
    (draft / _SET_ASIDE).write_text("".join(line + "\n" for line in aside.lines), "utf-8", "backslashreplace")
    if made.tokenizer:
        (draft / hub.TOKENIZER).write_bytes(bytes(made.tokenizer))
    (draft / _PLAN).write_text(plan.model_dump_json(indent=2), encoding="utf-8")


def _load(request: Request, model: str | Path) -> Recognizer:
    return load(model, device=request.device, precision=request.precision, threads=request.threads)


def _answers(recognizer: Recognizer, utterances: Sequence[Utterance]) -> list[str]:
    return [transcript.text for transcript in recognizer.transcribe_many(u.audio for u in utterances)]


def _amount(utterances: Sequence[Utterance]) -> str:
    return f"{len(utterances):,} utterances ({duration(seconds_in(utterances))})"


def _card(request: Request, plan: Plan, base: StoredModel, model: Path) -> str:
    recognizer, valid = _load(request, model), read_corpus(request.output / _WORK / VALID)
    result = proof(valid, plan.before, _answers(recognizer, valid), request.normalize, bool(recognizer.classifier))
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


def _publish(model: Path, output: Path, card: str) -> None:
    """The config comes last, so a folder that has one is whole."""
    for name in hub.WEIGHTS, hub.TOKENIZER:
        if (model / name).exists():
            copy_file(model / name, output / name)
    copy_file(model.parent / "curves.png", output / _WORK / "curves.png")
    write_bytes(output / hub.CARD, card.encode(errors="backslashreplace"))
    copy_file(model / hub.CONFIG, output / hub.CONFIG)
