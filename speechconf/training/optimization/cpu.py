"""Attention and subsampling for training on a CPU, in pieces that stay in its cache.

They give the plain modules' results up to rounding, with the same dropout. Whole, their tensors are tens of megabytes,
for which the system maps fresh memory in every step.
"""

import math
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import pad
from torch.nn.grad import conv2d_input

from speechconf.nn.attention import RelativePositions, SelfAttention
from speechconf.nn.masks import length_mask, zero_padding
from speechconf.nn.subsampling import Subsampler, run_stages

_QUERIES = 128
_KEY_MULTIPLE = 64  # oneDNN's products are slower for other numbers of keys.
_SUBSAMPLER_NUMBERS = 1 << 22


def use_cpu_modules(model: nn.Module) -> None:
    """Switch the modules whose weights all learn, in place. The state dict stays as it is."""
    for module in model.modules():
        if type(module) in _PIECEWISE and all(weight.requires_grad for weight in module.parameters()):
            module.__class__ = _PIECEWISE[type(module)]


class _PiecewiseAttention(SelfAttention):
    def attend(self, projected: Tensor, mask: Tensor | None) -> Tensor:
        batch, frames, _ = projected.shape
        if frames <= _QUERIES or not self.training or mask is None or not isinstance(self.positions, RelativePositions):
            return super().attend(projected, mask)
        drawn = self.dropout.draw_bytes((batch, self.heads, frames, frames))
        if self.dropout.p and not drawn:  # A rate that bytes cannot give.
            return super().attend(projected, mask)
        # Heads come first, so that one product takes all of a head's queries to its distances.
        query, key, value = projected.unflatten(-1, (3, self.heads, -1)).permute(2, 3, 0, 1, 4).contiguous()
        content = (query + self.content_bias[:, None].to(query.dtype)) * query.shape[-1] ** -0.5
        position = query + self.position_bias[:, None].to(query.dtype)
        keep, scale = (drawn[0].transpose(0, 1), drawn[1]) if drawn else (None, 1.0)
        extra = -frames % _KEY_MULTIPLE
        key, value = pad(key, (0, 0, 0, extra)), pad(value * scale, (0, 0, 0, extra))
        padding = (~pad(mask[:, None], (0, extra))).to(query.dtype) * (torch.finfo(query.dtype).min / 2)
        distances = pad(self.positions.keys(frames).to(query.dtype), (0, extra + _KEY_MULTIPLE))
        attended = _Attention.apply(content, position, key, value, distances, padding, keep)
        return attended.permute(1, 2, 0, 3).flatten(2)


class _Attention(torch.autograd.Function):
    """On `(heads, batch, time, head width)`, a few queries at a time. Those need only part of the distances."""

    @staticmethod
    def forward(context: Any, *inputs: Any) -> Tensor:
        content, position, key, value, distances, padding, keep = inputs
        attended, saved = torch.empty_like(content), []
        for rows, band in _pieces(content, key):
            by_distance = position[:, :, rows].flatten(1, 2) @ distances[..., band]
            scores = _by_key(by_distance, rows, key) + padding
            scores.flatten(0, 1).baddbmm_(content[:, :, rows].flatten(0, 1), key.flatten(0, 1).mT)
            weights = kept = scores.softmax(-1)
            if keep is not None:  # A float's bits times 0 or 1, which needs no conversion.
                bits = weights.view(torch.int16 if weights.itemsize == 2 else torch.int32)
                kept = torch.empty_like(bits)
                kept[..., : keep.shape[3]], kept[..., keep.shape[3] :] = keep[:, :, rows], 0
                kept = kept.mul_(bits).view(weights.dtype)
            attended[:, :, rows] = kept @ value
            saved += [weights, kept]
        context.save_for_backward(content, position, key, value, distances, attended, *saved)
        return attended

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        content, position, key, value, distances, attended, *saved = context.saved_tensors
        to_attended = gradients[0].contiguous()
        to_content, to_position, to_key, to_value, to_distances = map(
            torch.zeros_like, (content, position, key, value, distances)
        )
        # The softmax's gradient takes off each row's weighted mean, which the output gives cheaply (Dao et al., 2022).
        means = (to_attended * attended).sum(-1, keepdim=True)
        for (rows, band), weights, kept in zip(_pieces(content, key), saved[::2], saved[1::2], strict=True):
            to_rows = to_attended[:, :, rows].contiguous()
            to_value += kept.mT @ to_rows
            to_scores = (to_rows @ value.mT).mul_(kept).addcmul_(weights, means[:, :, rows], value=-1)
            to_content[:, :, rows] = to_scores @ key
            to_key += to_scores.mT @ content[:, :, rows]
            queries = position[:, :, rows].flatten(1, 2)
            by_distance = queries.new_zeros(*queries.shape[:2], band.stop - band.start)
            _by_key(by_distance, rows, key).copy_(to_scores)
            to_position[:, :, rows] = (by_distance @ distances[..., band].mT).view_as(to_rows)
            to_distances[..., band] += queries.mT @ by_distance
        return to_content, to_position, to_key, to_value, to_distances, None, None


def _pieces(query: Tensor, key: Tensor) -> Iterator[tuple[slice, slice]]:
    """Nearly equal runs of queries, each with the columns of its distances to all keys."""
    frames = query.shape[2]
    size = math.ceil(frames / math.ceil(frames / _QUERIES))
    for start in range(0, frames, size):
        stop = min(frames, start + size)
        first, width = frames - stop, key.shape[2] + stop - start
        yield slice(start, stop), slice(first, first + width + -width % _KEY_MULTIPLE)


def _by_key(by_distance: Tensor, rows: slice, key: Tensor) -> Tensor:
    """A view of `(heads, batch * queries, distances)` as `(heads, batch, queries, keys)`: see `attention.by_key`."""
    (heads, batch, keys, _), queries, columns = key.shape, rows.stop - rows.start, by_distance.shape[-1]
    strides = batch * queries * columns, queries * columns, columns - 1, 1
    return by_distance.as_strided((heads, batch, queries, keys), strides, queries - 1)


class _PiecewiseSubsampler(Subsampler):
    def forward(self, features: Tensor, lengths: Tensor | None = None) -> tuple[Tensor, Tensor | None]:
        if lengths is None:
            return super().forward(features, lengths)
        (first, _), (second, *layers), *_ = [list(stage.children()) for stage in self.stages]
        assert isinstance(first, nn.Conv2d) and isinstance(second, nn.Conv2d) and first.bias is not None
        # The first layer is a product with 3 x 3 patches and a 1 for the bias, so padding is masked while it is small.
        image = zero_padding(features, length_mask(lengths, features.shape[1]))[..., None]
        patches = pad(_patches(image), (0, 1), value=1.0)
        patches = zero_padding(patches, length_mask((lengths + 1) // 2, patches.shape[1]))
        taps = torch.cat([first.weight.flatten(1), first.bias[:, None]], 1).T.contiguous()
        rows = max(1, _SUBSAMPLER_NUMBERS // (patches[0, ..., 0].numel() * first.out_channels))
        parts = []
        for part, part_lengths in zip(patches.split(rows), ((lengths + 3) // 4).split(rows), strict=True):
            x = (part.flatten(0, 2) @ taps).relu_().unflatten(0, part.shape[:3]).permute(0, 3, 1, 2)
            x = second(x) if second.groups > 1 else _Strided.apply(x, second.weight, second.bias)
            parts.append(run_stages(self.stages[2:], nn.Sequential(*layers)(x), part_lengths))
        images, part_lengths = zip(*parts, strict=True)
        x = torch.cat([image.permute(0, 2, 3, 1) for image in images]).flatten(2)
        # The weights are reordered, since they are smaller than the image.
        weight = self.projection.weight.unflatten(1, (first.out_channels, -1)).mT.flatten(1)
        return nn.functional.linear(x, weight, self.projection.bias), torch.cat(part_lengths)


class _Strided(torch.autograd.Function):
    """A full 3 x 3 convolution of stride 2. As a product with patches, its weights' gradient is twice as fast."""

    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        weight = weight.to(x.dtype, memory_format=torch.channels_last)
        context.save_for_backward(x, weight)
        return nn.functional.conv2d(x, weight, bias.to(x.dtype), 2, 1)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        (x, weight), to_rows = context.saved_tensors, gradients[0].permute(0, 2, 3, 1).flatten(0, 2)
        to_weight = (to_rows.T @ _patches(x.permute(0, 2, 3, 1)).flatten(0, 2)).unflatten(1, (3, 3, -1))
        return conv2d_input(x.shape, weight, gradients[0], 2, 1), to_weight.permute(0, 3, 1, 2), to_rows.sum(0)


def _patches(image: Tensor) -> Tensor:
    """`(batch, time, bins, channels)` to `(batch, time / 2, bins / 2, 9 * channels)`: each output's inputs."""
    channels = image.shape[3]
    return pad(image, (0, 0, 1, 1, 1, 1)).flatten(2).unfold(1, 3, 2).unfold(2, 3 * channels, 2 * channels).flatten(3)


_PIECEWISE: dict[type[nn.Module], type[nn.Module]] = {
    SelfAttention: _PiecewiseAttention,
    Subsampler: _PiecewiseSubsampler,
}
