"""Commands as the two tasks of a Slurm step, known by their variables alone."""

import json
import os
import signal
import socket
import time
from contextlib import ExitStack

import pytest
import warm
from singing import arguments, sung_entries, write_manifest

from speechconf.training.checkpoints import checkpoints_of, read_progress


@pytest.fixture
def srun(tmp_path, monkeypatch):
    """Starts a command on both ranks. They write to `RANK.out` and `RANK.err`."""
    warm.server()

    def srun(*command, second=()):
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        tasks = []
        for rank in 0, 1:
            variables = {"SLURM_STEP_NUM_TASKS": 2, "SLURM_GTIDS": "0,1", "SLURM_PROCID": rank, "MASTER_PORT": port}
            with monkeypatch.context() as patch, ExitStack() as files:
                for name, value in variables.items():
                    patch.setenv(name, str(value))
                streams = [files.enter_context((tmp_path / f"{rank}.{kind}").open("w")) for kind in ("out", "err")]
                tasks.append(warm.Command([*command, *second * rank], [stream.fileno() for stream in streams]))
        return tasks

    return srun


def statuses(tasks):
    return [task.wait() for task in tasks]


def test_sigusr1_to_one_task_saves_and_stops_both(srun, sung, tmp_path):
    tasks = srun("train", *arguments(sung, run := tmp_path / "run", "schedule.epochs=300"))
    deadline = time.monotonic() + 120
    while not checkpoints_of(run) and time.monotonic() < deadline:
        time.sleep(0.05)
    os.kill(tasks[1].pid, signal.SIGUSR1)
    assert statuses(tasks) == [128 + signal.SIGUSR1] * 2
    log = (tmp_path / "0.err").read_text()
    assert "on 2 x cpu" in log and f"Saved step {read_progress(checkpoints_of(run)[-1]).step:,}." in log
    assert not (tmp_path / "1.err").read_text()


def test_evaluate_gives_the_results_of_one_process(srun, tone_model, tmp_path):
    entries = sung_entries(tmp_path, 6)
    (tmp_path / "2.wav").write_text("not audio")
    command = ["evaluate", write_manifest(tmp_path / "a.jsonl", entries), "--model", tone_model, "--json"]
    command += ["--precision", "float32", "--output"]
    alone = warm.cli(*command, tmp_path / "alone.jsonl")
    assert statuses(srun(*command, tmp_path / "shared.jsonl")) == [alone.returncode, 0] == [1, 0]
    assert (tmp_path / "shared.jsonl").read_text() == (tmp_path / "alone.jsonl").read_text()
    assert json.loads((tmp_path / "0.out").read_text()) | {"rtfx": 0} == json.loads(alone.stdout) | {"rtfx": 0}
    assert (tmp_path / "1.out").read_text() == (tmp_path / "1.err").read_text() == ""


def test_a_task_that_fails_ends_the_other(srun, sung, tone_model, tmp_path):
    command = "evaluate", sung / "valid.jsonl", "--model", tone_model, "--precision", "float32"
    assert statuses(srun(*command, "--output", tmp_path / "a.jsonl", second=("--model", tmp_path))) == [1, 1]
    assert "lost another rank" in (tmp_path / "0.err").read_text() and not (tmp_path / "a.jsonl").exists()


def test_finetune_prepares_once_and_trains_on_both(srun, sung, tone_model, tmp_path):
    command = "finetune", sung / "train.jsonl", "--model", tone_model, "--output", tmp_path / "model"
    for expected in "on 2 x cpu", "is finished":
        assert statuses(srun(*command, "--precision", "float32", "--threads", 1, "--max-minutes", 1e-5)) == [0, 0]
        assert expected in (tmp_path / "0.err").read_text() and "| WER " in (tmp_path / "0.out").read_text()
        assert (tmp_path / "1.out").read_text() == (tmp_path / "1.err").read_text() == ""
    assert (tmp_path / "model" / "model.safetensors").exists()
