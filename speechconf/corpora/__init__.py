"""Corpora of transcribed speech, read as lists of `Utterance`s."""

from speechconf.corpora.layouts import iter_corpus, read_corpus
from speechconf.corpora.utterance import Utterance, seconds_in

__all__ = ["Utterance", "iter_corpus", "read_corpus", "seconds_in"]
