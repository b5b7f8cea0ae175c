import shutil
from pathlib import Path

import pytest
from safetensors.torch import load_file

from speechconf.training.checkpoints import checkpoints_of, read_progress
from speechconf.training.run import train
from speechconf.training.settings_file import read_settings


def test_a_format_1_run_resumes_to_the_same_weights(sung, tmp_path):
    """The first release with a trainer wrote this run, and stopped it after an epoch. Never regenerate it."""
    run = shutil.copytree(Path(__file__).parent / "format-1", tmp_path / "run")
    paths = [f"output={run}", f"data.tokenizer={checkpoints_of(run)[0] / 'tokenizer.model'}"]
    paths += [f"data.{name}={sung / name}.jsonl" for name in ("train", "valid")]
    model = train(read_settings(str(run / "settings.yaml"), paths))
    assert len(read_progress(checkpoints_of(run)[-1]).curves["train/loss"]) == 16
    assert "data.valid" in read_progress(checkpoints_of(run)[-1]).identity
    bias = load_file(model / "model.safetensors")["head.output.bias"]
    assert bias[:3].tolist() == pytest.approx([-0.2556, 0.38467, 0.10791], abs=1e-4)
