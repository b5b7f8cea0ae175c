import copy

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import DEMO, noise, randomized, tiny_model

from speechconf import audio, config, nn
from speechconf.nn.convolution import MaskedBatchNorm
from speechconf.nn.folding import fold
from speechconf.nn.heads import Predictor

MODELS = {
    "parakeet": tiny_model(),
    "paper": tiny_model(subsampling="conv4", conv_norm="layer", kernel_size=31, scale_input=False),
    "no biases": tiny_model("tdt", bias=False, mel_bins=43),
}


@pytest.mark.parametrize("mel_bins", [80, 128])
def test_frontend_matches_one_in_numpy(mel_bins):
    from transformers.audio_utils import mel_filter_bank, spectrogram

    samples = audio.read(DEMO)
    emphasised = np.append(samples[0], samples[1:] - 0.97 * samples[:-1].astype(np.float64))
    filters = mel_filter_bank(257, mel_bins, 0, 8000, 16000, norm="slaney", mel_scale="slaney")
    window = np.pad(np.hanning(400), 56)
    mel = filters.T @ spectrogram(emphasised, window, 512, 160, power=2, pad_mode="constant", dtype=np.float64)
    logs = np.log(mel.T[: len(samples) // 160] + 2.0**-24)
    features, lengths = nn.LogMel(mel_bins)(torch.from_numpy(samples)[None], torch.tensor([len(samples)]))
    assert lengths.tolist() == [len(samples) // 160]
    np.testing.assert_allclose(features[0], (logs - logs.mean(0)) / (logs.std(0, ddof=1) + 1e-5), atol=1e-3)


@pytest.mark.parametrize("name", MODELS)
@given(
    lengths=st.lists(st.integers(160, 6000), min_size=1, max_size=3),
    extra=st.integers(0, 3000),
    filler=st.sampled_from([0.0, 9.0, float("nan")]),
)
@torch.no_grad()
def test_padding_never_changes_a_result(name, lengths, extra, filler):
    model = MODELS[name]
    clips = [torch.from_numpy(noise(length / 16000, seed=length)) for length in lengths]
    batch = torch.full((len(clips), max(lengths) + extra), filler)
    for row, clip in zip(batch, clips, strict=True):
        row[: len(clip)] = clip
    outputs, frames = model(batch, torch.tensor(lengths))
    for clip, output, count in zip(clips, outputs, frames, strict=True):
        torch.testing.assert_close(output[:count], model(clip[None])[0][0], atol=2e-3, rtol=0)


@torch.no_grad()
def test_empty_and_silent_rows_are_finite():
    outputs, frames = MODELS["parakeet"](torch.zeros(4, 8000), torch.tensor([0, 100, 160, 8000]))
    assert frames.tolist() == [0, 0, 1, 7]
    assert outputs.isfinite().all()


def test_attention_matches_its_formula():
    torch.manual_seed(0)
    frames, width, heads = 5, 8, 2
    module, x = randomized(nn.SelfAttention(width, heads)), torch.randn(1, frames, width)
    q, k, v = module.query_key_value(module.norm(x))[0].view(frames, 3, heads, -1).unbind(1)
    scores = torch.empty(heads, frames, frames)
    for i in range(frames):
        for j in range(frames):
            angles = (i - j) / 10000 ** (torch.arange(0, width, 2) / width)
            p = module.positions.projection(torch.stack([angles.sin(), angles.cos()], 1).flatten()).view(heads, -1)
            content, position = q[i] + module.content_bias[:, 0], q[i] + module.position_bias[:, 0]
            scores[:, i, j] = (content * k[j] + position * p).sum(1) / (width / heads) ** 0.5
    mixed = torch.einsum("hij,jhd->ihd", scores.softmax(-1), v).flatten(1)
    torch.testing.assert_close(module(x), x + module.output(mixed))


def test_batch_norm_trains_on_real_frames_only():
    torch.manual_seed(0)
    x, mask = torch.randn(2, 6, 4), nn.length_mask(torch.tensor([6, 2]), 6)
    ours, reference = MaskedBatchNorm(4), torch.nn.BatchNorm1d(4)
    torch.testing.assert_close(ours(x.masked_fill(~mask[..., None], 1e6), mask)[mask], reference(x[mask]))
    torch.testing.assert_close(ours.running_mean, reference.running_mean)
    torch.testing.assert_close(ours.running_var, reference.running_var)


def test_every_encoder_weight_gets_a_finite_gradient():
    model = tiny_model().train()
    log_probs, frames = model(torch.from_numpy(noise(2)).view(2, -1), torch.tensor([16000, 7000]))
    targets = torch.tensor([[1, 2], [3, 4]])
    blank = log_probs.shape[-1] - 1
    torch.nn.functional.ctc_loss(log_probs.transpose(0, 1), targets, frames, torch.tensor([2, 2]), blank).backward()
    assert all(p.grad is not None and p.grad.isfinite().all() for p in model.parameters())


@torch.no_grad()
def test_predictor_is_an_lstm():
    predictor = Predictor(config.TdtConfig(vocabulary_size=9, width=6))
    lstm = torch.nn.LSTM(6, 6, 2, batch_first=True)
    for layer, cell in enumerate(predictor.cells):
        for name, linear in ("ih", cell.from_input), ("hh", cell.from_hidden):
            getattr(lstm, f"weight_{name}_l{layer}").copy_(linear.weight)
            getattr(lstm, f"bias_{name}_l{layer}").copy_(linear.bias)
    tokens, state = torch.tensor([[9, 3, 3, 0]]), torch.zeros(1, 4, 6)
    expected = predictor.projection(lstm(predictor.embedding(tokens))[0])
    for step in range(4):
        output, state = predictor(tokens[:, step], state)
        torch.testing.assert_close(output, expected[:, step])


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("samples", [160, 5000, 16000])
@torch.no_grad()
def test_folding_keeps_the_result(name, samples):
    waveform = torch.from_numpy(noise(samples / 16000))[None]
    folded = fold(copy.deepcopy(MODELS[name]), max_samples=16000)
    torch.testing.assert_close(folded(waveform)[0], MODELS[name](waveform)[0], atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("encoder", "millions"),
    [(config.CONFORMER_S, 8.7), (config.CONFORMER_M, 27.3), (config.CONFORMER_L, 115.1)],
)
def test_the_papers_sizes(encoder, millions):
    """The paper's 10.3, 30.7 and 118.8 M include a transducer's decoder."""
    with torch.device("meta"):
        count = sum(p.numel() for p in nn.ConformerEncoder(encoder).parameters())
    assert count / 1e6 == pytest.approx(millions, abs=0.1)
