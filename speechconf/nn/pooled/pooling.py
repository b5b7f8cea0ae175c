"""Ways to turn a sequence of frames into one vector."""

from collections.abc import Callable
from typing import get_args

import torch
from torch import Tensor, nn

from speechconf.config import PoolingKind
from speechconf.nn.dropout import Dropout
from speechconf.nn.masks import length_mask, zero_padding


class Pooling(nn.Module):
    """Pools each channel over the real frames, then applies an optional LayerNorm, and dropout.

    | `kind`         | Result                                                                          |
    |----------------|---------------------------------------------------------------------------------|
    | `mean`, `max`  | The mean, or the maximum                                                        |
    | `mean-max`     | Both, concatenated                                                              |
    | `mean-std`     | The mean and the standard deviation, whose divisor is the number of frames      |
    | `hierarchical` | The maximum of the means of consecutive windows of `window_frames`              |
    | `attentive`    | The mean, weighted by the softmax of each frame's product with a learned query  |
    | `last`         | The last real frame                                                             |
    """

    def __init__(
        self,
        channels: int,
        kind: PoolingKind = "mean-max",
        *,
        layer_norm: bool = False,
        dropout: float = 0.0,
        window_frames: int = 3,
    ) -> None:
        super().__init__()
        if kind not in get_args(PoolingKind):
            raise ValueError(f"The pooling is one of {', '.join(get_args(PoolingKind))}, not {kind!r}.")
        if window_frames < 1:
            raise ValueError(f"window_frames is at least 1, not {window_frames}.")
        self.kind, self.window_frames = kind, window_frames
        self.output_size = channels * (2 if kind in ("mean-max", "mean-std") else 1)
        if kind == "attentive":
            self.query = nn.Parameter(torch.zeros(channels))  # So it starts as the mean.
        self.norm = nn.LayerNorm(self.output_size) if layer_norm else nn.Identity()
        self.dropout = Dropout(dropout)

    def forward(self, x: Tensor, lengths: Tensor | None = None, *, tame_padding: bool = False) -> Tensor:
        """`(batch, time, channels)` to `(batch, output_size)`. A sequence of no frames pools to zeros.

        `tame_padding` promises that the padding holds no NaN and nothing huge, which saves a pass to clear it.
        """
        mask = length_mask(lengths, x.shape[1])
        return self.dropout(self.norm(self._pool(x if tame_padding else zero_padding(x, mask), mask)))

    def from_rectified(self, x: Tensor, lengths: Tensor | None) -> Tensor:
        """As `forward`, for frames that are never negative and padding that is zero, which sums and maxima ignore."""
        if lengths is None or self.kind != "mean-max":
            return self(x, lengths, tame_padding=True)
        return self.dropout(self.norm(torch.cat([x.sum(1) / lengths.clamp(1, x.shape[1])[:, None], _max(x, None)], -1)))

    def _pool(self, x: Tensor, mask: Tensor | None) -> Tensor:
        match self.kind:
            case "mean":
                return _mean(x, mask)
            case "max":
                return _max(x, mask)
            case "mean-max":
                return torch.cat([_mean(x, mask), _max(x, mask)], dim=-1)
            case "mean-std":
                mean = _mean(x, mask)
                variance = _mean((x - mean[:, None]).square(), mask)
                # The root has no finite gradient at zero, which is the variance of one frame or an idle channel.
                return torch.cat([mean, variance.clamp(min=torch.finfo(x.dtype).tiny).sqrt()], dim=-1)
            case "hierarchical":
                return _max(*_window_means(x, mask, self.window_frames))
            case "attentive":
                scores = _lowered(x @ self.query[:, None] * x.shape[-1] ** -0.5, mask)
                return (scores.softmax(1).transpose(1, 2) @ x).squeeze(1)
            case "last":
                if mask is None:
                    return x[:, -1]
                return x[torch.arange(x.shape[0], device=x.device), mask.sum(1) - 1]

    def extra_repr(self) -> str:
        return self.kind


# A kind, or a function from the number of channels to a pooling with any options.
PoolingChoice = PoolingKind | Callable[[int], Pooling]


def make_pooling(choice: PoolingChoice, channels: int) -> Pooling:
    return Pooling(channels, choice) if isinstance(choice, str) else choice(channels)


# Each function below takes `(batch, time, channels)` whose padding is tame, so that a weight of zero hides it.


def _mean(x: Tensor, mask: Tensor | None) -> Tensor:
    if mask is None:
        return x.mean(1)
    return (x * mask[..., None].to(x.dtype)).sum(1) / mask.sum(1, keepdim=True).clamp(min=1)


def _max(x: Tensor, mask: Tensor | None) -> Tensor:
    # `max` also finds the places, which slows it but spares the backward pass a search.
    return _lowered(x, mask).max(1).values if x.requires_grad else _lowered(x, mask).amax(1)


def _lowered(x: Tensor, mask: Tensor | None) -> Tensor:
    """Put the padding below every real frame. Unlike a selection, a sum costs nothing in the backward pass."""
    if mask is None:
        return x
    # A sequence of no frames keeps its zeros.
    return x + (~mask & mask[:, :1]).to(x.dtype)[..., None] * torch.finfo(x.dtype).min


def _window_means(x: Tensor, mask: Tensor | None, window_frames: int) -> tuple[Tensor, Tensor | None]:
    """The mean of each window's real frames, `(batch, ceil(time / window_frames), channels)`, and their mask."""

    def averages(frames: Tensor) -> Tensor:
        padded = nn.functional.pad(frames, (0, 0, 0, window_frames - 1))
        return nn.functional.avg_pool1d(padded.transpose(1, 2), window_frames).transpose(1, 2)

    real_shares = averages(zero_padding(torch.ones_like(x[..., :1]), mask))
    means = averages(zero_padding(x, mask)) / real_shares.clamp(min=0.5 / window_frames)
    return means, None if mask is None else real_shares[..., 0] > 0
