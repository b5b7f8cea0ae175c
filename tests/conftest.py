import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def test_data():
    """The folder of real speech, which is not part of the project."""
    if not (folder := os.environ.get("SPEECHCONF_TEST_DATA")):
        pytest.skip("SPEECHCONF_TEST_DATA is not set")
    return Path(folder).resolve()


@pytest.fixture(scope="session", autouse=True)
def engine_cache(tmp_path_factory):
    """Tests export afresh, and leave the user's cache alone."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPEECHCONF_CACHE", str(folder := tmp_path_factory.mktemp("cache")))
        yield folder
    shutil.rmtree(folder)


@pytest.fixture(scope="session")
def model_folders(tmp_path_factory):
    """A tiny model with random weights for each head."""
    from support import TOKENIZER, tiny_model

    from speechconf.store.weights import save_model

    folders = {head: tmp_path_factory.mktemp(head) for head in ("ctc", "tdt", "rnnt")}
    for head, folder in folders.items():
        save_model(folder, tiny_model(head), TOKENIZER, "Random weights.\n")
    return folders


@pytest.fixture(scope="session")
def classifier_folder(tmp_path_factory):
    """A classifier of the sung labels "do", "mi" and "la ti"."""
    from support import tone_classifier

    from speechconf.store.weights import save_model

    save_model(folder := tmp_path_factory.mktemp("classifier"), tone_classifier(), None, "Tones.\n")
    return folder


@pytest.fixture(scope="session")
def tone_model(tmp_path_factory):
    """A tiny CTC model that has learnt the language of tones."""
    from singing import tone_network

    from speechconf.store.weights import save_model

    save_model(folder := tmp_path_factory.mktemp("tones"), *tone_network(), "Tones.\n")
    return folder


@pytest.fixture
def tones():
    from support import tone_recognizer

    return tone_recognizer()


@pytest.fixture
def lisping(tones):
    """The recogniser of tones, but it takes "la" for "fa", by a little."""
    hear, (fa, la) = tones.engine.hear, (tones.model.tokenizer.encode(word)[0] for word in ("fa", "la"))

    def lisp(waveform):
        log_probs = hear(waveform)
        log_probs[log_probs < -1] = -30
        sung = log_probs[:, la] > -1
        log_probs[sung, la], log_probs[sung, -1] = -30, 0
        first = np.flatnonzero(np.diff(sung, prepend=False) & sung)
        log_probs[first, fa], log_probs[first, la], log_probs[first, -1] = -0.5, -1, -30
        return log_probs

    tones.engine.hear = lisp
    return tones
