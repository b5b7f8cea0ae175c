"""From a model's name to the object that runs it."""

import os

from speechconf.engines import create_engine
from speechconf.engines.heads import head_of
from speechconf.options import DEFAULT_MODEL, Precision
from speechconf.pipeline.classifier import Classifier, LabelRecognizer, labels_of
from speechconf.pipeline.recognizer import Recognizer
from speechconf.store import open_model


def load(
    model: str | os.PathLike[str] = DEFAULT_MODEL,
    *,
    device: str = "auto",
    precision: Precision = "auto",
    threads: int | None = None,
) -> Recognizer:
    """Load a model folder, or a model by its name on the Hugging Face Hub.

    `device` is `auto`, `cpu`, `cuda` or `cuda:N`. `auto` precision is int8 on a CPU, and bfloat16 on a GPU that
    has it. `threads` defaults to all the cores that the process may use.
    """
    stored = open_model(model)
    kind = LabelRecognizer if head_of(stored.config).labels else Recognizer
    return kind(stored, create_engine(stored, str(device), precision, threads))


def load_classifier(
    model: str | os.PathLike[str], *, device: str = "auto", precision: Precision = "auto", threads: int | None = None
) -> Classifier:
    """Load a classifier's folder, or one by its name on the Hugging Face Hub. The options are those of `load`."""
    stored = open_model(model)
    labels_of(stored)  # A recogniser is refused before it is exported, which takes a while.
    return Classifier(stored, create_engine(stored, str(device), precision, threads))
