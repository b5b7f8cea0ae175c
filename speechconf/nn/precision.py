"""Casts a trained encoder to fewer bits, for inference."""

import torch
from torch import Tensor, nn

from speechconf.nn.conformer import ConformerBlock, ConformerEncoder
from speechconf.nn.folding import fold_input_scale, fold_norms

FP8 = torch.float8_e4m3fn
_FP8_MAX = torch.finfo(FP8).max
_FP8_MULTIPLE = 16  # Of both sizes of a weight, for the tensor cores.


def narrow_encoder(encoder: ConformerEncoder, device: torch.device, dtype: torch.dtype) -> None:
    """Fold and cast a float32 encoder in place. With `FP8`, all but the blocks' linear layers is bfloat16.

    One block at a time goes to the device, which so never holds the whole in float32.
    """
    if dtype == torch.float32:  # Folding would copy weights that map a file.
        return
    # Parakeet's residual stream passes float16's 65,504 until the first block's last norm.
    first_dtype = torch.float32 if dtype == torch.float16 else torch.bfloat16
    fold_input_scale(encoder)
    encoder.subsampler.to(device, first_dtype)
    for index, block in enumerate(encoder.blocks):
        assert isinstance(block, ConformerBlock)
        fold_norms(block.to(device))
        block.to(dtype if index and dtype != FP8 else first_dtype)
        if dtype == FP8:
            _use_fp8(block)
    if dtype == torch.float16 and len(encoder.blocks) > 1:
        encoder.blocks[0].register_forward_hook(lambda _, __, output: output.half())


def _use_fp8(block: nn.Module) -> None:
    for module in list(block.modules()):
        for name, child in module.named_children():
            if isinstance(child, nn.Linear) and not any(size % _FP8_MULTIPLE for size in child.weight.shape):
                setattr(module, name, Fp8Linear(child))


class Fp8Linear(nn.Module):
    """A linear layer in FP8, with a scale for each frame and each output, so that no row affects another.

    A CPU rounds alike and multiplies in bfloat16, which holds every FP8 number. That shows the accuracy.
    """

    codes: Tensor
    scales: Tensor

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        codes, scales = _rounded(linear.weight)
        self.register_buffer("codes", codes.bfloat16() if codes.is_cpu else codes)
        self.register_buffer("scales", scales.reshape(1, -1))
        self.bias = linear.bias

    def forward(self, x: Tensor) -> Tensor:
        """bfloat16 `(..., inputs)` to `(..., outputs)`."""
        codes, scales = _rounded(x.flatten(0, -2))
        if self.codes.dtype == FP8:
            y = torch._scaled_mm(codes, self.codes.T, scales, self.scales, self.bias, out_dtype=x.dtype)
        else:
            y = (codes.bfloat16() @ self.codes.T) * scales * self.scales
            y = (y if self.bias is None else y + self.bias).to(x.dtype)
        return y.unflatten(0, x.shape[:-1])


def _rounded(x: Tensor) -> tuple[Tensor, Tensor]:
    """`(rows, columns)` as FP8 numbers, and the float32 `(rows, 1)` that they are to be multiplied by."""
    scales = x.abs().amax(1, keepdim=True).float().clamp(min=1e-12) / _FP8_MAX
    return (x / scales).clamp(-_FP8_MAX, _FP8_MAX).to(FP8), scales
