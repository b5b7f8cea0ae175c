"""Self-attention with the relative positions of Transformer-XL."""

import torch
from torch import Tensor, nn

from speechconf.nn.dropout import Dropout
from speechconf.nn.masks import zero_padding


class RelativePositions(nn.Module):
    """Scores each query against every distance, whose key is a projection of its sinusoids."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.projection = nn.Linear(width, width, bias=False)

    def forward(self, query: Tensor) -> Tensor:
        """`(batch, heads, time, head width)` to `(batch, heads, time, 2 * time)`."""
        return query @ self.keys(query.shape[2])

    def keys(self, frames: int) -> Tensor:
        """`(heads, head width, 2 * frames)` for distances `frames - 1` down to `-frames`, scaled as scores are."""
        weight = self.projection.weight
        width = weight.shape[0]
        distances = torch.arange(frames - 1, -frames - 1, -1, device=weight.device).float()
        rates = 1.0 / 10000.0 ** (torch.arange(0, width, 2, device=weight.device).float() / width)
        angles = distances[:, None] * rates
        sinusoids = torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(1)
        keys = self.projection(sinusoids.to(weight.dtype)) * (width // self.heads) ** -0.5
        return keys.T.unflatten(0, (self.heads, -1))


def by_key(by_distance: Tensor) -> Tensor:
    """Re-index `(..., time, 2 * time)` scores by distance as `(..., time, time)` scores by key.

    Row `i` needs the columns from `time - 1 - i` on. Reading the same memory in rows that are one shorter
    moves each row one column to the left, with no gather.
    """
    frames = by_distance.shape[-2]
    flat = by_distance.flatten(-2).narrow(-1, frames - 1, frames * (2 * frames - 1))
    return flat.unflatten(-1, (frames, 2 * frames - 1))[..., :frames].contiguous()


class SelfAttention(nn.Module):
    """The attention module of a Conformer block, with its norm and residual connection."""

    def __init__(self, width: int, heads: int, dropout: float = 0.0, bias: bool = True) -> None:
        super().__init__()
        self.heads = heads
        self.norm = nn.LayerNorm(width)
        self.query_key_value = nn.Linear(width, 3 * width, bias=bias)
        self.positions: nn.Module = RelativePositions(width, heads)
        self.content_bias = nn.Parameter(torch.zeros(heads, 1, width // heads))
        self.position_bias = nn.Parameter(torch.zeros(heads, 1, width // heads))
        self.output = nn.Linear(width, width, bias=bias)
        self.dropout = Dropout(dropout)

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        """`(batch, time, width)` to the same shape."""
        # A weight of zero would not silence a NaN in the padding.
        projected = self.query_key_value(self.norm(zero_padding(x, mask)))
        return x + self.dropout(self.output(self.attend(projected, mask)))

    def attend(self, projected: Tensor, mask: Tensor | None) -> Tensor:
        """Queries, keys and values, side by side in `(batch, time, 3 * width)`, to `(batch, time, width)`."""
        query, key, value = projected.unflatten(-1, (3 * self.heads, -1)).transpose(1, 2).chunk(3, dim=1)
        scores = by_key(self.positions(query + self.position_bias))
        if mask is not None:
            # Not minus infinity: an utterance of no frames would give NaN.
            scores = scores + (~mask[:, None, None, :]).to(scores.dtype) * (torch.finfo(scores.dtype).min / 2)
        return self._weigh(query + self.content_bias, key, value, scores).transpose(1, 2).flatten(2)

    def _weigh(self, query: Tensor, key: Tensor, value: Tensor, bias: Tensor) -> Tensor:
        if self.training and query.is_cpu:
            # torch has no fused CPU kernel for a bias with a gradient, and its fallback widens all to float32.
            scores = bias.flatten(0, 1).baddbmm(query.flatten(0, 1), key.flatten(0, 1).mT, alpha=key.shape[-1] ** -0.5)
            return self.dropout(scores.softmax(-1)).view_as(bias) @ value
        rate = self.dropout.p if self.training else 0.0
        attention, width = nn.functional.scaled_dot_product_attention, query.shape[-1]
        if query.is_cuda and width % 8:  # CUDA's fused kernels take only multiples of 8, and zeros change no score.
            query, key, value = (nn.functional.pad(x, (0, -width % 8)) for x in (query, key, value))
            return attention(query, key, value, bias, rate, scale=width**-0.5)[..., :width]
        return attention(query, key, value, bias, rate)
