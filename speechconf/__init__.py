"""A small, fast Conformer speech recognition toolkit."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from speechconf.errors import AudioError, DataError, ModelError, SpeechconfError, UsageError
from speechconf.results import Classification, Mismatch, Transcript, Word

if TYPE_CHECKING:
    from speechconf.inference.classifier import Classifier, load_classifier
    from speechconf.inference.recognizer import Recognizer, load
    from speechconf.scoring import Score, wer

__all__ = [
    "AudioError",
    "Classification",
    "Classifier",
    "DataError",
    "Mismatch",
    "ModelError",
    "Recognizer",
    "Score",
    "SpeechconfError",
    "Transcript",
    "UsageError",
    "Word",
    "load",
    "load_classifier",
    "wer",
]


def __getattr__(name: str) -> Any:
    """Import on first use, so that scoring and `--help` do not wait for a runtime."""
    if name in ("nn", "audio"):
        return import_module(f"speechconf.{name}")
    if name in ("load", "Recognizer"):
        return getattr(import_module("speechconf.inference.recognizer"), name)
    if name in ("load_classifier", "Classifier"):
        return getattr(import_module("speechconf.inference.classifier"), name)
    if name in ("wer", "Score"):
        return getattr(import_module("speechconf.scoring"), name)
    raise AttributeError(f"module 'speechconf' has no attribute {name!r}")
