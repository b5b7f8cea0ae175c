"""From the `model` settings and a corpus to the model that a run starts with, and its objective."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import torch
from torch import nn

from speechconf.audio import SAMPLE_RATE, read
from speechconf.config import HOP_SAMPLES, ModelConfig
from speechconf.corpora import Utterance
from speechconf.errors import AudioError, DataError, UsageError
from speechconf.nn import LogMel, SpeechModel
from speechconf.nn.convolution import MaskedBatchNorm
from speechconf.nn.model import create_head
from speechconf.store import StoredModel, open_model
from speechconf.store.weights import load_network
from speechconf.text.tokenizer import Tokenizer
from speechconf.text.tokenizer_training import train_tokenizer
from speechconf.text.vocabulary import pieces
from speechconf.training.data.dataset import TrainingSet
from speechconf.training.objectives import objective_for
from speechconf.training.objectives.classification import labels_of
from speechconf.training.objectives.protocol import Objective
from speechconf.training.optimization.adapters import load_adapted
from speechconf.training.settings import MAX_VALID_SECONDS, TrainSettings

_STATISTICS_UTTERANCES = 300


def create_model(
    settings: TrainSettings, train: Iterable[Utterance], valid: Iterable[Utterance], frozen_dtype: torch.dtype
) -> tuple[SpeechModel, Objective, StoredModel | None]:
    """The model, its objective, and the model that its weights come from. Adapted layers are kept in `frozen_dtype`."""
    chosen = settings.model
    base = open_model(name) if (name := chosen.base or chosen.pretrained) else None
    if base is not None and base.config.encoder is None:
        raise UsageError(f"{base.name} has no encoder to build on. Name a speech recogniser.")
    keeps_head = bool(chosen.base and not chosen.head)
    tokenizer = None
    if base is not None and keeps_head:
        tokenizer = _continued_tokenizer(settings.data.tokenizer, base)
        head = base.config.head.model_dump() | {"vocabulary_size": len(tokenizer)}
    elif chosen.head.get("kind") == "classifier":
        head = {"labels": labels_of(train, valid)}
    else:
        path = settings.data.tokenizer
        tokenizer = _read_tokenizer(path) if path else train_tokenizer((utterance.text for utterance in train), "char")
        head = {"vocabulary_size": len(tokenizer)}
    config = chosen.config(base.config if base else None, head)
    objective = objective_for(config, tokenizer, settings.loss)

    torch.manual_seed(settings.seed)
    if base is None:
        model = SpeechModel(config)
    else:
        model = _pretrained(base, config, None if keeps_head else create_head(config), settings, frozen_dtype)
    objective.prepare_head(model, base.tokenizer if base and keeps_head else None)
    return model, objective, base


def _continued_tokenizer(path: Path | None, base: StoredModel) -> Tokenizer:
    if base.tokenizer is None:
        raise UsageError(f"{base.name} is a classifier, whose head cannot be kept. Set model.head.kind.")
    tokenizer = _read_tokenizer(path) if path else base.tokenizer
    if pieces(tokenizer)[: len(base.tokenizer)] != pieces(base.tokenizer):
        raise UsageError(
            f"data.tokenizer does not start with the tokens of {base.name}. Set model.head.kind for a new head."
        )
    return tokenizer


def _read_tokenizer(path: Path) -> Tokenizer:
    try:
        return Tokenizer(path.read_bytes())
    except (OSError, RuntimeError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not a SentencePiece model"
        raise UsageError(f"Cannot read data.tokenizer, {path}: {cause}. `speechconf tokenizer` makes one.") from None


def _pretrained(
    base: StoredModel,
    config: ModelConfig,
    new_head: nn.Module | None,
    settings: TrainSettings,
    frozen_dtype: torch.dtype,
) -> SpeechModel:
    """`base`, made ready to train as a model of `config`: frozen, with adapters or whole."""
    if settings.model.adapted:
        seconds = max(MAX_VALID_SECONDS, (1.25 * settings.data.max_seconds + 1) / min(settings.augment.speeds))
        model = load_adapted(base, settings.model.adapter_rank, frozen_dtype, round(seconds * SAMPLE_RATE))
    else:
        model = load_network(base)
    assert model.encoder is not None and config.encoder is not None
    for module in model.modules():
        if isinstance(module, nn.Dropout):
            module.p = config.encoder.dropout
        if isinstance(module, MaskedBatchNorm):  # A few speakers' statistics would spoil it for all others.
            module.requires_grad_(False)
    if settings.model.pretrained:
        model.requires_grad_(False)
    model.config = config
    if new_head is not None:
        model.head = new_head  # type: ignore[assignment]
        if settings.model.base:
            _to_unit_scale(model.encoder.blocks[-1].get_submodule("norm"))
    return model


def _to_unit_scale(norm: nn.Module) -> None:
    """The TDT Parakeet's frames are of size 0.05, from which a new head would learn far too slowly."""
    size = norm.get_parameter("weight").detach().square().mean().sqrt()
    for name, weight in list(norm.named_parameters()):
        norm.register_parameter(name, nn.Parameter(weight.detach() / size))


@torch.no_grad()
def measure_statistics(frontend: LogMel, corpus: TrainingSet) -> None:
    """Fill a new frontend's corpus statistics from an even sample of the corpus."""
    features = []
    for index in np.unique(np.linspace(0, len(corpus) - 1, _STATISTICS_UTTERANCES, dtype=int)):
        try:
            waveform = torch.from_numpy(read(corpus.audio(index)))
        except AudioError:  # The trainer reports it.
            continue
        if len(waveform) >= 2 * HOP_SAMPLES:
            features.append(frontend(waveform[None])[0][0])
    if not features:
        raise DataError(
            "None of the training audio that was tried can be read. `speechconf prepare` lists the problems."
        )
    frames = torch.cat(features)
    frontend.mean.copy_(frames.mean(0))
    frontend.deviation.copy_(frames.std(0))
