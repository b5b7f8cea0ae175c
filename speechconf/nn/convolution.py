"""The convolution module of a Conformer block."""

import torch
from torch import Tensor, distributed, nn

from speechconf.config import ConvNorm
from speechconf.nn.dropout import Dropout
from speechconf.nn.masks import zero_padding


class MaskedBatchNorm(nn.Module):
    """BatchNorm over `(batch, time, channels)` whose statistics leave the padding out, and take in every rank."""

    running_mean: Tensor
    running_var: Tensor
    momentum = 0.1
    epsilon = 1e-5

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(channels))
        self.bias = nn.Parameter(torch.zeros(channels))
        self.register_buffer("running_mean", torch.zeros(channels))
        self.register_buffer("running_var", torch.ones(channels))

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        mean, variance = self.running_mean, self.running_var
        if self.training:
            wide = x.float()
            frames = _total(torch.ones_like(wide[..., :1]), mask).clamp(min=1)
            mean = _total(wide, mask) / frames
            variance = _total(zero_padding(wide - mean, mask).square(), None) / frames
            with torch.no_grad():
                self.running_mean.lerp_(mean, self.momentum)
                self.running_var.lerp_(variance * frames / (frames - 1).clamp(min=1), self.momentum)
        return ((x - mean) * (self.weight * (variance + self.epsilon).rsqrt()) + self.bias).to(x.dtype)


def _total(x: Tensor, mask: Tensor | None) -> Tensor:
    total = zero_padding(x, mask).sum((0, 1))
    return _SumOverRanks.apply(total) if distributed.is_available() and distributed.is_initialized() else total


class _SumOverRanks(torch.autograd.Function):
    """Every rank's loss depends on the sum, so its gradient is summed too."""

    @staticmethod
    def forward(context: object, x: Tensor) -> Tensor:
        distributed.all_reduce(total := x.clone())
        return total

    @staticmethod
    def backward(context: object, *gradients: Tensor) -> Tensor:
        return _SumOverRanks.apply(*gradients)


class ConvolutionModule(nn.Module):
    """LayerNorm, pointwise, GLU, depthwise, norm, SiLU and pointwise, with the residual connection."""

    def __init__(
        self, width: int, kernel_size: int, norm: ConvNorm = "layer", dropout: float = 0.0, bias: bool = True
    ) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.expand = nn.Linear(width, 2 * width, bias=bias)
        # Two-dimensional, because only those kernels have a fast channels-last path, in torch and ONNX Runtime.
        self.depthwise = nn.Conv2d(
            width, width, (1, kernel_size), padding=(0, kernel_size // 2), groups=width, bias=bias
        )
        self.depthwise_norm: nn.Module = MaskedBatchNorm(width) if norm == "batch" else nn.LayerNorm(width)
        self.output = nn.Linear(width, width, bias=bias)
        self.dropout = Dropout(dropout)

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        """`(batch, time, width)` to the same shape."""
        return x + self.dropout(self.branch(self.norm(x), mask))

    def branch(self, normed: Tensor, mask: Tensor | None) -> Tensor:
        y, norm = self.convolve(self.expand(normed), mask), self.depthwise_norm
        return self.output(nn.functional.silu(norm(y, mask) if isinstance(norm, MaskedBatchNorm) else norm(y)))

    def convolve(self, expanded: Tensor, mask: Tensor | None) -> Tensor:
        """The GLU, the mask and the depthwise convolution: `(batch, time, 2 * width)` to `(batch, time, width)`."""
        y = zero_padding(nn.functional.glu(expanded), mask)
        if y.is_cpu and (y.dtype == torch.bfloat16 or torch.is_autocast_enabled("cpu")):
            # Time as the height. As the width, oneDNN takes twice as long, and hangs on some shapes and thread counts.
            taps, bias = self.depthwise.weight.mT, self.depthwise.bias
            image, padding = y.unsqueeze(2).permute(0, 3, 1, 2), (taps.shape[2] // 2, 0)
            return nn.functional.conv2d(image, taps, bias, 1, padding, 1, len(taps)).permute(0, 2, 3, 1).squeeze(2)
        return self.depthwise(y.unsqueeze(1).permute(0, 3, 1, 2)).permute(0, 2, 3, 1).squeeze(1)
