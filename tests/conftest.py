import os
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
