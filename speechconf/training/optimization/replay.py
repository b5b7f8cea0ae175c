"""A forward and backward pass as one CUDA graph. A small batch takes the card less time than launching its kernels."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from speechconf.engines.device.replay import Replayed
from speechconf.training.objectives.protocol import Targets

# Padding to these leaves few shapes to record, since the sampler's batches have few.
_FRAMES, _TOKENS = 32, 64


class ReplayedPass:
    """`loss` takes features, their lengths and targets. It must never wait for the device, nor change any state."""

    def __init__(self, loss: Callable[[Tensor, Tensor, Targets], Tensor], weights: Sequence[Tensor]) -> None:
        self._loss, self._weights = loss, weights
        self._gradients = [torch.zeros_like(weight) for weight in weights]
        self._replayed = Replayed(self._run)

    def __call__(self, features: Tensor, lengths: Tensor, targets: Targets, scale: float) -> Tensor:
        """The loss times `scale`, whose gradient replaces the weights' own."""
        ids, id_counts = targets.on(features.device)
        features = nn.functional.pad(features, (0, 0, 0, -features.shape[1] % _FRAMES))
        ids = nn.functional.pad(ids, (0, -ids.shape[1] % _TOKENS))
        (loss,) = self._replayed(features, lengths, ids, id_counts, features.new_full((), scale))
        for weight, gradient in zip(self._weights, self._gradients, strict=True):
            weight.grad = gradient
        return loss

    def _run(self, features: Tensor, lengths: Tensor, ids: Tensor, id_counts: Tensor, scale: Tensor) -> list[Tensor]:
        loss = self._loss(features, lengths, Targets(ids, id_counts)) * scale
        # All graphs write to the same gradients, where each would otherwise keep its own.
        torch._foreach_copy_(self._gradients, torch.autograd.grad(loss, self._weights))
        return [loss.detach()]
