"""Macaron Conformer blocks, and the encoder that stacks them behind a subsampler."""

import torch
from torch import Tensor, nn

from speechconf.config import ConvNorm, EncoderConfig
from speechconf.nn.attention import SelfAttention
from speechconf.nn.convolution import ConvolutionModule
from speechconf.nn.dropout import Dropout
from speechconf.nn.masks import length_mask
from speechconf.nn.subsampling import Subsampler


class FeedForward(nn.Module):
    """The half-step feed-forward module, with its norm and residual connection."""

    def __init__(self, width: int, hidden_width: int, dropout: float = 0.0, bias: bool = True) -> None:
        super().__init__()
        self.step = 0.5
        self.norm = nn.LayerNorm(width)
        self.expand = nn.Linear(width, hidden_width, bias=bias)
        self.output = nn.Linear(hidden_width, width, bias=bias)
        self.dropout = Dropout(dropout)

    def forward(self, x: Tensor) -> Tensor:
        """`(batch, time, width)` to the same shape."""
        return torch.add(x, self.dropout(self.output(self.activate(self.norm(x)))), alpha=self.step)

    def activate(self, normed: Tensor) -> Tensor:
        """`(batch, time, width)` to `(batch, time, hidden_width)`."""
        return self.dropout(nn.functional.silu(self.expand(normed)))


class ConformerBlock(nn.Module):
    """Half a feed-forward step, self-attention, convolution, another half step, and a LayerNorm."""

    def __init__(
        self,
        width: int,
        heads: int,
        feed_forward_width: int,
        kernel_size: int = 31,
        conv_norm: ConvNorm = "layer",
        dropout: float = 0.1,
        bias: bool = True,
    ) -> None:
        super().__init__()
        self.feed_forward_in = FeedForward(width, feed_forward_width, dropout, bias)
        self.attention = SelfAttention(width, heads, dropout, bias)
        self.convolution = ConvolutionModule(width, kernel_size, conv_norm, dropout, bias)
        self.feed_forward_out = FeedForward(width, feed_forward_width, dropout, bias)
        self.norm = nn.LayerNorm(width)

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        """`(batch, time, width)` to the same shape. `mask` is `(batch, time)`, true for real frames."""
        x = self.feed_forward_in(x)
        x = self.attention(x, mask)
        x = self.convolution(x, mask)
        return self.norm(self.feed_forward_out(x))


def run_blocks(blocks: nn.ModuleList, x: Tensor, mask: Tensor | None) -> Tensor:
    for block in blocks:
        x = block(x, mask)
    return x


class ConformerEncoder(nn.Module):
    """A subsampler and a stack of Conformer blocks."""

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__()
        c = config
        self.subsampler = Subsampler(c.subsampling, c.mel_bins, c.subsampling_channels, c.width)
        self.input_scale = c.width**0.5 if c.scale_input else 1.0
        self.dropout = Dropout(c.dropout)
        self.blocks = nn.ModuleList(
            ConformerBlock(c.width, c.heads, c.feed_forward_width, c.kernel_size, c.conv_norm, c.dropout, c.bias)
            for _ in range(c.layers)
        )

    def forward(self, features: Tensor, lengths: Tensor | None = None) -> tuple[Tensor, Tensor | None]:
        """`(batch, time, mel_bins)` to `(batch, subsampled time, width)` and its lengths."""
        x, lengths = self.embed(features, lengths)
        return run_blocks(self.blocks, x, length_mask(lengths, x.shape[1])), lengths

    def embed(self, features: Tensor, lengths: Tensor | None = None) -> tuple[Tensor, Tensor | None]:
        """The first block's input and its lengths."""
        x, lengths = self.subsampler(features, lengths)
        return self.dropout(x * self.input_scale), lengths
