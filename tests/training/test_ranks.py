import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from singing import PLAIN, settings
from support import ROOT

from speechconf.training.checkpoints import checkpoints_of, read_progress
from speechconf.training.run import train

PROGRAM = Path(__file__).with_name("ranks_program.py")


@pytest.fixture(scope="module")
def two_ranks(sung, tmp_path_factory):
    output = tmp_path_factory.mktemp("ranks")
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    environment = os.environ | {"PYTHONPATH": str(ROOT / "tests"), "OMP_NUM_THREADS": "1"}
    command = [*torchrun, "--nproc-per-node=2", PROGRAM, sung, output]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr
    return output


def test_two_ranks_give_the_gradients_statistics_and_predictions_of_one(two_ranks, sung, tmp_path):
    expected, made = runpy.run_path(str(PROGRAM))["observe"](sung, tmp_path)
    alone = made.validator.run(made.learner.model.eval()).predictions
    assert len(alone) == 11 and len(set(alone)) > 5
    for rank in range(2):
        found, predictions, _ = torch.load(two_ranks / f"{rank}.pt")
        torch.testing.assert_close(found, expected, atol=2e-5, rtol=1e-3)
        assert predictions == alone


def test_both_ranks_skip_a_step_whose_loss_is_not_finite_on_one(two_ranks):
    assert [torch.load(two_ranks / f"{rank}.pt")[2] for rank in range(2)] == [False, False]


def test_a_run_resumes_on_another_number_of_ranks(two_ranks, sung, tmp_path):
    first, last = checkpoints_of(two_ranks / "run")
    shutil.copytree(first, tmp_path / "checkpoints" / first.name)
    train(settings(sung, tmp_path, *PLAIN))
    losses = [dict(read_progress(one).curves["train/loss"]) for one in (last, checkpoints_of(tmp_path)[-1])]
    assert losses[0] == pytest.approx(losses[1], rel=1e-3)
    outputs = [
        load_file(run / "model" / "model.safetensors")["head.output.weight"] for run in (two_ranks / "run", tmp_path)
    ]
    torch.testing.assert_close(*outputs, atol=1e-4, rtol=0)
