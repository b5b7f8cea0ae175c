"""The blocks that pool, against plain loops over one utterance at a time."""

import copy
import inspect
from functools import partial
from typing import get_args

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support import randomized

from speechconf import nn
from speechconf.config import PoolingKind

CHANNELS = 5
KINDS = get_args(PoolingKind)


def made(kind, *arguments, **options):
    torch.manual_seed(0)
    return randomized(kind(CHANNELS, *arguments, **options).double())


BLOCKS = {kind: made(nn.Pooling, kind) for kind in KINDS} | {
    "normed windows of 4": made(nn.Pooling, "hierarchical", window_frames=4, layer_norm=True, dropout=0.5),
    "cnn": made(nn.CnnBlock, 6, 4),
    "causal stack": made(nn.CnnBlock, 6, 3, layers=3, causal=True, pooling="last"),
    "stack": made(nn.CnnBlock, 6, 2, layers=2, pooling="mean-std"),
    "mr-cnn": made(nn.MrCnn, 6, highway=True),
    "multi-head": made(nn.MultiHeadMrCnn, 4, (1, 6), heads=2, pooling=partial(nn.Pooling, kind="attentive")),
    "conformer": made(nn.Conformer, 8, 2, 5, 2),
    "mean conformer": made(nn.Conformer, 8, 2, 3, 1, pooling="mean"),
}


def pool(frames, kind, module):
    mean, maximum = sum(frames) / len(frames), frames.amax(0)
    if kind == "hierarchical":
        return torch.stack([window.mean(0) for window in frames.split(module.window_frames)]).amax(0)
    if kind == "attentive":
        weights = torch.stack([frame.dot(module.query) / len(frame) ** 0.5 for frame in frames]).softmax(0)
        return sum(weight * frame for weight, frame in zip(weights, frames, strict=True))
    return {
        "mean": mean,
        "max": maximum,
        "mean-max": torch.cat([mean, maximum]),
        "mean-std": torch.cat([mean, frames.std(0, correction=0)]),
        "last": frames[-1],
    }[kind]


def convolve(frames, conv, causal):
    size = conv.weight.shape[-1]
    rows = []
    for time in range(len(frames)):
        first = time - (size - 1 if causal else (size - 1) // 2)
        taps = [conv.weight[..., tap] @ frames[first + tap] for tap in range(size) if 0 <= first + tap < len(frames)]
        rows.append((sum(taps) + conv.bias).clamp(min=0))
    return torch.stack(rows)


def by_hand(block, frames, causal):
    if isinstance(block, nn.Pooling):
        return block.norm(pool(frames, block.kind, block))
    if isinstance(block, nn.CnnBlock):
        for layer in block.convolutions:
            frames = convolve(frames, layer.conv, causal)
    elif isinstance(block, nn.Conformer):
        frames = block.projection(frames)
        for layer in block.blocks:
            frames = layer(frames[None])[0]
        frames = block.norm(frames)
    else:
        return torch.cat([by_hand(branch, frames, causal) for branch in block.branches])
    return by_hand(block.pooling, frames, causal)


def batch(lengths, extra=0, filler=0.0):
    """Mostly negative, so that a maximum which took in zeros of padding would show."""
    generator = torch.Generator().manual_seed(sum(lengths))
    rows = [torch.randn(length, CHANNELS, generator=generator).double() - 1 for length in lengths]
    x = torch.full((len(rows), max(lengths) + extra, CHANNELS), filler).double()
    for index, row in enumerate(rows):
        x[index, : len(row)] = row
    return rows, x, torch.tensor(lengths)


@pytest.mark.parametrize("name", BLOCKS)
@torch.no_grad()
def test_a_block_matches_a_plain_loop(name):
    block = BLOCKS[name]
    rows, x, lengths = batch([7, 1, 2, 9, 3])
    wanted = torch.stack([by_hand(block, row, "causal" in name) for row in rows])
    assert wanted.shape == (5, block.output_size)
    torch.testing.assert_close(block(x, lengths), wanted)


@pytest.mark.parametrize("name", BLOCKS)
@settings(max_examples=10)
@given(
    lengths=st.lists(st.integers(1, 12), max_size=2),
    extra=st.integers(0, 7),
    filler=st.sampled_from([float("nan"), float("inf"), -1e30, 3.0]),
)
@torch.no_grad()
def test_padding_changes_nothing(name, lengths, extra, filler):
    rows, x, lengths = batch([*lengths, 1], extra, filler)
    torch.testing.assert_close(BLOCKS[name](x, lengths), torch.cat([BLOCKS[name](row[None]) for row in rows]))


@pytest.mark.parametrize("name", BLOCKS)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_gradients_are_finite_and_spare_the_padding(name, dtype):
    block = copy.deepcopy(BLOCKS[name]).to(dtype).train()
    _, x, lengths = batch([1, 4, 0], 2, float("nan"))
    x = x.to(dtype).requires_grad_()
    output = block(x, lengths)
    output.square().sum().backward()
    assert output.dtype == dtype
    assert all(tensor.isfinite().all() for tensor in (output, x.grad, *(p.grad for p in block.parameters())))
    assert not x.grad[x.isnan()].any()


@pytest.mark.parametrize("kind", KINDS)
def test_no_frames_pool_to_zeros(kind):
    _, x, lengths = batch([0, 3], filler=7.0)
    assert BLOCKS[kind](x, lengths)[0].abs().max() < 1e-12


def test_a_last_window_averages_only_its_real_frames():
    x = torch.tensor([9.0, 0, 0, 1, 1, 1, 4, 5, 100]).reshape(1, -1, 1)
    pooled = nn.Pooling(1, "hierarchical")(x.expand(3, -1, -1), torch.tensor([8, 6, 2]))
    assert pooled.flatten().tolist() == pytest.approx([4.5, 3, 4.5])


@given(kernel_size=st.integers(1, 6), kept=st.integers(1, 9), filler=st.sampled_from([float("nan"), 50.0]))
@torch.no_grad()
def test_a_causal_output_never_depends_on_later_frames(kernel_size, kept, filler):
    first = made(nn.SequenceConvolution, CHANNELS, kernel_size, causal=True)
    stack = torch.nn.Sequential(first, made(nn.SequenceConvolution, 3, kernel_size, causal=True))
    _, x, _ = batch([10])
    wanted = stack(x)
    x[:, kept:] = filler
    assert wanted.shape == (1, 10, 3)
    torch.testing.assert_close(stack(x)[:, :kept], wanted[:, :kept])


def test_defaults_and_sizes():
    assert nn.Pooling(5).output_size == 10
    blocks = nn.MrCnn(5, 7).branches
    assert [block.convolutions[0].conv.kernel_size for block in blocks] == [(3,), (4,), (5,)]
    assert nn.MrCnn(5, 7, highway=True).output_size == 3 * 14 + 10
    heads = nn.MultiHeadMrCnn(5, 7)
    assert (heads.output_size, len(list(heads.parameters()))) == (3 * 3 * 14, 3 * 3 * 2)
    defaults = [parameter.default for parameter in inspect.signature(nn.Conformer).parameters.values()]
    assert defaults[1:] == [256, 4, 31, 4, 0.1, 60, "last"]


def test_dropout_is_for_training():
    pooling, x = nn.Pooling(100, "mean", dropout=0.5), torch.ones(1, 2, 100)
    assert set(pooling(x).flatten().tolist()) == {0, 2}
    assert set(pooling.eval()(x).flatten().tolist()) == {1}


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: nn.Pooling(4, "average"), "one of mean, max"),
        (lambda: nn.Pooling(4, window_frames=0), "window_frames"),
        (lambda: nn.CnnBlock(4, 4, 0), "kernel_size"),
        (lambda: nn.CnnBlock(4, 4, layers=0), "layers"),
        (lambda: nn.MrCnn(4, 4, ()), "at least one kernel size"),
        (lambda: nn.Conformer(4, 10), "multiple of num_heads"),
        (lambda: nn.Conformer(4, conv_kernel_size=4), "odd"),
    ],
)
def test_wrong_settings(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_warming_up_compiles_one_graph_at_the_window_size():
    graphs = []
    model = made(nn.Conformer, 8, 2, 3, 1, window_size=6)
    _, x, lengths = batch([6, 2])
    wanted = model(x, lengths)
    model.warm_up(2, padded=True, backend=lambda graph, inputs: graphs.append(graph) or graph)
    assert len(graphs) == 1
    assert all(parameter.grad is None for parameter in model.parameters())
    torch.testing.assert_close(model(x, lengths), wanted)
    assert len(graphs) == 1
