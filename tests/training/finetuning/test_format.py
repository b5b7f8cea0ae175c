"""The first release began the run in `format-1`, and was stopped at step 162 of 180. Never regenerate it."""

import shutil
from pathlib import Path

import pytest
import soundfile
from safetensors.numpy import load_file
from support import RATE, melody, sing

from speechconf.cli.export import export
from speechconf.training.finetuning.request import Request
from speechconf.training.finetuning.run import finetune

HERE, COMMIT = Path(__file__).parent, "a" * 40
RELEASED_CARD = """# A model fine-tuned with speechconf

- Data: 20 utterances (32 seconds) of `private calls`, whose licence may apply.
- Validation: 2 utterances (3 seconds), from Smith, J.jsonl, on PyTorch, float32, cpu.

| WER | 100.0  | 50.0 | -50.0 |

The sentences that changed most:

    said:   my card number
    before:
    after:  my cart

    said:   is secret
    before: is secret
    after:  is a secret

A remark of the user's own.
"""
SHAREABLE_CARD = """# A model fine-tuned with speechconf

- Data: 20 utterances (32 seconds), whose licence may apply.
- Validation: 2 utterances (3 seconds), on PyTorch, float32, cpu.

| WER | 100.0  | 50.0 | -50.0 |

A remark of the user's own.
"""


@pytest.fixture
def interrupted(tmp_path, monkeypatch):
    """The command that began the run, with its base in the Hub's cache and its data in place."""
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    base = tmp_path / "hub" / "models--tests--tones" / "snapshots" / COMMIT
    shutil.copytree(HERE.parent / "format-1" / "checkpoints" / "step-8", base)
    (data := tmp_path / "private calls").mkdir()
    for index in range(22):
        song = melody(4 + index % 3, 1000 + index)
        soundfile.write(data / f"{index}.wav", sing(song), RATE)
        (data / f"{index}.txt").write_text(" ".join(song))
    for manifest in shutil.copytree(HERE / "format-1", tmp_path / "out" / ".finetuning").glob("*.jsonl"):
        manifest.write_text(manifest.read_text().replace("/tmp/speechconf-fixture", tmp_path.as_posix()))
    return Request(data, tmp_path / "out", f"tests/tones@{COMMIT}", device="cpu", precision="float32", threads=1)


def test_a_released_run_resumes_to_the_weights_that_the_release_gave(interrupted, capsys):
    finetune(interrupted)
    assert "Resuming from step 162 of 180" in capsys.readouterr().err
    up = load_file(interrupted.output / "model.safetensors")["encoder.blocks.0.feed_forward_in.expand.up"]
    assert up[0, :3].tolist() == pytest.approx([-0.00793124, 0.00427066, 0.00377759], abs=2e-6)
    assert not (interrupted.output / ".finetuning").exists() and (interrupted.work / "train.jsonl").exists()


def test_a_released_model_is_exported_and_reopened_without_the_users_data(interrupted, tmp_path):
    output = interrupted.output
    for name in "config.json", "model.safetensors", "tokenizer.model":
        shutil.copy(output / ".finetuning" / "run" / "checkpoints" / "step-162" / name, output)
    shutil.rmtree(output / ".finetuning" / "run")
    (output / "README.md").write_text(RELEASED_CARD, newline="\r\n")
    export(tmp_path / "whole", str(output))
    assert finetune(interrupted) == RELEASED_CARD
    for folder in tmp_path / "whole", output:
        assert len(list(folder.iterdir())) == 4
        assert (folder / "README.md").read_text() == SHAREABLE_CARD
