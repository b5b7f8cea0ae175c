import faulthandler

import pytest
import torch

from speechconf.nn import ConvolutionModule


@pytest.fixture
def two_threads():
    """A hang in C takes no signal, so it ends the process."""
    threads = torch.get_num_threads()
    torch.set_num_threads(2)
    faulthandler.dump_traceback_later(60, exit=True, file=2)
    yield
    faulthandler.cancel_dump_traceback_later()
    torch.set_num_threads(threads)


@pytest.mark.parametrize(("batch", "frames", "kernel_size"), [(3, 200, 15), (1, 56, 31)])
def test_bfloat16_matches_float32_on_shapes_that_hang_onednn(two_threads, batch, frames, kernel_size):
    torch.manual_seed(0)
    module, x = ConvolutionModule(144, kernel_size), torch.randn(batch, frames, 288)
    results = []
    for bfloat16 in False, True:
        with torch.autocast("cpu", enabled=bfloat16):
            y = module.convolve(x, None).float()
        results.append([y, *torch.autograd.grad(y.square().sum(), list(module.depthwise.parameters()))])
    for exact, rounded in zip(*results, strict=True):
        assert (rounded - exact).norm() < 0.02 * exact.norm()
