"""Muon (Jordan et al., 2024): momentum whose update is made nearly orthogonal before it is applied."""

from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor

_MOMENTUM = 0.95
# The published polynomial. Five rounds of it take singular values from about 0.003 up to about 1.
_ROUNDS, _LINEAR, _CUBIC, _QUINTIC = 5, 3.4445, -4.775, 2.0315
# The size of a usual AdamW update, so that one learning rate serves both (Liu et al., 2025).
_UPDATE_RMS = 0.2
_THIN = 32


class Muon(torch.optim.Optimizer):
    """Unlike torch's, it takes all matrices of one shape in one product, and can do without bfloat16.

    Like torch's fused optimisers, it changes nothing in a step before which `found_inf` was set to 1.
    """

    found_inf = torch.zeros(())

    def __init__(self, matrices: Sequence[Tensor], weight_decay: float, dtype: torch.dtype) -> None:
        by_shape = defaultdict(list)
        for matrix in matrices:
            by_shape[matrix.shape].append(matrix)
        super().__init__([{"params": group} for group in by_shape.values()], {"lr": 0.0, "weight_decay": weight_decay})
        self._dtype = dtype

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        applied = self.found_inf == 0
        if applied.is_cpu and not applied:
            return
        for group in self.param_groups:
            weights, rate = group["params"], group["lr"]
            for weight in weights:
                if not self.state[weight]:
                    self.state[weight]["momentum"] = torch.zeros_like(weight)
            momenta = [self.state[weight]["momentum"] for weight in weights]
            gradients = [weight.grad for weight in weights]
            if not applied.is_cpu:  # To ask would wait for the device.
                gradients = list(torch.stack(gradients).where(applied, torch.stack(momenta)))
            torch._foreach_lerp_(momenta, gradients, 1 - _MOMENTUM)
            nesterov = torch.stack(torch._foreach_lerp(gradients, momenta, _MOMENTUM))
            updates = _orthogonalized(nesterov, self._dtype).float().mul_(applied.float()).unbind()
            torch._foreach_mul_(weights, torch.where(applied, 1 - rate * group["weight_decay"], 1.0))
            torch._foreach_add_(weights, updates, alpha=-rate * _UPDATE_RMS * max(weights[0].shape) ** 0.5)


def _orthogonalized(x: Tensor, dtype: torch.dtype) -> Tensor:
    """Newton-Schulz iteration on `(matrices, rows, columns)`."""
    if x.shape[1] > x.shape[2]:
        return _orthogonalized(x.mT, dtype).mT
    if _THIN * x.shape[1] <= x.shape[2]:
        return _orthogonalized_thin(x)
    x = (x / x.norm(dim=(1, 2), keepdim=True).clamp(min=1e-12)).to(dtype)
    for _ in range(_ROUNDS):
        gram = x @ x.mT
        x = x.baddbmm(gram.baddbmm(gram, gram, beta=_CUBIC, alpha=_QUINTIC), x, beta=_LINEAR)
    return x


def _orthogonalized_thin(x: Tensor) -> Tensor:
    """The same for an adapter's few long rows. A round only mixes them, so their Gram matrix will do."""
    gram = (x @ x.mT).double()
    identity = torch.eye(x.shape[1], dtype=gram.dtype, device=x.device)
    mixing = identity * gram.diagonal(dim1=1, dim2=2).sum(1).clamp(min=1e-24).rsqrt()[:, None, None]
    for _ in range(_ROUNDS):
        now = mixing @ gram @ mixing.mT
        mixing = (_LINEAR * identity + _CUBIC * now + _QUINTIC * now @ now) @ mixing
    return mixing.float() @ x
