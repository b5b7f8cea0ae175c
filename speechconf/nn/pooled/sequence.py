"""The Conformer for any sequence of vectors, which it sums up in one."""

from collections.abc import Callable
from typing import Any, Self

import torch
from torch import Tensor, nn

from speechconf.nn.conformer import ConformerBlock, run_blocks
from speechconf.nn.dropout import Dropout
from speechconf.nn.masks import length_mask, zero_padding
from speechconf.nn.pooled.pooling import PoolingChoice, make_pooling


class Conformer(nn.Module):
    """A projection, the Macaron blocks that recognition uses, a LayerNorm, and the last real timestep.

    `window_size` is the expected number of timesteps, at which `warm_up` compiles. Every length works.
    """

    def __init__(
        self,
        embed_dim: int,
        hidden_size: int = 256,
        num_heads: int = 4,
        conv_kernel_size: int = 31,
        num_layers: int = 4,
        dropout: float = 0.1,
        window_size: int = 60,
        *,
        pooling: PoolingChoice = "last",
    ) -> None:
        super().__init__()
        if hidden_size % num_heads or hidden_size % 2:
            raise ValueError(f"hidden_size must be even and a multiple of num_heads ({num_heads}), not {hidden_size}.")
        if conv_kernel_size % 2 == 0:
            raise ValueError(f"conv_kernel_size must be odd, not {conv_kernel_size}.")
        self.window_size = window_size
        self.projection = nn.Linear(embed_dim, hidden_size)
        self.dropout = Dropout(dropout)
        self.blocks = nn.ModuleList(
            ConformerBlock(hidden_size, num_heads, 4 * hidden_size, conv_kernel_size, dropout=dropout)
            for _ in range(num_layers)
        )
        self.norm = nn.LayerNorm(hidden_size)
        self.pooling = make_pooling(pooling, hidden_size)
        self.output_size = self.pooling.output_size

    def forward(self, x: Tensor, lengths: Tensor | None = None) -> Tensor:
        """`(batch, time, embed_dim)` to `(batch, output_size)`."""
        mask = length_mask(lengths, x.shape[1])
        # A NaN in the padding would reach no output, but it would reach the weights' gradients.
        x = self.dropout(self.projection(zero_padding(x, mask)))
        return self.pooling(self.norm(run_blocks(self.blocks, x, mask)), lengths, tame_padding=True)

    def warm_up(
        self, batch_size: int = 1, *, padded: bool = False, backend: str | Callable[..., Any] = "inductor"
    ) -> Self:
        """Compile in place, and run `window_size` timesteps, so that the first real call does not wait.

        Call it as the model will be called: on its device, in its mode, and under the same `no_grad` or autocast.
        `padded` says that the calls will give `lengths`. Weights and their gradients are left as they are.
        """
        self.compile(backend=backend)
        weight = self.projection.weight
        x = weight.new_zeros(batch_size, self.window_size, weight.shape[1])
        lengths = torch.full((batch_size,), self.window_size, device=x.device)
        output = self(x, lengths) if padded else self(x)
        if output.requires_grad:  # The backward pass is compiled when it first runs.
            torch.autograd.grad(output.sum(), [p for p in self.parameters() if p.requires_grad])
        return self
