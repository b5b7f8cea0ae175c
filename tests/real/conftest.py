from functools import cache

import pytest
from support import CTC, TDT

import speechconf
from speechconf.corpora import read_corpus

load = cache(lambda model: speechconf.load(model, device="cpu"))


@pytest.fixture(params=[CTC, TDT], ids=["ctc", "tdt"])
def recognizer(request):
    return load(request.param)


@pytest.fixture(scope="session")
def sample(test_data):
    """The clips of the dev-other sample, and their texts."""
    utterances = read_corpus(test_data / "LibriSpeech")
    return [speechconf.audio.read(u.audio) for u in utterances], [u.text for u in utterances]
