"""Corpora of transcribed speech, read as lists of `Utterance`s."""

from speechconf.corpora.layouts import read_corpus
from speechconf.corpora.utterance import Utterance

__all__ = ["Utterance", "read_corpus"]
