"""The default model, fine-tuned for a few steps on transcripts in capitals. How many depends on the machine."""

import json
from pathlib import Path

import pytest
from safetensors.numpy import load_file
from support import DEMO, DEMO_TEXT, cli

pytestmark = pytest.mark.real


def test_the_default_model_becomes_a_small_adapter_and_keeps_its_style(test_data, tmp_path):
    an4, output = test_data / "an4-kaldi", tmp_path / "model"
    done = cli("finetune", an4 / "train", "--valid", an4 / "test", "--output", output, "--max-minutes", 0.3)
    # So few steps may leave the base ahead, and the model is then only in the run.
    if done.returncode:
        assert "no model is written" in done.stderr and not output.exists()
        output = Path(done.stderr.rpartition("--model ")[2].splitlines()[0])
    assert "transcripts get their capitals or punctuation" in done.stderr and "Nothing is left out" in done.stderr
    report = (tmp_path / ".model.finetuning" / "report.md").read_text()
    assert "ONNX Runtime, int8" in report and "| WER " in report
    assert all(tensor.any() for tensor in load_file(output / "model.safetensors").values())
    assert json.loads((output / "config.json").read_text())["base"]["name"] == "nvidia/parakeet-tdt-0.6b-v3"
    assert (output / "model.safetensors").stat().st_size < 50 * 2**20
    assert cli("transcribe", DEMO, "--model", output).stdout == DEMO_TEXT + "\n"
