import numpy as np
import pytest

from speechconf.audio import read


def mix(*channels):
    return read(np.stack(channels, axis=1), sample_rate=16_000)


@pytest.mark.parametrize("gains", [(1, 1), (1, -1), (1, 0), (0, 1), (1,) * 8, (0,) * 7 + (1,), (1, -1, 0) * 2])
def test_the_mono_original_comes_back_at_its_level(voice, gains):
    speech = np.r_[np.zeros(24_000, np.float32), voice(seconds=6)]
    np.testing.assert_allclose(mix(*(gain * speech for gain in gains)), speech, atol=1e-6)


def test_opposite_phase_under_noise_and_an_offset(voice, likeness):
    noise = np.random.default_rng(0).normal(0.5, 0.05, (2, 48_000))
    assert abs(likeness(mix(voice() + noise[0], noise[1] - voice()), voice())) > 0.98


def test_both_sides_of_a_call_keep_their_level(voice):
    silence = np.zeros(40_000)
    loud, quiet = np.r_[voice(), silence], np.r_[silence, 0.05 * voice(pitch=700)]
    np.testing.assert_allclose(mix(loud, quiet), loud + quiet, atol=1e-3)


def test_a_change_of_phase_loses_nothing_and_does_not_click(voice):
    speech = voice(seconds=40, pitch=50)[: 32 * 16_000]
    time = np.arange(len(speech)) / 16_000
    # The right channel passes smoothly through zero, once between blocks and once within one.
    mixed = mix(speech, speech * np.clip(5 * (time - 2) * (time - 30), -1, 1))
    for second in (1, 2, 15, 29, 30, 31):
        part = slice(second * 16_000 + 800, second * 16_000 + 15_200)
        assert np.abs(mixed[part]).mean() == pytest.approx(np.abs(speech[part]).mean(), rel=0.02)


def test_a_change_of_weights_does_not_click():
    hum = 0.5 * np.cos(2 * np.pi * 50 * np.arange(64_000) / 16_000)
    joining = hum * np.clip((np.arange(64_000) - 32_000) / 800, 0, 1)
    assert np.abs(np.diff(mix(hum, -joining))).max() < 2 * np.abs(np.diff(hum)).max()
