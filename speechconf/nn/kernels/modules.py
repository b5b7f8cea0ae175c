"""The modules with one method each given to a kernel, and the conditions under which it applies.

Every kernel is a torch operator with a shape rule and a gradient, so `torch.compile` needs no graph break.
"""

import torch
import triton
from torch import Tensor, nn

from speechconf.nn.attention import RelativePositions, SelfAttention
from speechconf.nn.conformer import ConformerBlock, FeedForward
from speechconf.nn.convolution import ConvolutionModule
from speechconf.nn.folding import PositionTable, nearest
from speechconf.nn.heads import CtcHead
from speechconf.nn.kernels.activation import linear_silu, silu_dropout
from speechconf.nn.kernels.attention import MAX_HEAD_WIDTH, relative_attention
from speechconf.nn.kernels.convolution import gated_depthwise
from speechconf.nn.kernels.ctc import ctc_loss
from speechconf.nn.kernels.dropout import draw_seed
from speechconf.nn.kernels.residual import add_norm
from speechconf.nn.kernels.subsampling import first_layers
from speechconf.nn.subsampling import Subsampler, run_stages

# Triton's interpreter runs kernels on a CPU, for tests.
ON_CPU = triton.knobs.runtime.interpret


def _suits(x: Tensor) -> bool:
    return (x.is_cuda or ON_CPU) and x.dtype != torch.float64


def _product_dtype(x: Tensor) -> torch.dtype:
    """Autocast does not reach into a kernel."""
    device = x.device.type
    return torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else x.dtype


def _rate(dropout: nn.Dropout) -> float:
    return dropout.p if dropout.training else 0.0


def _taps(conv: nn.Conv2d) -> Tensor:
    """`(taps, channels)`, for a convolution with one input to each channel."""
    return conv.weight.flatten(1).T


def _taps_and_bias(conv: nn.Conv2d) -> Tensor:
    assert conv.bias is not None
    return torch.cat([_taps(conv), conv.bias[None]])


class FusedAttention(SelfAttention):
    def attend(self, projected: Tensor, mask: Tensor | None) -> Tensor:
        positions, frames, rate = self.positions, projected.shape[1], _rate(self.dropout)
        applies = _suits(projected) and self.content_bias.shape[-1] <= MAX_HEAD_WIDTH and rate < 1
        if not (applies and isinstance(positions, (RelativePositions, PositionTable))):
            return super().attend(projected, mask)
        keys = nearest(positions.keys, frames) if isinstance(positions, PositionTable) else positions.keys(frames)
        distances = keys.permute(2, 0, 1).to(projected.dtype)
        seed = draw_seed(projected) if rate else None
        return relative_attention(projected, distances, self.content_bias, self.position_bias, mask, seed, rate)[0]


class FusedConvolution(ConvolutionModule):
    def convolve(self, expanded: Tensor, mask: Tensor | None) -> Tensor:
        if not (_suits(expanded) and type(self.depthwise) is nn.Conv2d):
            return super().convolve(expanded, mask)
        return gated_depthwise(expanded, _taps(self.depthwise).contiguous(), self.depthwise.bias, mask)


class FusedFeedForward(FeedForward):
    def activate(self, normed: Tensor) -> Tensor:
        expand, rate, dtype = self.expand, _rate(self.dropout), _product_dtype(normed)
        if _suits(normed) and 0 < rate < 1:
            return silu_dropout(expand(normed), draw_seed(normed), rate, None)
        infers = not (rate or torch.is_grad_enabled())
        if _suits(normed) and infers and type(expand) is nn.Linear and dtype.itemsize == 2:
            return linear_silu(normed.to(dtype), expand.weight.to(dtype), expand.bias)
        return super().activate(normed)


class FusedBlock(ConformerBlock):
    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        # A compiler joins these itself, and autocast keeps the residual stream wider than the branches.
        plain = self.training or torch.is_grad_enabled() or torch.compiler.is_compiling()
        if plain or not _suits(x) or torch.is_autocast_enabled(x.device.type):
            return super().forward(x, mask)
        first, attention, convolution, last = (
            self.feed_forward_in,
            self.attention,
            self.convolution,
            self.feed_forward_out,
        )
        x, y = add_norm(x, None, 0, first.norm, keep=False)
        x, y = add_norm(x, first.output(first.activate(y)), first.step, attention.norm, mask)
        x, y = add_norm(x, attention.output(attention.attend(attention.query_key_value(y), mask)), 1, convolution.norm)
        x, y = add_norm(x, convolution.branch(y, mask), 1, last.norm)
        return add_norm(x, last.output(last.activate(y)), last.step, self.norm, keep=False)[1]


class FusedSubsampler(Subsampler):
    def convolve(self, features: Tensor, lengths: Tensor | None) -> tuple[Tensor, Tensor | None]:
        (first, *_), (second, *rest), *_ = [list(stage.children()) for stage in self.stages]
        if not (_suits(features) and type(first) is nn.Conv2d and type(second) is nn.Conv2d) or features.requires_grad:
            return super().convolve(features, lengths)
        depthwise = _taps_and_bias(second) if second.groups == second.in_channels else None
        x = first_layers(features.to(_product_dtype(features)), lengths, _taps_and_bias(first), depthwise)
        x = x.permute(0, 3, 1, 2)
        for layer in [second, *rest] if depthwise is None else rest:
            x = layer(x)
        return run_stages(list(self.stages)[2:], x, None if lengths is None else (lengths + 3) // 4)


class FusedCtcHead(CtcHead):
    def loss(self, log_probs: Tensor, frames: Tensor, ids: Tensor, id_counts: Tensor) -> Tensor:
        on_one_device = log_probs.device == frames.device == ids.device == id_counts.device
        if not (_suits(log_probs) and log_probs.dtype == torch.float32 and on_one_device and ids.ndim == 2):
            return super().loss(log_probs, frames, ids, id_counts)
        return ctc_loss(log_probs, frames, ids, id_counts)[0]


FUSED: dict[type[nn.Module], type[nn.Module]] = {
    SelfAttention: FusedAttention,
    ConvolutionModule: FusedConvolution,
    FeedForward: FusedFeedForward,
    ConformerBlock: FusedBlock,
    Subsampler: FusedSubsampler,
    CtcHead: FusedCtcHead,
}
