import torch

from speechconf.training.optimization import muon
from speechconf.training.optimization.muon import Muon


def test_it_takes_the_steps_of_torchs_muon():
    torch.manual_seed(0)
    ours = [torch.randn(shape) for shape in ((8, 24), (24, 8), (8, 24), (16, 16))]
    start, theirs = [weight.clone() for weight in ours], [weight.clone() for weight in ours]
    optimizers = Muon(ours, 0.1, torch.float32), torch.optim.Muon(theirs, 0.05, 0.1, adjust_lr_fn="match_rms_adamw")
    for group in optimizers[0].param_groups:
        group["lr"] = 0.05
    for _ in range(4):
        for one, other in zip(ours, theirs, strict=True):
            one.grad = torch.randn_like(one)
            other.grad = one.grad.clone()
        for optimizer in optimizers:
            optimizer.step()
    # torch's rounds to bfloat16.
    for one, other, first in zip(ours, theirs, start, strict=True):
        assert (one - other).norm() < 0.03 * (other - first).norm()


def test_thin_matrices_take_a_short_cut_to_the_same_update(monkeypatch):
    torch.manual_seed(0)
    x = torch.randn(3, 4, 200) * torch.tensor([1, 0.1, 0.01, 0])[:, None] * torch.tensor([1e-6, 1, 0])[:, None, None]
    found = muon._orthogonalized(x, torch.float32)
    monkeypatch.setattr(muon, "_THIN", 1000)
    torch.testing.assert_close(found, muon._orthogonalized(x, torch.float32), atol=1e-4, rtol=0)
