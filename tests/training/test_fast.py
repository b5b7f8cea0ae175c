from functools import partial

import pytest
import torch
from singing import PLAIN, gradient, longest, trainer

from speechconf.training.group import Group


def test_compiled_blocks_give_the_same_gradient_from_a_bounded_number_of_programs(sung, tmp_path, monkeypatch):
    plain, programs = trainer(sung, tmp_path, *PLAIN), []
    compile = partial(torch.compile, backend=lambda graph, _: programs.append(graph) or graph, fullgraph=True)
    monkeypatch.setattr(torch, "compile", compile)
    monkeypatch.setattr(Group, "fast_paths", frozenset({"compile"}))
    torch.compiler.reset()
    fast = trainer(sung, tmp_path, *PLAIN)
    torch.testing.assert_close(gradient(fast, longest(fast)), gradient(plain, longest(plain)))
    fast.run()
    assert 1 <= len(programs) <= 2


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="There is no GPU")
@pytest.mark.parametrize("optimizer", ["adamw", "muon"])
def test_a_fast_step_never_waits_for_the_gpu(sung, tmp_path, monkeypatch, optimizer):
    monkeypatch.setenv("SPEECHCONF_GPU_FAST", "all")
    run = trainer(sung, tmp_path, "precision=auto", f"optimizer.kind={optimizer}", group=Group(torch.device("cuda", 0)))
    step = partial(run.learner.step, run.load(longest(run))[1], 10, 0, 1e-3)
    first = step().loss
    torch.cuda.set_sync_debug_mode("error")
    try:
        outcomes = [step() for _ in range(10)]
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert outcomes[-1].loss < first
