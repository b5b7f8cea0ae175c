from functools import cache

import pytest
from support import CTC, TDT

import speechconf
from speechconf.corpora import read_corpus


@pytest.fixture(scope="session")
def load():
    return cache(lambda model: speechconf.load(model, device="cpu"))


@pytest.fixture(params=[CTC, TDT], ids=["ctc", "tdt"])
def recognizer(request, load):
    """Either model, or the one that a test names with `indirect=["recognizer"]`."""
    return load(request.param)


@pytest.fixture
def default(load):
    """For what does not depend on the model."""
    return load(TDT)


@pytest.fixture(scope="session")
def sample(test_data):
    """The clips of the dev-other sample, and their texts."""
    utterances = read_corpus(test_data / "LibriSpeech")
    return [speechconf.audio.read(u.audio) for u in utterances], [u.text for u in utterances]
