"""From the `model` settings and a corpus to the model that a run starts with, and its task."""

import math
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import torch

from speechconf.audio import read
from speechconf.config import HOP_SAMPLES, ClassifierConfig, ModelConfig, TdtConfig
from speechconf.corpora import Utterance
from speechconf.errors import AudioError, DataError, UsageError
from speechconf.nn import CtcHead, LogMel, SpeechModel
from speechconf.nn.model import create_head
from speechconf.store import StoredModel, open_model
from speechconf.text.tokenizer import Tokenizer
from speechconf.text.tokenizer_training import train_tokenizer
from speechconf.text.vocabulary import pieces
from speechconf.training.data.dataset import TrainingSet
from speechconf.training.objectives.classification import ClassifierObjective, labels_of
from speechconf.training.objectives.ctc import CtcObjective
from speechconf.training.objectives.protocol import Objective
from speechconf.training.objectives.tdt import TdtObjective
from speechconf.training.pretrained import continued
from speechconf.training.settings import LossSettings, TrainSettings

_STATISTICS_UTTERANCES = 300
_BLANK_ODDS = 4


def create_model(
    settings: TrainSettings, train: Iterable[Utterance], valid: Iterable[Utterance], frozen_dtype: torch.dtype
) -> tuple[SpeechModel, Objective, StoredModel | None]:
    """The model, its task, and the model that its weights come from. Adapted layers are kept in `frozen_dtype`."""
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
    task = _task(config, tokenizer, settings.loss)

    torch.manual_seed(settings.seed)
    if base is None:
        model = SpeechModel(config)
    else:
        model = continued(base, config, tokenizer, None if keeps_head else create_head(config), settings, frozen_dtype)
    if isinstance(model.head, CtcHead) and not keeps_head:
        # From even odds, the word start may become what fills the pauses, and the letters drift from their sounds.
        outputs = model.head.outputs
        model.head.output.bias.data[outputs - 1 :: outputs] = math.log(_BLANK_ODDS * outputs)
    return model, task, base


def _task(config: ModelConfig, tokenizer: Tokenizer | None, loss: LossSettings) -> Objective:
    if isinstance(config.head, ClassifierConfig):
        return ClassifierObjective(config.head.labels, loss)
    assert tokenizer is not None and config.encoder is not None
    if isinstance(config.head, TdtConfig):
        return TdtObjective(tokenizer, config.encoder, config.head)
    return CtcObjective(tokenizer, config, loss)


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
