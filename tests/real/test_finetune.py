"""The default model, fine-tuned for a minute on spelt letters and digits in capitals."""

import json

import pytest
from support import DEMO, DEMO_TEXT, cli

pytestmark = pytest.mark.real


def test_the_default_model_learns_and_keeps_its_style(test_data, tmp_path):
    an4 = test_data / "an4-kaldi"
    done = cli("finetune", an4 / "train", "--valid", an4 / "test", "--output", tmp_path, "--max-minutes", 1.5)
    assert done.returncode == 0, done.stderr
    assert "The new model is better than the base model." in done.stdout, done.stdout
    assert json.loads((tmp_path / "config.json").read_text())["base"]["name"] == "nvidia/parakeet-tdt-0.6b-v3"
    assert (tmp_path / "model.safetensors").stat().st_size < 50 * 2**20
    assert cli("transcribe", DEMO, "--model", tmp_path).stdout == DEMO_TEXT + "\n"
