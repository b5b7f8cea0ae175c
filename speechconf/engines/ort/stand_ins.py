"""What takes a layer's place in a trace: a form that ONNX Runtime computes faster, or a mark for `products`."""

from typing import Any, cast

import torch
from torch import Tensor, nn

from speechconf.config import HOP_SAMPLES
from speechconf.engines.ort.products import LINEAR, POSITIONS
from speechconf.nn import ConvolutionModule, FeedForward, LogMel, SelfAttention, Subsampler
from speechconf.nn.folding import PositionTable
from speechconf.nn.frontend import FFT_SAMPLES, WINDOW_SAMPLES, PowerSpectrum
from speechconf.nn.heads import Joint, LstmCell

# ONNX Runtime's fast convolutions work on blocks of this many channels.
_CHANNELS = 16


class _Linear(nn.Module):
    """`source` is what its input comes from, and `factor` scales its output."""

    def __init__(self, linear: nn.Linear, source: str, factor: float = 1.0) -> None:
        super().__init__()
        self.linear, self.source, self.factor = linear, source, factor

    def forward(self, x: Tensor) -> Tensor:
        weight, bias = self.linear.weight, self.linear.bias
        attributes: dict[str, Any] = {"source": self.source, "factor": self.factor}
        shape = *x.shape[:-1], weight.shape[0]
        return torch.onnx.ops.symbolic(LINEAR, (x, weight, bias), attributes, dtype=x.dtype, shape=shape, version=1)


class _Positions(nn.Module):
    def __init__(self, table: PositionTable) -> None:
        super().__init__()
        self.table = table

    def forward(self, query: Tensor) -> Tensor:
        keys, shape = self.table.keys, (*query.shape[:-1], 2 * query.shape[2])
        attributes: dict[str, Any] = {"middle": keys.shape[-1] // 2}
        return torch.onnx.ops.symbolic(POSITIONS, (query, keys), attributes, dtype=keys.dtype, shape=shape, version=1)


class _ConvSpectrum(nn.Module):
    """The Fourier transform as a convolution, which ONNX Runtime runs faster than its own STFT."""

    def __init__(self, spectrum: PowerSpectrum) -> None:
        super().__init__()
        self.window = spectrum.window

    def forward(self, x: Tensor) -> Tensor:
        turns = torch.arange(FFT_SAMPLES // 2 + 1)[:, None] * torch.arange(WINDOW_SAMPLES) % FFT_SAMPLES
        angles = turns * (2 * torch.pi / FFT_SAMPLES)
        kernel = torch.cat([angles.cos(), angles.sin()]) * self.window
        margin = (FFT_SAMPLES - WINDOW_SAMPLES) // 2
        parts = nn.functional.conv1d(x[:, None, margin:-margin], kernel[:, None], stride=HOP_SAMPLES)
        real, imaginary = (parts * parts).chunk(2, dim=1)
        return (real + imaginary).transpose(1, 2)


class _InSlices(nn.Module):
    """A convolution, a ReLU and a depthwise convolution, on a few channels at a time.

    The first one's output, which is 3 MB a second of audio in Parakeet, then never exists whole.
    """

    def __init__(self, full: nn.Module, depthwise: nn.Module) -> None:
        super().__init__()
        self.full, self.depthwise = cast(nn.Conv2d, full), cast(nn.Conv2d, depthwise)

    def forward(self, x: Tensor) -> Tensor:
        def convolve(x: Tensor, conv: nn.Conv2d, start: int) -> Tensor:
            weight, bias = (cast(Tensor, tensor)[start : start + _CHANNELS] for tensor in (conv.weight, conv.bias))
            return nn.functional.conv2d(x, weight, bias, conv.stride, conv.padding, groups=x.shape[1])

        starts = range(0, self.full.out_channels, _CHANNELS)
        return torch.cat([convolve(convolve(x, self.full, at).relu(), self.depthwise, at) for at in starts], 1)


def substitute(piece: nn.Module) -> None:
    """Put the stand-ins into a folded module, in place. A layer without a mark stays in float32, as the heads do."""
    module: nn.Module
    for module in list(piece.modules()):
        replacements: dict[str, nn.Module] = {}
        if isinstance(module, FeedForward):
            replacements["expand"] = _Linear(module.expand, "norm")
            replacements["output"], module.step = _Linear(module.output, "silu", module.step), 1
        elif isinstance(module, ConvolutionModule):
            replacements["expand"] = _Linear(module.expand, "norm")
            replacements["output"] = _Linear(module.output, "silu")
        elif isinstance(module, SelfAttention) and isinstance(module.positions, PositionTable):
            replacements["query_key_value"] = _Linear(module.query_key_value, "norm")
            replacements["positions"] = _Positions(module.positions)
            replacements["output"] = _Linear(module.output, "any")
        elif isinstance(module, Subsampler):
            replacements["projection"] = _Linear(module.projection, "relu")
            (full, _), (second, *rest), *later = (list(stage.children()) for stage in module.stages)
            if cast(nn.Conv2d, second).groups > 1:  # Only then do the channels stay apart.
                stages = [[_InSlices(full, second), *rest], *later]
                replacements["stages"] = nn.ModuleList(nn.Sequential(*stage) for stage in stages)
        elif isinstance(module, LogMel) and isinstance(module.spectrum, PowerSpectrum):
            replacements["spectrum"] = _ConvSpectrum(module.spectrum)
        elif isinstance(module, LstmCell):
            replacements["from_input"] = _Linear(module.from_input, "any")
            replacements["from_hidden"] = _Linear(module.from_hidden, "any")
        elif isinstance(module, Joint):
            replacements["output"] = _Linear(module.output, "relu")
        for name, replacement in replacements.items():
            setattr(module, name, replacement)
