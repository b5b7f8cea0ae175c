"""Moves the work that does not depend on the input out of a trained model's forward pass."""

import torch
from torch import Tensor, nn

from speechconf.nn.attention import RelativePositions, SelfAttention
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
    max_frames = -(-max_samples // model.config.frame_samples)
    for module in list(model.modules()):
        if isinstance(module, SelfAttention) and isinstance(module.positions, RelativePositions):
            module.positions = PositionTable(module.positions, max_frames)
        elif isinstance(module, ConvolutionModule) and isinstance(module.depthwise_norm, MaskedBatchNorm):
            _absorb(module.depthwise, module.depthwise_norm)
            module.depthwise_norm = nn.Identity()
    return model


def _absorb(conv: nn.Conv2d, norm: MaskedBatchNorm) -> None:
    conv.weight, conv.bias = nn.utils.fuse_conv_bn_weights(
        conv.weight, conv.bias, norm.running_mean, norm.running_var, norm.epsilon, norm.weight, norm.bias
    )
