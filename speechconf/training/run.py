"""From settings to a finished run."""

import os
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from contextvars import ContextVar
from itertools import tee
from pathlib import Path

import torch
import yaml

from speechconf.corpora import Utterance, iter_corpus, read_corpus
from speechconf.engines.choice import has_bfloat16, torch_device
from speechconf.errors import DataError, UsageError
from speechconf.nn import SpeechModel
from speechconf.nn.convolution import MaskedBatchNorm
from speechconf.system import ranks
from speechconf.system.atomic import new_file
from speechconf.training.checkpoints import checkpoints_of, read_progress, run_lock
from speechconf.training.data.dataset import TrainingSet
from speechconf.training.group import Group, process_group
from speechconf.training.models import create_model, measure_statistics
from speechconf.training.objectives.protocol import Objective
from speechconf.training.optimization.adapters import has_fast_int8
from speechconf.training.optimization.optimizers import warmup_steps
from speechconf.training.settings import USUAL_MASK_BINS, TrainSettings
from speechconf.training.trainer import Trainer

SETTINGS = "settings.yaml"
_waiting: ContextVar[Group | None] = ContextVar("waiting", default=None)


def train(settings: TrainSettings, *, show_scores: bool = True) -> Path:
    """Start, resume or recognise as finished the run in `settings.output`, and return its model's folder."""
    if waiting := _waiting.get():
        waiting.gather_patiently((settings, show_scores))
    with nullcontext(waiting) if waiting else process_group(torch_device(settings.device)) as group:
        return _train(settings, show_scores, group)


def on_first_rank(device: torch.device, job: Callable[[], str]) -> str:
    """Run `job` on rank 0, and return its text there. The other ranks only join in whenever it calls `train`."""
    with process_group(device) as group:
        if not group.is_main:
            while call := group.gather_patiently(None)[0]:
                _train(call[0], call[1], group)
            return ""
        token = _waiting.set(group)
        try:
            text = job()
        finally:
            _waiting.reset(token)
        group.gather_patiently(None)
        return text


def _train(settings: TrainSettings, show_scores: bool, group: Group) -> Path:
    set_up_process(settings)
    lock = run_lock(settings.output, "training", marker=".lock", pattern="checkpoints/step-*")
    with lock if group.is_main else nullcontext():
        trainer = create_trainer(settings := _with_first_masks(settings), group)
        trainer.resume()
        if group.is_main and trainer.progress.step < trainer.total_steps:
            with new_file(settings.output / SETTINGS) as file:
                whole = settings.resolved(trainer.learner.model.config).model_dump(mode="json")
                yaml.safe_dump(whole, file, sort_keys=False, allow_unicode=True)
        return trainer.run(show_scores=show_scores)


def _with_first_masks(settings: TrainSettings) -> TrainSettings:
    """A run that began when the default width was the same for any number of bins goes on with that width."""
    name, newest = "frequency_mask_bins", checkpoints_of(settings.output)[-1:]
    if settings.augment.frequency_mask_bins is not None or not newest:
        return settings
    if read_progress(newest[0]).identity.get(f"augment.{name}") != USUAL_MASK_BINS:
        return settings
    return settings.model_copy(update={"augment": settings.augment.model_copy(update={name: USUAL_MASK_BINS})})


def set_up_process(settings: TrainSettings) -> None:
    # torch and oneDNN each cache CPU kernels by shape. With a corpus's many shapes, that costs a gigabyte for no gain.
    os.environ.setdefault("LRU_CACHE_CAPACITY", "1")
    os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "64")
    if settings.threads or ranks.world_size() > 1:  # torchrun would leave each rank one thread.
        torch.set_num_threads(min(settings.threads or ranks.usable_cores(), os.cpu_count() or 1))


def create_trainer(settings: TrainSettings, group: Group) -> Trainer:
    valid = read_corpus(settings.data.valid)
    bfloat16 = settings.precision == "bfloat16" or (settings.precision == "auto" and has_bfloat16(group.device))
    frozen_dtype = torch.bfloat16 if bfloat16 else torch.float32
    if settings.precision == "auto" and has_fast_int8(group.device):
        frozen_dtype = torch.int8
    # Only a model that takes its tokens or labels from the corpus reads the preview, and so holds all of it in memory.
    utterances, preview = tee(iter_corpus(settings.data.train))
    model, objective, base = create_model(settings, preview, valid, frozen_dtype)
    del preview
    corpus = _training_set(settings, utterances, objective, group)
    if model.frontend.statistics == "corpus" and base is None:
        measure_statistics(model.frontend, corpus)
    _check_batch_norm(model, settings)
    trainer = Trainer(settings, model, objective, corpus, valid, group, bfloat16, base)

    trainable = sum(weight.numel() for weight in model.parameters() if weight.requires_grad)
    group.note(
        f"{trainable:,} parameters to train, on {corpus.summary()}, for {trainer.total_steps:,} steps, "
        f"in {'bfloat16' if bfloat16 else 'float32'} on {group.size} x {group.device.type}."
    )
    if (warmup := warmup_steps(settings.schedule, trainer.total_steps)) < settings.schedule.warmup_steps:
        group.note(f"The warm-up is shortened to {warmup:,} steps, a quarter of the run.")
    return trainer


def _training_set(
    settings: TrainSettings, utterances: Iterable[Utterance], objective: Objective, group: Group
) -> TrainingSet:
    data = settings.data
    corpus = TrainingSet(utterances, objective, data.max_seconds, max(settings.augment.speeds))
    for remark in objective.remarks():
        group.note(remark)
    if count := len(corpus.left_out.lines):
        listing = settings.output / "left_out.txt"
        if group.is_main:
            corpus.left_out.write(listing)
        counted = f"{count:,} of {count + len(corpus):,} utterances"
        summary = f"{counted} are left out: {corpus.left_out.summary()}\n{listing} lists them."
        if count > len(corpus):
            raise DataError(f"{summary} That is most of {data.train}, so fix the cause first.")
        group.note(summary)
    return corpus


def _check_batch_norm(model: SpeechModel, settings: TrainSettings) -> None:
    """Its statistics are those of the global batch only if one pass holds all of that, and runs once."""
    learning = any(isinstance(module, MaskedBatchNorm) and module.weight.requires_grad for module in model.modules())
    data = settings.data
    if learning and (settings.activation_checkpointing or data.batch_seconds > data.pass_seconds):
        raise UsageError(
            "With model.encoder.conv_norm=batch, a step must be one pass: data.batch_seconds at most "
            "data.pass_seconds, and no activation_checkpointing. conv_norm=layer has no such limit."
        )
