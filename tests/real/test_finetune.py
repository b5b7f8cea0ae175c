"""The default model, fine-tuned for a few steps on transcripts in capitals. How many depends on the machine."""

import json

import pytest
from safetensors.numpy import load_file
from support import DEMO, DEMO_TEXT, cli

pytestmark = pytest.mark.real


def test_the_default_model_becomes_a_small_adapter_and_keeps_its_style(test_data, tmp_path):
    an4 = test_data / "an4-kaldi"
    done = cli("finetune", an4 / "train", "--valid", an4 / "test", "--output", tmp_path, "--max-minutes", 0.3)
    assert done.returncode == 0, done.stderr
    assert "transcripts get their capitals or punctuation" in done.stderr and "Nothing is left out" in done.stderr
    assert "ONNX Runtime, int8" in done.stdout and "| WER " in done.stdout
    assert all(tensor.any() for tensor in load_file(tmp_path / "model.safetensors").values())
    assert json.loads((tmp_path / "config.json").read_text())["base"]["name"] == "nvidia/parakeet-tdt-0.6b-v3"
    assert (tmp_path / "model.safetensors").stat().st_size < 50 * 2**20
    assert cli("transcribe", DEMO, "--model", tmp_path).stdout == DEMO_TEXT + "\n"
