from contextlib import nullcontext
from functools import partial

import pytest
import torch
from singing import PLAIN, gradient, longest, trainer
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from speechconf.training.group import Group

EVERY_OPTION = [
    "augment={speeds: [0.9], noise_share: 0.5, gain_db: 3, time_warp_frames: 5, frequency_warp_bins: 2}",
    "augment.reverb_share=0.5",
    "augment.telephone_share=0.5",
    "loss={intermediate: 0.3, consistency: 0.2}",
]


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


class Uploads(TorchDispatchMode):
    """Lists the operators that bring a tensor from the host to the meta device, and whether they leave it free."""

    def __init__(self):
        super().__init__()
        self.found = []

    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        result = operator(*arguments, **(options := options or {}))
        tensors = [leaf for leaf in tree_leaves((arguments, options, result)) if isinstance(leaf, torch.Tensor)]
        if len({tensor.device for tensor in tensors}) > 1:
            self.found.append((operator, options.get("non_blocking")))
        return result


def test_a_pass_with_the_kernels_reads_no_value_and_uploads_only_its_batch(sung, tmp_path, monkeypatch):
    """The meta device holds no values, so to read one is an error."""
    modules = pytest.importorskip("speechconf.nn.kernels.modules")
    monkeypatch.setattr(modules, "ON_CPU", True)
    monkeypatch.setattr(modules, "_product_dtype", lambda x: x.dtype)
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())
    monkeypatch.setattr(Group, "fast_paths", frozenset({"kernels"}))
    run = trainer(sung, tmp_path, *EVERY_OPTION, group=Group(torch.device("meta")))
    passes = run.load(longest(run))[1]
    with Uploads() as uploads:
        run.learner.accumulate(passes, 10, 1)
    assert uploads.found == [(torch.ops.aten._to_copy.default, True)] * 4


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="There is no GPU")
def test_a_replayed_pass_gives_the_plain_gradient(sung, tmp_path, monkeypatch):
    monkeypatch.setenv("SPEECHCONF_GPU_FAST", "graphs,kernels")
    plain, fast = (trainer(sung, tmp_path, *PLAIN, group=Group(torch.device("cuda", 0))) for _ in range(2))
    fast.learner.use_graphs()
    for step in range(4 * fast.sampler.steps_per_epoch):
        rows = fast.sampler.batch(step)
        torch.testing.assert_close(gradient(fast, rows), gradient(plain, rows), atol=5e-3, rtol=2e-2)
    assert fast.learner._replayed._replayed._graphs


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="There is no GPU")
@pytest.mark.parametrize("optimizer", ["adamw", "muon"])
def test_a_fast_step_never_waits_for_the_gpu(sung, tmp_path, monkeypatch, optimizer):
    monkeypatch.setenv("SPEECHCONF_GPU_FAST", "all")
    options = "precision=auto", f"optimizer.kind={optimizer}", *EVERY_OPTION
    run = trainer(sung, tmp_path, *options, group=Group(torch.device("cuda", 0)))
    (batch,) = run.load(longest(run))[1]
    # A copy from pageable memory may wait too, and torch's check does not see that.
    assert all(x.is_pinned() for x in (batch.waveforms, batch.lengths, batch.targets.ids, batch.targets.lengths))
    step = partial(run.learner.step, [batch], 10, 0, 1e-3)
    first = step()[0]
    torch.cuda.set_sync_debug_mode("error")
    try:
        outcomes = [step() for _ in range(10)]
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert outcomes[-1][0] < first
