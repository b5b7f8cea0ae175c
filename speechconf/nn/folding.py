"""Moves the work that does not depend on the input out of a trained model's forward pass."""

import torch
from torch import Tensor, nn

from speechconf.nn.attention import RelativePositions, SelfAttention
from speechconf.nn.conformer import ConformerBlock, ConformerEncoder
from speechconf.nn.convolution import ConvolutionModule, MaskedBatchNorm
from speechconf.nn.model import SpeechModel


class PositionTable(nn.Module):
    """`RelativePositions`, computed once for up to `max_frames`."""

    keys: Tensor

    def __init__(self, positions: RelativePositions, max_frames: int) -> None:
        super().__init__()
        self.register_buffer("keys", positions.keys(max_frames).contiguous())

    def forward(self, query: Tensor) -> Tensor:
        return query @ nearest(self.keys, query.shape[2])


def nearest(table: Tensor, frames: int) -> Tensor:
    """The columns of a table by distance that an utterance of `frames` needs."""
    return table.narrow(-1, table.shape[-1] // 2 - frames, 2 * frames)


@torch.no_grad()
def fold(model: SpeechModel, max_samples: int) -> SpeechModel:
    """Turn a float32 model, in place, into one that only infers, on at most `max_samples` at a time."""
    model.eval().requires_grad_(False)
    fold_module(model, -(-max_samples // (model.config.encoder or model.config).frame_samples))
    return model


def fold_module(part: nn.Module, max_frames: int) -> None:
    for module in list(part.modules()):
        if isinstance(module, SelfAttention) and isinstance(module.positions, RelativePositions):
            module.positions = PositionTable(module.positions, max_frames)
        elif isinstance(module, ConvolutionModule) and isinstance(module.depthwise_norm, MaskedBatchNorm):
            _absorb(module.depthwise, module.depthwise_norm)
            module.depthwise_norm = nn.Identity()


def _absorb(conv: nn.Conv2d, norm: MaskedBatchNorm) -> None:
    conv.weight, conv.bias = nn.utils.fuse_conv_bn_weights(
        conv.weight, conv.bias, norm.running_mean, norm.running_var, norm.epsilon, norm.weight, norm.bias
    )


@torch.no_grad()
def fold_input_scale(encoder: ConformerEncoder) -> None:
    _scale(encoder.subsampler.projection, encoder.input_scale)
    encoder.input_scale = 1.0


@torch.no_grad()
def fold_norms(block: ConformerBlock) -> None:
    """Move each module's norm weights, and the half steps, into the float32 linear layers beside them."""
    for module in block.feed_forward_in, block.attention, block.convolution, block.feed_forward_out:
        norm, linear = module.norm, module.query_key_value if isinstance(module, SelfAttention) else module.expand
        linear.bias = _frozen(nn.functional.linear(norm.bias, linear.weight, linear.bias))
        linear.weight = _frozen(linear.weight * norm.weight)
        module.norm = nn.LayerNorm(linear.in_features, norm.eps, elementwise_affine=False)
    for half in block.feed_forward_in, block.feed_forward_out:
        _scale(half.output, half.step)
        half.step = 1.0


def _scale(linear: nn.Linear, factor: float) -> None:
    # Not in place: the weights may map a file, whose changed pages would stay in memory.
    for name, tensor in list(linear.named_parameters()):
        setattr(linear, name, _frozen(tensor * factor))


def _frozen(tensor: Tensor) -> nn.Parameter:
    return nn.Parameter(tensor, requires_grad=False)
