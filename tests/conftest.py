import os
import shutil
from pathlib import Path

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

    folders = {head: tmp_path_factory.mktemp(head) for head in ("ctc", "tdt")}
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


@pytest.fixture
def tones():
    from support import tone_recognizer

    return tone_recognizer()
