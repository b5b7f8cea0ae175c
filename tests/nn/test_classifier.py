import pytest
import torch
from pydantic import ValidationError
from support import noise, tiny_classifier, tiny_model

from speechconf import nn
from speechconf.config import ClassifierConfig, FrontendConfig, ModelConfig

WAVEFORM = torch.from_numpy(noise(0.5))[None]


@pytest.mark.parametrize("encoder", [False, True])
@pytest.mark.parametrize("block", ["pooling", "cnn", "mr-cnn", "multi-head-mr-cnn", "conformer"])
@torch.no_grad()
def test_a_classifier_gives_one_row_whatever_the_padding(block, encoder):
    model, lengths = tiny_classifier(encoder, block=block), [8000, 3000, 160]
    padded = WAVEFORM.repeat(3, 1).masked_fill(~nn.length_mask(torch.tensor(lengths), 8000), float("nan"))
    output, frames = model(padded, torch.tensor(lengths))
    assert (output.shape, frames.tolist()) == ((3, 1, 3), [1, 1, 1])
    torch.testing.assert_close(output.exp().sum(-1), torch.ones(3, 1))
    alone = torch.cat([model(WAVEFORM[:, :length])[0] for length in lengths])
    torch.testing.assert_close(output, alone, atol=1e-4, rtol=0)


def test_corpus_statistics_keep_the_level_and_start_as_no_change():
    frontend = nn.LogMel(20, "corpus")
    raw = frontend(WAVEFORM)[0]
    torch.testing.assert_close(frontend(2 * WAVEFORM)[0] - raw, torch.full_like(raw, 4).log(), atol=0.02, rtol=0)
    frontend.mean.copy_(raw[0].mean(0))
    frontend.deviation.copy_(raw[0].std(0))
    torch.testing.assert_close(frontend(WAVEFORM)[0], nn.LogMel(20)(WAVEFORM)[0], atol=1e-3, rtol=0)
    frontend.deviation.zero_()
    assert frontend(WAVEFORM)[0].isfinite().all()
    assert (list(frontend.state_dict()), list(nn.LogMel().state_dict())) == (["mean", "deviation"], [])


@pytest.mark.parametrize(
    ("block", "defaults"),
    [("cnn", ("mean-max", (5,), 3)), ("mr-cnn", ("mean-max", (3, 4, 5), 3)), ("conformer", ("last", (31,), 4))],
)
def test_defaults_follow_the_block(block, defaults):
    config = ClassifierConfig(labels=("a", "b"), block=block)
    assert (config.pooling, config.kernel_sizes, config.heads) == defaults


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"labels": ("a",)}, "at least 2"),
        ({"labels": ("a", "b", "a")}, "'a' more than once"),
        ({"labels": ("a", " ")}, "blank"),
        ({"kernel_sizes": ()}, "at least 1 item"),
        ({"block": "cnn", "kernel_sizes": (3, 5)}, "one size"),
        ({"block": "conformer", "width": 10}, "multiple of heads"),
    ],
)
def test_wrong_settings(settings, message):
    with pytest.raises(ValidationError, match=message):
        ClassifierConfig(**{"labels": ("a", "b")} | settings)


def test_mel_bins_are_set_in_one_place():
    head, frontend = ClassifierConfig(labels=("a", "b")), FrontendConfig(mel_bins=23)
    assert (ModelConfig(head=head).mel_bins, ModelConfig(frontend=frontend, head=head).mel_bins) == (40, 23)
    with pytest.raises(ValidationError, match=r"set encoder\.mel_bins"):
        ModelConfig(frontend=frontend, encoder=tiny_model().config.encoder, head=head)
