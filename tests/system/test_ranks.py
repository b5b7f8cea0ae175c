import os
from pathlib import Path

import pytest

from speechconf.errors import UsageError
from speechconf.system import ranks


@pytest.mark.parametrize(("quota", "cores"), [("150000 100000", 2), ("5000 100000", 1), ("max 100000", 64), (None, 64)])
def test_a_container_s_quota_bounds_the_cores(tmp_path, monkeypatch, quota, cores):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(ranks, "_CPU_QUOTA", path := tmp_path / "cpu.max")
    if quota:
        path.write_text(quota + "\n")
    assert ranks.usable_cores() == cores


def step(tasks=2, rank=0, **changes):
    """The variables that Slurm 22.05 gives a task of `srun` on one node."""
    variables = {"JOB_ID": 7, "STEP_ID": 0, "NTASKS": tasks, "STEP_NUM_TASKS": tasks, "STEP_TASKS_PER_NODE": tasks}
    variables |= {"PROCID": rank, "LOCALID": rank, "GTIDS": ",".join(map(str, range(tasks))), "CPUS_ON_NODE": 16}
    variables |= {"STEP_NUM_NODES": 1, "STEP_NODELIST": "gpu1"}
    return {f"SLURM_{name}": value for name, value in (variables | changes).items()}


TWO_NODES = {"STEP_NUM_NODES": 2, "STEP_TASKS_PER_NODE": "1(x2)"}


@pytest.fixture
def given(monkeypatch, tmp_path):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(ranks, "_CPU_QUOTA", tmp_path / "absent")
    return lambda variables: monkeypatch.setattr("os.environ", {name: str(v) for name, v in variables.items()})


@pytest.mark.parametrize(
    ("variables", "place"),
    [
        pytest.param(step(), (0, 2, 0, 8), id="srun"),
        pytest.param(step(4, 3) | {"WORLD_SIZE": 4}, (3, 4, 3, 4), id="srun in a script that sets WORLD_SIZE"),
        pytest.param(step(GTIDS=0, **TWO_NODES), (0, 2, 0, 16), id="first node"),
        pytest.param(step(2, 1, LOCALID=0, GTIDS=1, **TWO_NODES), (1, 2, 0, 16), id="second node"),
        pytest.param({"SLURM_NTASKS": 8, "SLURM_PROCID": 0, "SLURM_LOCALID": 0}, (0, 1, 0, 64), id="sbatch"),
        pytest.param(step(12, GTIDS=0), (0, 1, 0, 64), id="sbatch from a step"),
        pytest.param(step(1, NTASKS=8, STEP_ID=4294967290), (0, 1, 0, 64), id="salloc"),
        pytest.param(step(2, 1) | {"WORLD_SIZE": 1}, (0, 1, 0, 64), id="independent tasks"),
        pytest.param(
            step(2, 1) | {"RANK": 6, "WORLD_SIZE": 8, "LOCAL_RANK": 2, "LOCAL_WORLD_SIZE": 4},
            (6, 8, 2, 16),
            id="srun torchrun",
        ),
    ],
)
def test_a_process_finds_its_place(given, variables, place):
    given(variables)
    assert (ranks.rank(), ranks.world_size(), ranks.local_rank(), ranks.usable_cores()) == place


@pytest.mark.parametrize(("terminal", "is_task", "size"), [(True, False, 1), (True, True, 2), (False, False, 2)])
def test_a_command_in_the_shell_of_srun_pty_is_alone(given, monkeypatch, tmp_path, terminal, is_task, size):
    monkeypatch.setattr(ranks, "_TERMINAL", Path(os.devnull) if terminal else tmp_path / "absent")
    given(step(PTY_PORT=4000, TASK_PID=os.getpid() if is_task else 1))
    assert ranks.world_size() == size


@pytest.mark.parametrize(
    ("nodes", "host"), [("gpu[07-09,12],big1", "gpu07"), ("a,b[1-2]", "a"), ("r[1-2]n[03,5]-ib", "r1n03-ib")]
)
def test_tasks_meet_on_the_first_node_at_a_port_of_their_step(given, nodes, host):
    found = set()
    for ids in {}, {"JOB_ID": 8}, {"STEP_ID": 1}:
        given(step(STEP_NODELIST=nodes, STEP_NUM_NODES=2, **ids))
        found.add(ranks._srun_address())
    assert len(found) == 3 and {name for name, _ in found} == {host}
    given(step() | {"MASTER_ADDR": "other", "MASTER_PORT": 1234})
    assert ranks._srun_address() == ("other", 1234)


@pytest.mark.parametrize(("size", "message"), [(2, "Set MASTER_ADDR"), ("two", "WORLD_SIZE must be a whole number")])
def test_variables_that_are_set_by_hand_are_checked(given, size, message):
    given({"RANK": 0, "WORLD_SIZE": size})
    with pytest.raises(UsageError, match=message), ranks.connected():
        pass
