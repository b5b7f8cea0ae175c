"""Turns a batch of waveforms into the augmented features that a model trains on."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from speechconf import audio
from speechconf.errors import DataError
from speechconf.nn import LogMel, augmentation
from speechconf.training.data.fingerprints import file_fingerprint, fingerprint
from speechconf.training.settings import AugmentSettings

_MAX_NOISE_SAMPLES = 1800 * audio.SAMPLE_RATE


class Augmenter:
    def __init__(self, settings: AugmentSettings, device: torch.device) -> None:
        self.settings = settings
        self._noise: Tensor | None = None
        self.noise_fingerprint: str | None = None
        if settings.noise_share:
            noise, self.noise_fingerprint = (
                _recorded_noise(settings.noise) if settings.noise else (_coloured_noise(), None)
            )
            self._noise = torch.from_numpy(noise).to(device)

    def draw_speed(self) -> float:
        """One speed for a whole pass: a speed for each row would pad them all to the slowest."""
        return self.settings.speeds[int(torch.randint(len(self.settings.speeds), ()))]

    def features(self, frontend: LogMel, waveforms: Tensor, lengths: Tensor, speed: float) -> tuple[Tensor, Tensor]:
        """`(batch, samples)` to `(batch, time, mel_bins)` and its lengths, with all that comes before the masks."""
        settings = self.settings
        waveforms, lengths = augmentation.change_speed(waveforms, lengths, speed)
        if self._noise is not None:
            waveforms = augmentation.add_noise(waveforms, lengths, self._noise, settings.snr_db, settings.noise_share)
        if settings.gain_db:
            waveforms = augmentation.change_gain(waveforms, settings.gain_db)
        features, lengths = frontend(waveforms, lengths)
        if settings.time_warp_frames:
            features = augmentation.warp_time(features, lengths, settings.time_warp_frames)
        if settings.frequency_warp_bins:
            features = augmentation.warp_frequency(features, settings.frequency_warp_bins)
        return features, lengths

    def mask(self, features: Tensor, lengths: Tensor, time_masking: float = 1.0) -> Tensor:
        """SpecAugment's masks. `time_masking` multiplies the number of those in time."""
        settings = self.settings
        features = augmentation.mask_frequencies(features, settings.frequency_masks, settings.frequency_mask_bins)
        return augmentation.mask_times(features, lengths, settings.time_masks * time_masking, settings.time_mask_share)


def _recorded_noise(source: Path) -> tuple[np.ndarray, str]:
    """An equal share of each recording, all at one level, and the fingerprint of the files."""
    paths = list(filter(audio.is_audio, audio.files_under(source))) if source.is_dir() else [source]
    seconds = _MAX_NOISE_SAMPLES / max(1, len(paths)) / audio.SAMPLE_RATE
    stretches = [audio.read(audio.Excerpt(path, 0, seconds)) for path in paths]
    if not (stretches := [stretch / stretch.std() for stretch in stretches if len(stretch) and stretch.std() > 0]):
        raise DataError(f"{source} holds no sound. Set augment.noise to a recording of noise, or a folder of them.")
    return np.concatenate(stretches), fingerprint(map(file_fingerprint, paths))


def _coloured_noise() -> np.ndarray:
    """Eight seconds each of noises from white to brown."""
    samples = 8 * audio.SAMPLE_RATE
    hz = np.fft.rfftfreq(samples, 1 / audio.SAMPLE_RATE).clip(min=50)
    slopes = np.linspace(0, 1, 9)[:, None]
    white = np.random.default_rng(0).standard_normal((len(slopes), samples))
    noises = np.fft.irfft(np.fft.rfft(white) * hz**-slopes)
    return (noises / noises.std(axis=1, keepdims=True)).astype(np.float32).ravel()
