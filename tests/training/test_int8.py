import os
import subprocess
import sys

import pytest
import torch
from torch import nn

from speechconf.engines.choice import has_bfloat16
from speechconf.training.optimization.adapters import AdaptedLinear, has_fast_int8


def check_int8():
    torch.manual_seed(0)
    linear = nn.Linear(96, 80).requires_grad_(False)
    fast, plain = (AdaptedLinear(linear, 4, dtype) for dtype in (torch.int8, torch.float32))
    plain.down, plain.up = fast.down, fast.up
    fast.up.data.normal_(std=0.1)
    # Rows of very different size, and one of zeros.
    x = (torch.randn(7, 96) * 10.0 ** torch.arange(-3, 4)[:, None] * (torch.arange(7) != 2)[:, None]).requires_grad_()
    slopes = torch.randn(7, 80) * 10.0 ** torch.arange(-9, -2)[:, None]
    for narrow in {False, has_bfloat16(x.device) and "ONEDNN_MAX_CPU_ISA" not in os.environ}:
        with torch.autocast("cpu", torch.bfloat16, enabled=narrow):
            outputs = fast(x).float(), plain(x).float()
        found, wanted = ((y, *torch.autograd.grad(y, [x, fast.down, fast.up], slopes)) for y in outputs)
        for ours, theirs in zip(found, wanted, strict=True):
            assert ((ours - theirs).norm(dim=1) <= 0.025 * theirs.norm(dim=1)).all()


@pytest.mark.skipif(not has_fast_int8(torch.device("cpu")), reason="int8 training is for x86 CPUs")
def test_int8_products_are_close_in_both_directions_with_and_without_vnni():
    check_int8()
    program = f"import runpy; runpy.run_path({__file__!r})['check_int8']()"
    limited = os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2", "PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "-c", program], env=limited, check=True)
