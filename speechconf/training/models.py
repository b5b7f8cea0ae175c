"""From the `model` settings and a corpus to the model that a run starts with, and its task."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pydantic import ValidationError

from speechconf.audio import read
from speechconf.config import HOP_SAMPLES, ClassifierConfig, EncoderConfig, ModelConfig
from speechconf.corpora import Utterance, iter_corpus
from speechconf.errors import AudioError, DataError, UsageError
from speechconf.nn import CtcHead, LogMel, SpeechModel
from speechconf.store import StoredModel, open_model
from speechconf.store.weights import load_network
from speechconf.text.tokenizer import Tokenizer
from speechconf.text.tokenizer_training import train_tokenizer
from speechconf.training.classification import ClassifierTask, labels_of
from speechconf.training.ctc import CtcTask
from speechconf.training.dataset import TrainingSet
from speechconf.training.reading import explain
from speechconf.training.settings import PRESETS, LossSettings, TrainSettings
from speechconf.training.task import Task

_STATISTICS_UTTERANCES = 300
_BLANK_ODDS = 4


def create_model(settings: TrainSettings, valid: Sequence[Utterance]) -> tuple[SpeechModel, Task, str]:
    """The model, its task, and a sentence on where its weights come from."""
    base = open_model(settings.model.pretrained) if settings.model.pretrained else None
    task: Task
    match settings.model.head.get("kind", "ctc"):
        case "classifier":
            labels = labels_of(iter_corpus(settings.data.train), valid)
            config = model_config(settings, base, {"labels": labels})
            task = ClassifierTask(labels, settings.loss)
        case "ctc":
            tokenizer = _tokenizer(settings)
            config = model_config(settings, base, {"kind": "ctc", "vocabulary_size": len(tokenizer)})
            assert config.encoder is not None
            _check_taps(settings.loss, config.encoder)
            task = CtcTask(tokenizer, config.encoder, settings.loss)
        case kind:
            raise UsageError(f"model.head.kind is ctc or classifier, not {kind!r}.")
    torch.manual_seed(settings.seed)
    model = SpeechModel(config)
    if isinstance(model.head, CtcHead):
        # From even odds, the word start may become what fills the pauses, and the letters drift from their sounds.
        model.head.output.bias.data[-1] = math.log(_BLANK_ODDS * task.outputs)
    if base is None:
        return model, task, "It started from random weights."
    pretrained = load_network(base)
    model.frontend, model.encoder = pretrained.frontend, pretrained.requires_grad_(False).encoder
    name = base.folder.resolve().name if Path(base.name).expanduser().is_dir() else base.name
    return model, task, f"Its encoder is that of `{name}`, unchanged, and that model's licence applies."


def _tokenizer(settings: TrainSettings) -> Tokenizer:
    if (path := settings.data.tokenizer) is None:
        return train_tokenizer((utterance.text for utterance in iter_corpus(settings.data.train)), "char")
    try:
        return Tokenizer(path.read_bytes())
    except (OSError, RuntimeError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not a SentencePiece model"
        raise UsageError(f"Cannot read data.tokenizer, {path}: {cause}. `speechconf tokenizer` makes one.") from None


def model_config(settings: TrainSettings, base: StoredModel | None, from_data: dict[str, Any]) -> ModelConfig:
    """`from_data` is the part of the head that the corpus decides."""
    chosen = settings.model
    if fixed := (from_data.keys() - {"kind"}) & chosen.head.keys():
        raise UsageError(f"model.head.{fixed.pop()} follows from the data. Leave it out.")
    frontend, encoder = chosen.frontend, (PRESETS[chosen.preset].model_dump() if chosen.preset else {}) | chosen.encoder
    if base is not None:
        if frontend or encoder or base.config.encoder is None:
            raise UsageError(
                "model.pretrained names a model with an encoder, and brings that and its frontend. "
                "Leave model.preset, model.encoder and model.frontend out."
            )
        frontend, encoder = base.config.frontend.model_dump(), base.config.encoder.model_dump()
    elif "labels" in from_data:
        # An utterance's own statistics would take away much of what tells its label.
        frontend = {"statistics": "corpus"} | frontend
    elif not encoder:
        raise UsageError(f"The model has no encoder. Set model.preset to one of {', '.join(PRESETS)}.")
    if "labels" not in from_data:
        # A new head learns short clips as they are, and would take the zeros for sound.
        frontend = frontend | {"pad_lone_words": False} | chosen.frontend
    try:
        parts = {"frontend": frontend, "encoder": encoder or None, "head": chosen.head | from_data}
        return ModelConfig.model_validate(parts, strict=False)
    except ValidationError as error:
        names = [*EncoderConfig.model_fields, *ClassifierConfig.model_fields]
        raise UsageError(explain(error, lambda _: names, {}, prefix=("model",))) from None


def _check_taps(loss: LossSettings, encoder: EncoderConfig) -> None:
    if loss.intermediate and max(loss.intermediate_layers, default=1) >= encoder.layers:
        raise UsageError(f"loss.intermediate_layers must come before the last layer, {encoder.layers}.")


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
