"""The kernels in Triton's interpreter, through its compiler, and on a GPU where there is one."""

import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import torch
from support import noise, tiny_model

from speechconf.errors import UsageError
from speechconf.nn.kernels import use_kernels

needs_triton = pytest.mark.skipif(not find_spec("triton"), reason="needs Triton")
# What every card from compute capability 8.0 on gives a program.
SHARED_BYTES = 99 * 1024


def run_checks(*options, env=None):
    """In a process of their own, since Triton reads TRITON_INTERPRET once, as it is imported."""
    command = [sys.executable, "-m", "pytest", "-q", Path(__file__).with_name("kernel_checks.py"), *options]
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@needs_triton
def test_in_the_interpreter():
    if np.lib.NumpyVersion(np.__version__) >= "2.4.0":
        pytest.importorskip("triton", "3.7")  # An older one's interpreter fails with this NumPy.
    run_checks("-m", "not gpu", env=os.environ | {"TRITON_INTERPRET": "1"})


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_on_a_gpu():
    run_checks()


@needs_triton
def test_every_kernel_compiles_and_fits_a_card(monkeypatch, tmp_path):
    from tools.benchmark.gpu import kernels as tool

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    rows = []
    for case in tool.cases(tool.MODELS["parakeet"], 1, 0.1, "cpu"):
        hopper = case.name in ("attention", "activation")  # Their products compile to other instructions there.
        modes = [False, True] if case.name == "activation" else [True]
        rows += tool.resources(case, torch.bfloat16, 90 if hopper else 80, modes)
    assert len(rows) == 12
    for _, name, shared_bytes, _, spilled_bytes in rows:
        assert shared_bytes <= SHARED_BYTES and spilled_bytes <= 1024, name


@needs_triton
def test_a_cpu_keeps_the_plain_methods_and_the_weights():
    model, waveform = tiny_model(), torch.from_numpy(noise(0.5))[None]
    expected, weights = model(waveform)[0], model.state_dict(keep_vars=True)
    use_kernels(model)
    use_kernels(model)
    assert type(model.encoder.blocks[1].attention).__name__ == "FusedAttention"
    assert torch.equal(model(waveform)[0], expected)
    assert {name: id(tensor) for name, tensor in model.state_dict(keep_vars=True).items()} == {
        name: id(tensor) for name, tensor in weights.items()
    }


def test_missing_triton_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "triton", None)
    with pytest.raises(UsageError, match="need Triton"):
        use_kernels(tiny_model())
