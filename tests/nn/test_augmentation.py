import pytest
import torch

from speechconf.nn import augmentation as augment
from speechconf.nn import length_mask
from speechconf.nn.dropout import Dropout


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def tone(hz, samples):
    return torch.sin(2 * torch.pi * hz * torch.arange(samples, dtype=torch.float64) / 16000).float()


@pytest.mark.parametrize("speed", [0.85, 0.9, 1.0, 1.1, 1.13])
def test_speed_scales_pitch_and_length(speed):
    played, lengths = augment.change_speed(tone(1000, 16000)[None], torch.tensor([16000]), speed)
    assert played.shape[1] == lengths.item() == int(16000 / speed + 1e-6)
    torch.testing.assert_close(played[0, 500:-500], tone(1000 * speed, lengths.item())[500:-500], atol=2e-3, rtol=0)


def test_speeding_up_does_not_alias():
    played, _ = augment.change_speed(tone(7800, 16000)[None], torch.tensor([16000]), 1.1)
    assert played[0, 500:-500].abs().max() < 0.01


def test_each_row_has_its_own_gain():
    db = 20 * augment.change_gain(torch.ones(500, 4), 6).log10()
    assert (db == db[:, :1]).all()
    assert -6.01 < db.min() < -5.5 and 5.5 < db.max() < 6.01


def test_noise_has_the_asked_ratio_within_each_length():
    lengths = torch.randint(200, 1000, (200,))
    mask = length_mask(lengths, 1000)
    speech = torch.randn(200, 1000) * torch.rand(200, 1) * mask
    added = augment.add_noise(speech, lengths, torch.randn(300), (10, 20), share=0.5) - speech
    noisy = added.any(1)
    ratios = 20 * (speech.norm(dim=1) / added.norm(dim=1))[noisy].log10()
    assert 80 < noisy.sum() < 120 and not added[~mask].any()
    assert 9.99 < ratios.min() < 11 and 19 < ratios.max() < 20.01


def test_time_warp_keeps_the_order_the_ends_and_the_padding():
    lengths = torch.tensor([0, 1, 2, 7, 60, 200, 200])
    mask = length_mask(lengths, 200)
    ramps = (torch.arange(200.0) * mask)[..., None]
    warped = augment.warp_time(ramps, lengths, 10)
    assert not warped[~mask].any()
    assert 1 < (warped - ramps).abs().max() <= 10.01 and not warped[-1].equal(warped[-2])
    for row, length in zip(warped[1:, :, 0], lengths[1:], strict=True):
        assert (row[:length].diff() > 0).all()
        assert row[0] == 0 and row[length - 1].item() == pytest.approx(int(length) - 1, abs=1e-3)


def test_frequency_warp_moves_every_frame_of_a_row_alike():
    ramps = torch.arange(40.0).expand(50, 3, 40)
    warped = augment.warp_frequency(ramps, 2)
    assert (warped == warped[:, :1]).all() and 1.5 < (warped - ramps).abs().max() <= 2.01


def test_frequency_masks_are_whole_bands_up_to_the_limit():
    zeros = augment.mask_frequencies(torch.ones(500, 3, 80), 1, 27) == 0
    assert (zeros == zeros[:, :1]).all() and zeros.any(0).all()
    assert set(zeros[:, 0].sum(1).tolist()) == set(range(28))


def test_time_masks_adapt_to_each_length():
    lengths = torch.tensor([100, 1000]).repeat(300)
    zeros = augment.mask_times(torch.ones(600, 1000, 2), lengths, 1, 0.05)[..., 0] == 0
    assert not zeros[~length_mask(lengths, 1000)].any()
    assert zeros.sum(1).view(-1, 2).amax(0).tolist() == [5, 50]


@pytest.mark.parametrize("rate", [0.001, 0.1, 0.5])
def test_dropout_drops_its_share_and_keeps_the_mean(rate):
    x = torch.ones(999, 1001, requires_grad=True)
    y = Dropout(rate)(x)
    y.sum().backward()
    assert (y == 0).float().mean().item() == pytest.approx(rate, abs=0.003)
    assert y.mean().item() == pytest.approx(1, abs=0.005) and x.grad.equal(y)
    assert Dropout(rate).eval()(x).equal(x)
