"""A small, fast Conformer speech recognition toolkit."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from speechconf.errors import AudioError, DataError, ModelError, SpeechconfError, UsageError
from speechconf.results import Classification, Hypothesis, Mismatch, Segment, Transcript, Word
from speechconf.search.weights import Weights

if TYPE_CHECKING:
    from speechconf.pipeline.classifier import Classifier
    from speechconf.pipeline.loading import load, load_classifier
    from speechconf.pipeline.recognizer import Recognizer
    from speechconf.scoring import Score, wer
    from speechconf.search.ngrams.arpa import read_arpa as load_lm

__all__ = [
    "AudioError",
    "Classification",
    "Classifier",
    "DataError",
    "Hypothesis",
    "Mismatch",
    "ModelError",
    "Recognizer",
    "Score",
    "Segment",
    "SpeechconfError",
    "Transcript",
    "UsageError",
    "Weights",
    "Word",
    "load",
    "load_classifier",
    "load_lm",
    "wer",
]


def __getattr__(name: str) -> Any:
    """Import on first use, so that scoring and `--help` do not wait for a runtime."""
    if name in ("nn", "audio"):
        return import_module(f"speechconf.{name}")
    if name in ("load", "load_classifier", "Recognizer", "Classifier"):
        return getattr(import_module("speechconf.pipeline.loading"), name)
    if name == "load_lm":
        return import_module("speechconf.search.ngrams.arpa").read_arpa
    if name in ("wer", "Score"):
        return getattr(import_module("speechconf.scoring"), name)
    raise AttributeError(f"module 'speechconf' has no attribute {name!r}")
