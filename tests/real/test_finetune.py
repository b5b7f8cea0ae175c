"""The default model, fine-tuned for a few steps on transcripts in capitals."""

import json
from pathlib import Path

import pytest
from safetensors.numpy import load_file
from support import DEMO, DEMO_TEXT

import speechconf
from speechconf.corpora import read_corpus
from speechconf.corpora.writing import manifest_lines
from speechconf.errors import TrainingError
from speechconf.training.finetuning import run
from speechconf.training.finetuning.request import Request
from speechconf.training.settings import CheckpointSettings, ScheduleSettings

pytestmark = pytest.mark.real


def test_the_default_model_becomes_a_small_adapter_and_keeps_its_style(test_data, tmp_path, monkeypatch, capsys):
    data, valid, output, train = tmp_path / "train.jsonl", tmp_path / "valid.jsonl", tmp_path / "model", run.train
    for path, count in (data, 16), (valid, 4):
        utterances = read_corpus(test_data / "an4-kaldi" / path.stem.replace("valid", "test"))[:count]
        path.write_text("".join(manifest_lines(utterances, tmp_path)))

    def briefly(settings, show_scores):
        once = CheckpointSettings(every_epochs=1, keep=1)
        return train(settings.model_copy(update={"schedule": ScheduleSettings(epochs=0.25), "checkpoints": once}))

    monkeypatch.setattr(run, "train", briefly)
    try:
        run.finetune(Request(data, output, valid=valid, device="cpu"))
    except TrainingError as error:  # So few steps may leave the base ahead, and the model is then only in the run.
        assert "no model is written" in str(error) and not output.exists()
        output = Path(str(error).rpartition("--model ")[2])
    notes = capsys.readouterr().err
    assert "transcripts get their capitals or punctuation" in notes and "Nothing is left out" in notes
    report = (tmp_path / ".model.finetuning" / "report.md").read_text()
    assert "ONNX Runtime, int8" in report and "| WER " in report
    assert all(tensor.any() for tensor in load_file(output / "model.safetensors").values())
    assert json.loads((output / "config.json").read_text())["base"]["name"] == "nvidia/parakeet-tdt-0.6b-v3"
    assert (output / "model.safetensors").stat().st_size < 50 * 2**20
    assert speechconf.load(output, device="cpu").transcribe(DEMO).text == DEMO_TEXT
