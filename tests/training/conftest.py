import pytest
import torch
from singing import sung_entries, write_manifest


@pytest.fixture(scope="session")
def sung(tmp_path_factory):
    """A corpus whose sizes divide among no number of ranks."""
    folder = tmp_path_factory.mktemp("sung")
    write_manifest(folder / "train.jsonl", sung_entries(folder, 47))
    write_manifest(folder / "valid.jsonl", sung_entries(folder, 11, seed=100))
    return folder


@pytest.fixture(autouse=True)
def own_threads():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)
