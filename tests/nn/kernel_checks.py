"""Each kernel against its plain method. `test_kernels.py` runs this in Triton's interpreter, and on a GPU."""

import copy
import os

import pytest
import torch
from support import randomized, tiny_model
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

from speechconf import nn
from speechconf.config import CtcConfig
from speechconf.nn.dropout import Dropout
from speechconf.nn.folding import fold, fold_norms
from speechconf.nn.kernels import activation, ctc, use_kernels
from speechconf.nn.kernels.attention import relative_attention
from speechconf.nn.masks import zero_padding

DEVICE = "cpu" if os.environ.get("TRITON_INTERPRET") else "cuda"
# The interpreter cannot multiply bfloat16.
HALF = torch.float16 if DEVICE == "cpu" else torch.bfloat16
TOLERANCE = {torch.float32: 2e-4, torch.float16: 0.01, torch.bfloat16: 0.05}


@pytest.fixture(autouse=True)
def seeded_on_the_device(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    monkeypatch.setattr(activation, "MIN_TILES", 1)
    torch.manual_seed(0)


def fused(module):
    use_kernels(module := copy.deepcopy(module))
    return module


def randn(*shape):
    return torch.randn(shape, device=DEVICE)


def mask_of(lengths, frames):
    return None if lengths is None else nn.length_mask(torch.tensor(lengths, device=DEVICE), frames)


def with_nan(x, mask):
    return x if mask is None else x.masked_fill(~mask[..., None], torch.nan)


def results(module, call, x, dtype=torch.float32):
    """The output and every gradient, by name."""
    x = x.detach().requires_grad_(x.requires_grad)
    torch.manual_seed(1)
    with torch.autocast(DEVICE, dtype, enabled=dtype != torch.float32):
        y = call(module, x)
    leaves = {name: leaf for name, leaf in [("input", x), *module.named_parameters()] if leaf.requires_grad}
    direction = torch.randn(y.shape, generator=torch.Generator().manual_seed(2)).to(y)
    gradients = torch.autograd.grad(y, list(leaves.values()), direction, materialize_grads=True)
    return {"output": y.detach(), **dict(zip(leaves, gradients, strict=True))}


def assert_same(actual, expected, dtype=torch.float32, relu=False):
    # Where rounding flips a share of the ReLUs, their gradients move by the root of that share.
    tolerance = TOLERANCE[dtype] ** 0.5 / 2 if relu else TOLERANCE[dtype]
    assert actual.keys() == expected.keys()
    # Some gradients are zero but for rounding, such as that of a bias before BatchNorm.
    floor = 0.01 * max(tensor.float().norm() for tensor in expected.values())
    for name, tensor in expected.items():
        assert actual[name].shape == tensor.shape
        allowed = TOLERANCE[dtype] if name == "output" else tolerance
        assert (actual[name].float() - tensor).norm() <= allowed * max(tensor.float().norm(), floor), name


def compare(module, call, x, dtype, operator):
    module = randomized(module).to(DEVICE)
    with torch.autograd.profiler.profile() as profile:
        actual = results(fused(module), call, x, dtype)
    assert f"speechconf::{operator}" in {event.name() for event in profile.kineto_results.events()}
    assert_same(actual, results(module, call, x), dtype, relu=isinstance(module, nn.Subsampler))


def compare_attention(width, heads, frames, lengths, dtype):
    mask = mask_of(lengths, frames)
    x = with_nan(randn(len(lengths or [0]), frames, width), mask).requires_grad_()
    module = nn.SelfAttention(width, heads)
    module.query_key_value.weight.data *= 3  # Sharp weights, so that a wrong score shows.
    compare(module, lambda m, x: zero_padding(m(x, mask) - x, mask), x, dtype, "relative_attention_backward")


def compare_convolution(width, taps, frames, lengths, dtype):
    mask = mask_of(lengths, frames)
    x = randn(len(lengths or [0]), frames, 2 * width).requires_grad_()

    def call(module, x):
        # The plain GLU would hand a NaN back as the padding's gradient.
        return module.convolve(x if type(module) is nn.ConvolutionModule else with_nan(x, mask).to(dtype), mask)

    compare(nn.ConvolutionModule(width, taps, bias=taps != 9), call, x, dtype, "gated_depthwise_backward")


def compare_subsampler(kind, bins, channels, frames, lengths, dtype):
    x = with_nan(randn(len(lengths or [0]), frames, bins), mask_of(lengths, frames))
    lengths = lengths and torch.tensor(lengths, device=DEVICE)
    module = nn.Subsampler(kind, bins, channels, 16)
    compare(module, lambda m, x: m(x, lengths)[0], x, dtype, "first_layers_backward")


@pytest.mark.parametrize(
    ("width", "heads", "frames", "lengths", "dtype"),
    [
        (72, 2, 19, [19, 0, 5], torch.float32),
        (64, 1, 37, [33], torch.float32),
        (128, 1, 32, None, torch.float32),
        (8, 2, 1, None, torch.float32),
        (36, 1, 67, [67, 0], HALF),
        (128, 1, 65, None, HALF),
    ],
)
def test_attention(width, heads, frames, lengths, dtype):
    compare_attention(width, heads, frames, lengths, dtype)


def test_attention_drops_the_same_weights_in_both_directions():
    frames, rate, seed = 20, 0.25, torch.tensor([2**40 + 7], device=DEVICE)
    module = randomized(nn.SelfAttention(2 * frames, 2)).to(DEVICE)

    def kernel(module, projected):
        distances = module.positions.keys(frames).permute(2, 0, 1)
        return relative_attention(projected, distances, module.content_bias, module.position_bias, None, seed, rate)[0]

    # With the identity for values, the output is the weights.
    probe = torch.cat([randn(frames, 4 * frames), torch.eye(frames, device=DEVICE).repeat(1, 2)], 1)[None]
    kept = kernel(module, probe).unflatten(-1, (2, frames)).transpose(1, 2) != 0
    assert kept.float().mean().item() == pytest.approx(1 - rate, abs=0.05)
    assert not torch.equal(kept[:, 0], kept[:, 1])
    plain = copy.deepcopy(module)
    plain._weigh = lambda q, k, v, bias: ((q @ k.mT / frames**0.5 + bias).softmax(-1) * kept / (1 - rate)) @ v
    x = randn(1, frames, 6 * frames).requires_grad_()
    assert_same(results(module, kernel, x), results(plain, lambda m, x: m.attend(x, None), x))


@pytest.mark.parametrize(
    ("width", "taps", "frames", "lengths", "dtype"),
    [(70, 9, 23, [23, 0, 6], torch.float32), (8, 31, 5, None, torch.float32), (8, 1, 1, [1, 0], HALF)],
)
def test_convolution(width, taps, frames, lengths, dtype):
    compare_convolution(width, taps, frames, lengths, dtype)


@pytest.mark.parametrize(
    ("kind", "bins", "channels", "frames", "lengths", "dtype"),
    [
        ("depthwise8", 13, 70, 19, [19, 0, 6], torch.float32),
        ("depthwise8", 8, 4, 1, None, HALF),
        ("conv4", 31, 5, 45, [45, 0, 14], torch.float32),
        ("conv4", 8, 4, 8, None, HALF),
    ],
)
def test_subsampler(kind, bins, channels, frames, lengths, dtype):
    compare_subsampler(kind, bins, channels, frames, lengths, dtype)


@pytest.mark.parametrize("bias", [True, False])
@torch.no_grad()
def test_silu_inside_its_product(bias):
    module, x = nn.FeedForward(72, 150, bias=bias).to(DEVICE), randn(3, 45, 72)
    with torch.autocast(DEVICE, HALF):
        actual = fused(module).activate(x)
    assert actual.dtype == HALF
    assert_same({"output": actual}, {"output": module.activate(x)}, HALF)


def test_silu_with_dropout():
    module, x = nn.FeedForward(8, 300, dropout=0.25).to(DEVICE), randn(2, 35, 8).requires_grad_()
    actual = results(fused(module), lambda m, x: m.activate(x), x)
    kept = (actual["output"] != 0).flatten(0, 1).float()
    assert_same(actual, results(module.eval(), lambda m, x: m.activate(x) * kept.view(2, 35, -1) / 0.75, x))
    assert kept.mean().item() == pytest.approx(0.75, abs=0.01)
    # No two rows or columns are alike: chance gives up to 0.25 and 0.55.
    assert kept.corrcoef().triu(1).abs().max() < 0.3 and kept.T.corrcoef().triu(1).abs().max() < 0.65
    assert not torch.equal(*(fused(module.train()).activate(x) for _ in range(2)))


def ctc_batch(outputs, lengths, targets):
    head = nn.CtcHead(1, CtcConfig(vocabulary_size=outputs - 1))
    ids = torch.nn.utils.rnn.pad_sequence([torch.tensor(t).long() for t in targets], True, padding_value=10**6)
    sizes = [torch.tensor(values, device=DEVICE) for values in (lengths, list(map(len, targets)))]
    return head, 2 * randn(len(lengths), max(lengths), outputs), (sizes[0], ids.to(DEVICE), sizes[1])


def compare_ctc(outputs, lengths, targets, tolerance):
    """Through the softmax, which torch's gradient presumes. The reference is float64."""
    head, logits, rest = ctc_batch(outputs, lengths, targets)
    mask, weights, found = mask_of(lengths, max(lengths)), randn(len(lengths)), []
    for module, x in (fused(head), logits.clone()), (head, logits.double()):
        losses = module.loss(with_nan(x.requires_grad_().log_softmax(-1), mask), *rest)
        assert ("speechconf" in losses.grad_fn.name()) == (module is not head)
        found.append([losses.float(), torch.autograd.grad(losses, x, weights.to(x))[0].float()])
    (losses, gradient), (expected_losses, expected_gradient) = found
    assert_close(losses, expected_losses, atol=1e-5, rtol=1e-5)
    assert_close(gradient, expected_gradient, atol=tolerance, rtol=0)


def test_ctc(monkeypatch):
    monkeypatch.setattr(ctc, "_TILE", 4)
    # Several tiles; repeats with no frame to spare; no token; no room for a blank; one frame.
    compare_ctc(4, [9, 5, 3, 2, 1], [[0, 1, 1, 2, 0], [2, 2, 2], [], [1, 0], [2]], 1e-4)


def test_ctc_of_no_frames_of_a_target_that_does_not_fit_and_of_nan():
    head, logits, rest = ctc_batch(3, [0, 0, 2, 2], [[], [1], [1, 1], [0]])
    logits[3, 0] = torch.nan
    expected = torch.tensor([0, torch.inf, torch.inf, torch.nan], device=DEVICE)
    assert_close(fused(head).loss(logits.log_softmax(-1), *rest), expected, equal_nan=True)


def model_and_batch():
    model = tiny_model(layers=1, dropout=0.0).to(DEVICE)
    return model, 0.1 * randn(2, 2600), torch.tensor([2600, 1500], device=DEVICE)


def test_a_models_loss_and_gradients():
    model, waveforms, lengths = model_and_batch()

    def loss(model, waveforms):
        scores, frames = model(waveforms, lengths)
        targets = torch.tensor([[3], [5]], device=DEVICE)
        return model.head.loss(scores, frames, targets, torch.ones_like(frames))

    assert_same(results(fused(model.train()), loss, waveforms), results(model, loss, waveforms))


@torch.inference_mode()
def test_before_and_after_folding():
    model, waveforms, lengths = model_and_batch()
    expected, frames = model(waveforms, lengths)
    mask = nn.length_mask(frames, expected.shape[1])
    for folded in fold(fused(model), 16000), fused(fold(model, 16000)):
        assert_close(folded(waveforms, lengths)[0][mask], expected[mask], atol=1e-3, rtol=1e-3)


def block_and_call(dropout):
    mask = mask_of([7, 4], 7)
    block = randomized(nn.ConformerBlock(16, 1, 24, 3, dropout=dropout)).to(DEVICE).train()
    return block, lambda block, x: zero_padding(block(x, mask), mask), randn(2, 7, 16)


def test_frozen_weights_and_replaced_layers():
    block, call, x = block_and_call(0.0)
    block.requires_grad_(False)
    for module in block.feed_forward_out, block.convolution:
        module.expand = torch.nn.Sequential(module.expand.requires_grad_(), torch.nn.Tanh())
    block.attention.position_bias.requires_grad_()
    expected = results(block, call, x)
    assert_same(results(fused(block), call, x), expected)
    with torch.no_grad(), torch.autocast(DEVICE, HALF):
        assert_same({"output": call(fused(block), x)}, {"output": expected["output"]}, HALF)


@pytest.mark.parametrize("dtype", [torch.float32, HALF])
@torch.no_grad()
def test_a_block_infers_with_its_norms_joined_to_the_residual_connections(dtype):
    mask = mask_of([7, 0, 4], 7)
    block, x = randomized(nn.ConformerBlock(24, 1, 24, 3)).to(DEVICE).eval(), with_nan(randn(3, 7, 24), mask)
    expected, folded = {"output": block(x, mask)[mask]}, fused(block)
    fold_norms(folded)
    for fast in fused(block), folded:
        assert_same({"output": fast.to(dtype)(x.to(dtype), mask)[mask]}, expected, dtype)


def test_checkpointing_and_compiling_change_nothing(monkeypatch):
    monkeypatch.delattr(Dropout, "forward")  # As on a GPU. The CPU's own dropout does not compile.
    block, call, x = block_and_call(0.2)
    expected = results(block := fused(block), call, x)
    assert_same(results(block, lambda m, x: checkpoint(call, m, x, use_reentrant=False), x), expected)
    block.compile(fullgraph=True, dynamic=True, backend="aot_eager")
    assert_same(results(block, call, x), expected)


@pytest.mark.gpu
@pytest.mark.parametrize(("outputs", "frames", "tokens", "tolerance"), [(1025, 411, 100, 0.01), (30, 2200, 2000, 0.05)])
def test_ctc_at_real_shapes(outputs, frames, tokens, tolerance):
    """float32 rounds scores of this size coarsely, in torch's loss too."""
    targets = [torch.randint(outputs - 1, (count,)).tolist() for count in (tokens, 0, tokens // 3)]
    compare_ctc(outputs, [frames, frames // 4, frames // 2], targets, tolerance)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
class TestRealShapes:
    @pytest.mark.parametrize("width_and_heads", [(144, 4), (256, 4), (1024, 8)])
    def test_attention(self, width_and_heads, dtype):
        compare_attention(*width_and_heads, 411, [411, 0, 256, 1, 300], dtype)

    @pytest.mark.parametrize("width_and_taps", [(144, 31), (256, 31), (1024, 9)])
    def test_convolution(self, width_and_taps, dtype):
        compare_convolution(*width_and_taps, 411, [411, 0, 256, 1, 300], dtype)

    @pytest.mark.parametrize("shape", [("conv4", 80, 256), ("depthwise8", 80, 256), ("depthwise8", 128, 256)])
    def test_subsampler(self, shape, dtype):
        compare_subsampler(*shape, 1283, [1283, 0, 640, 1, 999], dtype)

    def test_a_compiled_block(self, dtype):
        block, mask = nn.ConformerBlock(256, 4, 1024, dropout=0.0).to(DEVICE), mask_of([321, 0, 200], 321)
        x, compiled = randn(3, 321, 256).requires_grad_(), fused(block)
        compiled.compile(fullgraph=True, dynamic=True)

        def call(block, x):
            return zero_padding(block(x, mask), mask)

        assert_same(results(compiled, call, x, dtype), results(block, call, x), dtype)

    @torch.no_grad()
    def test_a_cuda_graph_follows_its_inputs(self, dtype):
        block = nn.ConformerBlock(1024, 8, 4096, 9).to(DEVICE).eval()
        fast, x, mask = fused(block).to(dtype), randn(2, 150, 1024).to(dtype), mask_of([150, 150], 150)
        fast(x, mask)
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            y = fast(x, mask)
        x.normal_()
        mask[1, 70:] = False
        graph.replay()
        assert_same({"output": y[mask]}, {"output": block(x.float(), mask)[mask]}, dtype)
