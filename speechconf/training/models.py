"""From the `model` settings and a corpus to the model that a run starts with, and its task."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from pydantic import ValidationError

from speechconf.audio import read
from speechconf.config import HOP_SAMPLES, ClassifierConfig, EncoderConfig, ModelConfig, TdtConfig
from speechconf.corpora import Utterance, iter_corpus
from speechconf.errors import AudioError, DataError, UsageError
from speechconf.nn import CtcHead, LogMel, SpeechModel
from speechconf.nn.model import create_head
from speechconf.store import StoredModel, open_model
from speechconf.text.tokenizer import Tokenizer
from speechconf.text.tokenizer_training import train_tokenizer
from speechconf.text.vocabulary import pieces
from speechconf.training.classification import ClassifierTask, labels_of
from speechconf.training.ctc import CtcTask
from speechconf.training.dataset import TrainingSet
from speechconf.training.pretrained import continued
from speechconf.training.reading import explain
from speechconf.training.settings import PRESETS, LossSettings, TrainSettings
from speechconf.training.task import Task
from speechconf.training.tdt import TdtTask

_STATISTICS_UTTERANCES = 300
_BLANK_ODDS = 4


def create_model(
    settings: TrainSettings, valid: Sequence[Utterance], frozen_dtype: torch.dtype
) -> tuple[SpeechModel, Task, StoredModel | None]:
    """The model, its task, and the model that its weights come from. Adapted layers are kept in `frozen_dtype`."""
    chosen = settings.model
    base = open_model(name) if (name := chosen.base or chosen.pretrained) else None
    keeps_head = bool(chosen.base and not chosen.head)
    tokenizer = None
    if base is not None and keeps_head:
        tokenizer = _continued_tokenizer(settings, base)
        head = base.config.head.model_dump() | {"vocabulary_size": len(tokenizer)}
    elif (kind := chosen.head.get("kind", "ctc")) == "classifier":
        head = {"labels": labels_of(iter_corpus(settings.data.train), valid)}
    elif kind in ("ctc", "tdt"):
        tokenizer = _tokenizer(settings)
        head = {"kind": kind, "vocabulary_size": len(tokenizer)}
    else:
        raise UsageError(f"model.head.kind is ctc, tdt or classifier, not {kind!r}.")
    config = model_config(settings, base, head)
    task = _task(config, tokenizer, settings.loss)

    torch.manual_seed(settings.seed)
    if base is None:
        model = SpeechModel(config)
        _favour_blank(model.head)
        return model, task, None
    new_head = None if keeps_head else create_head(config)
    _favour_blank(new_head)
    return continued(base, config, tokenizer, new_head, settings, frozen_dtype), task, base


def _favour_blank(new_head: torch.nn.Module | None) -> None:
    """From even odds, the word start may become what fills the pauses, and the letters drift from their sounds."""
    if isinstance(new_head, CtcHead):
        outputs = new_head.outputs
        new_head.output.bias.data[outputs - 1 :: outputs] = math.log(_BLANK_ODDS * outputs)


def _task(config: ModelConfig, tokenizer: Tokenizer | None, loss: LossSettings) -> Task:
    if isinstance(config.head, ClassifierConfig):
        return ClassifierTask(config.head.labels, loss)
    assert tokenizer is not None and config.encoder is not None
    if isinstance(config.head, TdtConfig):
        return TdtTask(tokenizer, config.encoder, config.head)
    return CtcTask(tokenizer, config, loss)


def _continued_tokenizer(settings: TrainSettings, base: StoredModel) -> Tokenizer:
    if base.tokenizer is None:
        raise UsageError(f"{base.name} is a classifier, whose head cannot be kept. Set model.head.kind.")
    if settings.data.tokenizer is None:
        return base.tokenizer
    tokenizer = _tokenizer(settings)
    if pieces(tokenizer)[: len(base.tokenizer)] != pieces(base.tokenizer):
        raise UsageError(
            f"data.tokenizer does not start with the tokens of {base.name}. Set model.head.kind for a new head."
        )
    return tokenizer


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
        if frontend or encoder.keys() - {"dropout"} or base.config.encoder is None:
            raise UsageError(
                f"model.{'base' if chosen.base else 'pretrained'} names a model with an encoder, and brings that and "
                "its frontend. Leave model.preset, model.frontend and all of model.encoder but dropout out."
            )
        frontend, encoder = base.config.frontend.model_dump(), base.config.encoder.model_dump() | encoder
    elif "labels" in from_data:
        # An utterance's own statistics would take away much of what tells its label.
        frontend = {"statistics": "corpus"} | frontend
    elif not encoder:
        raise UsageError(f"The model has no encoder. Set model.preset to one of {', '.join(PRESETS)}.")
    if "labels" not in from_data and (chosen.head or not chosen.base):
        # A new head learns short clips as they are, and would take the zeros for sound.
        frontend = frontend | {"pad_lone_words": False} | chosen.frontend
    try:
        parts = {"frontend": frontend, "encoder": encoder or None, "head": chosen.head | from_data}
        return ModelConfig.model_validate(parts, strict=False)
    except ValidationError as error:
        names = [*EncoderConfig.model_fields, *ClassifierConfig.model_fields]
        raise UsageError(explain(error, lambda _: names, {}, prefix=("model",))) from None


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
