"""Stand-ins that ONNX Runtime computes faster than the layers they replace. They are only ever exported.

Every product takes unsigned 8-bit activations, scaled as they arrive, and signed weights of 7 or 8 `bits`
with one scale for each output. Residual streams, norms, attention weights and the CTC head stay in float32.
"""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from speechconf.config import HOP_SAMPLES
from speechconf.engines.ort.slicing import slice_channels
from speechconf.nn import ConvolutionModule, FeedForward, LogMel, SelfAttention, Subsampler
from speechconf.nn.folding import PositionTable, nearest
from speechconf.nn.frontend import FFT_SAMPLES, WINDOW_SAMPLES, PowerSpectrum
from speechconf.nn.heads import Joint, LstmCell

_SILU_MINIMUM = -0.2785
_TINY = 1e-20


def _quantized(weight: Tensor, bits: int) -> tuple[Tensor, Tensor]:
    """`(..., inputs, outputs)` as int8, and the scale of each output."""
    scale = weight.abs().amax(-2, keepdim=True).clamp(min=_TINY) / (2 ** (bits - 1) - 1)
    return (weight / scale).round_().to(torch.int8).contiguous(), scale


def _product(x: Tensor, weight: Tensor, weight_scale: Tensor, bias: Tensor | None = None) -> Tensor:
    """One fused operator, with one activation scale for all of `x`, which is a single utterance."""
    return torch.onnx.ops.symbolic(
        "com.microsoft::DynamicQuantizeMatMul",
        (x, weight, weight_scale, None, bias),
        dtype=torch.float32,
        shape=(*x.shape[:-1], weight.shape[-1]),
        version=1,
    )


class _Int8Linear(nn.Module):
    weight: Tensor
    weight_scale: Tensor
    bias: Tensor | None

    def __init__(self, weight: Tensor, bias: Tensor | None, bits: int) -> None:
        super().__init__()
        codes, scale = _quantized(weight.T, bits)
        self.register_buffer("weight", codes)
        self.register_buffer("weight_scale", scale[0])
        self.register_buffer("bias", bias)


class UtteranceLinear(_Int8Linear):
    """For the output of a LayerNorm, whose frames all have much the same range.

    A few channels there are far larger than the rest, whatever the audio, and would take most of the codes. So
    each channel is centred and divided by the root of its spread on `example`, and the weights undo that (as in
    SmoothQuant, Xiao et al., 2023). This changes `norm`, costs no time, and halves the rounding error.
    """

    def __init__(self, norm: nn.LayerNorm, linear: nn.Linear, example: Tensor, bits: int) -> None:
        centre = example.mean((0, 1))
        spread = (example - centre).abs().amax((0, 1))
        # A channel that the example leaves idle may be lively in speech.
        divisor = spread.clamp(min=spread.median() / 4 + _TINY).sqrt()
        super().__init__(linear.weight * divisor, linear(centre), bits)
        norm.weight = nn.Parameter(norm.weight / divisor, requires_grad=False)
        norm.bias = nn.Parameter((norm.bias - centre) / divisor, requires_grad=False)

    def forward(self, x: Tensor) -> Tensor:
        return _product(x, self.weight, self.weight_scale, self.bias)


class RowLinear(_Int8Linear):
    """One activation scale for each row: for frames of very different range, and for batched decoding steps.

    `minimum` is the lowest input that can occur, where an activation function sets one.
    """

    def __init__(self, linear: nn.Linear, bits: int, minimum: float | None = None) -> None:
        super().__init__(linear.weight, linear.bias, bits)
        self.minimum = minimum

    def forward(self, x: Tensor) -> Tensor:
        """`(rows, inputs)` or `(1, rows, inputs)` to `(..., outputs)`."""
        others = (0, 2) if x.ndim == 3 else (1,)
        if self.minimum is None:
            zero, scale = 128, (x.abs().amax(others) / 127).clamp(min=_TINY)
        else:
            # Little is below zero: most codes go to the positive side, and no pass takes absolute values.
            zero = 16 if self.minimum else 0
            scale = (x.amax(others) / (255 - zero)).clamp(min=-self.minimum / 16 + _TINY)
        zero_point = torch.tensor(zero, dtype=torch.uint8)
        codes = torch.onnx.ops.symbolic(
            "QuantizeLinear",
            (x, scale, zero_point.expand(scale.shape)),
            {"axis": x.ndim - 2},
            dtype=torch.uint8,
            shape=x.shape,
        )
        y = torch.onnx.ops.symbolic(
            "com.microsoft::MatMulIntegerToFloat",
            (codes, self.weight, scale[:, None], self.weight_scale, zero_point),
            dtype=torch.float32,
            shape=(*x.shape[:-1], self.weight.shape[1]),
            version=1,
        )
        return y if self.bias is None else y + self.bias


class Int8PositionTable(nn.Module):
    keys: Tensor
    keys_scale: Tensor

    def __init__(self, table: PositionTable, bits: int) -> None:
        super().__init__()
        codes, scale = _quantized(table.keys, bits)
        self.register_buffer("keys", codes)
        self.register_buffer("keys_scale", scale)

    def forward(self, query: Tensor) -> Tensor:
        frames = query.shape[2]
        return _product(query, nearest(self.keys, frames), nearest(self.keys_scale, frames))


class ConvSpectrum(nn.Module):
    """The Fourier transform as a float32 convolution, which ONNX Runtime runs faster than its own STFT."""

    kernel: Tensor

    def __init__(self, spectrum: PowerSpectrum) -> None:
        super().__init__()
        basis = torch.fft.rfft(spectrum.window.double().diag(), FFT_SAMPLES).T
        self.register_buffer("kernel", torch.cat([basis.real, basis.imag]).float().unsqueeze(1))

    def forward(self, x: Tensor) -> Tensor:
        margin = (FFT_SAMPLES - WINDOW_SAMPLES) // 2
        parts = nn.functional.conv1d(x[:, None, margin:-margin], self.kernel, stride=HOP_SAMPLES)
        real, imaginary = (parts * parts).chunk(2, dim=1)
        return (real + imaginary).transpose(1, 2)


def substitute(piece: nn.Module, normed: Mapping[nn.Module, Tensor], bits: int) -> None:
    """Put the stand-ins into a folded module, in place. `normed` has an example of each LayerNorm's output."""
    module: nn.Module
    for module in list(piece.modules()):
        replacements: dict[str, nn.Module] = {}
        if isinstance(module, FeedForward):
            for parameter in module.output.parameters():
                parameter.data = parameter * module.step
            module.step = 1
        if isinstance(module, FeedForward | ConvolutionModule):
            replacements["expand"] = UtteranceLinear(module.norm, module.expand, normed[module.norm], bits)
            replacements["output"] = RowLinear(module.output, bits, _SILU_MINIMUM)
        elif isinstance(module, SelfAttention) and isinstance(module.positions, PositionTable):
            projection = UtteranceLinear(module.norm, module.query_key_value, normed[module.norm], bits)
            replacements["query_key_value"] = projection
            replacements["positions"] = Int8PositionTable(module.positions, bits)
            replacements["output"] = RowLinear(module.output, bits)
        elif isinstance(module, Subsampler):
            replacements["projection"] = RowLinear(module.projection, bits, 0.0)
            slice_channels(module)
        elif isinstance(module, LogMel) and isinstance(module.spectrum, PowerSpectrum):
            replacements["spectrum"] = ConvSpectrum(module.spectrum)
        elif isinstance(module, LstmCell):
            replacements["from_input"] = RowLinear(module.from_input, bits)
            replacements["from_hidden"] = RowLinear(module.from_hidden, bits)
        elif isinstance(module, Joint):
            replacements["output"] = RowLinear(module.output, bits, 0.0)
        for name, replacement in replacements.items():
            setattr(module, name, replacement)
