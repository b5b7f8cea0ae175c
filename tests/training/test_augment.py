import numpy as np
import pytest
import soundfile
import torch

from speechconf.errors import DataError
from speechconf.training.data.augment import Augmenter
from speechconf.training.settings import AugmentSettings

RATE = 16000


def augmenter(**settings):
    return Augmenter(AugmentSettings(**settings), torch.device("cpu"))


def augmented(waveforms, length=RATE, **settings):
    torch.manual_seed(0)
    lengths = torch.full((len(waveforms),), length)
    return augmenter(**settings).features(lambda *batch: batch, waveforms, lengths, 1.0)[0]


def clicks(rows):
    return torch.eye(1, RATE).repeat(rows, 1)


def test_a_share_of_the_rows_reverberate_with_no_delay_or_change_of_level():
    rows = augmented(clicks(100), 15000, reverb_share=0.5)
    changed = rows[rows[:, 1:].any(1)]
    assert 35 < len(changed) < 65 and len(changed[:, 0].unique()) > 30
    assert not rows[:, 15000:].any() and not rows.argmax(1).any()
    assert rows.norm(dim=1) == pytest.approx(1, abs=1e-3)
    assert (changed[:, 1:800].norm(dim=1) > 4 * changed[:, 4000:4800].norm(dim=1)).all()


def test_the_telephone_band_keeps_its_middle_and_nothing_above_4_khz():
    gains = torch.fft.rfft(augmented(clicks(20), telephone_share=1.0)).abs()
    assert gains[:, 500:3150] == pytest.approx(1, abs=1e-3)
    assert gains[:, 4000:].max() < 1e-5 and gains[:, 0].max() < 0.01


def test_a_recorded_response_starts_at_its_direct_sound_and_is_fingerprinted(tmp_path):
    soundfile.write(tmp_path / "room.wav", np.array([0] * 300 + [0.4, 0, 0.3] + [0] * 300), RATE)
    row = augmented(clicks(1), reverb_share=1.0, reverb=tmp_path)[0]
    assert row[:4] == pytest.approx([0.8, 0, 0.6, 0], abs=1e-3)
    before = augmenter(reverb_share=1.0, reverb=tmp_path).fingerprints
    soundfile.write(tmp_path / "room.wav", np.array([0.4, 0.2] * 300), RATE)
    assert augmenter(reverb_share=1.0, reverb=tmp_path).fingerprints["augment.reverb"] != before["augment.reverb"]


def test_a_folder_without_responses_is_refused(tmp_path):
    with pytest.raises(DataError, match="holds no sound"):
        augmenter(reverb_share=1.0, reverb=tmp_path)
