from copy import deepcopy

import pytest
import torch

from speechconf.config import EncoderConfig
from speechconf.nn import ConformerEncoder
from speechconf.training.optimization import cpu


def outcome(encoder, features, lengths, bfloat16=False):
    torch.manual_seed(1)
    with torch.autocast("cpu", torch.bfloat16, enabled=bfloat16):
        encoded, frames = encoder(features, lengths)
    real = encoded[torch.arange(encoded.shape[1]) < frames[:, None]].float()
    gradients = torch.autograd.grad((real * torch.randn_like(real)).sum(), encoder.parameters())
    return [real, frames.float(), *gradients]


@pytest.mark.parametrize(
    ("subsampling", "frames", "dropout"),
    [("conv4", 277, 0.1), ("conv4", 256, 0), ("conv4", 90, 0.001), ("conv4", 1, 0.1), ("depthwise8", 150, 0.1)],
)
def test_pieces_give_the_outputs_and_gradients_of_the_plain_modules(monkeypatch, subsampling, frames, dropout):
    monkeypatch.setattr(cpu, "_QUERIES", 16)
    monkeypatch.setattr(cpu, "_SUBSAMPLER_NUMBERS", 10_000)
    torch.manual_seed(0)
    shape = {"layers": 1, "width": 16, "heads": 2, "feed_forward_width": 16, "subsampling_channels": 4, "mel_bins": 15}
    plain = ConformerEncoder(EncoderConfig(**shape, subsampling=subsampling, dropout=dropout))
    for weight in plain.blocks[0].attention.content_bias, plain.blocks[0].attention.position_bias:
        weight.data.normal_()
    cpu.use_cpu_modules(pieces := deepcopy(plain))
    assert type(pieces.subsampler) is not type(plain.subsampler)
    assert type(pieces.blocks[0].attention) is not type(plain.blocks[0].attention)
    features, lengths = torch.randn(3, frames, 15), torch.tensor([frames, frames // 2 - frames // 9, 0])
    features[torch.arange(frames) >= lengths[:, None]] = torch.nan
    expected = outcome(plain, features, lengths)
    torch.testing.assert_close(outcome(pieces, features, lengths), expected, atol=1e-4, rtol=1e-4)
    for found, wanted in zip(outcome(pieces, features, lengths, bfloat16=True), expected, strict=True):
        assert (found - wanted).norm() < 0.15 * wanted.norm() + 0.01
