"""Turns a batch of waveforms into the augmented features that a model trains on."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from speechconf import audio
from speechconf.errors import DataError
from speechconf.nn import LogMel, augmentation
from speechconf.training.data.fingerprints import file_fingerprint, fingerprint
from speechconf.training.settings import USUAL_MASK_BINS, AugmentSettings

_MAX_NOISE_SECONDS = 1800
_ROOMS, _ROOM_TAPS = 500, audio.SAMPLE_RATE


class Augmenter:
    def __init__(self, settings: AugmentSettings, device: torch.device) -> None:
        self.settings = settings
        self._noise = self._rooms = self._lines = torch.empty(0)
        if settings.noise_share:
            self._noise = _tensor(_recorded_noise(settings.noise) if settings.noise else _coloured_noise(), device)
        if settings.reverb_share:
            self._rooms = _tensor(_recorded_rooms(settings.reverb) if settings.reverb else _simulated_rooms(), device)
            self._rooms /= self._rooms.norm(dim=1, keepdim=True)
        if settings.telephone_share:
            self._lines = _tensor(_telephone_bands(), device)
        self.fingerprints = {f"augment.{name}": _fingerprint(getattr(settings, name)) for name in ("noise", "reverb")}

    def draw_speed(self) -> float:
        """One speed for a whole pass: a speed for each row would pad them all to the slowest."""
        return self.settings.speeds[int(torch.randint(len(self.settings.speeds), ()))]

    def features(self, frontend: LogMel, waveforms: Tensor, lengths: Tensor, speed: float) -> tuple[Tensor, Tensor]:
        """`(batch, samples)` to `(batch, time, mel_bins)` and its lengths, with all that comes before the masks."""
        settings = self.settings
        waveforms, lengths = augmentation.change_speed(waveforms, lengths, speed)
        if settings.reverb_share:
            waveforms = augmentation.convolve(waveforms, lengths, self._rooms, settings.reverb_share)
        if settings.noise_share:
            waveforms = augmentation.add_noise(waveforms, lengths, self._noise, settings.snr_db, settings.noise_share)
        if settings.telephone_share:
            waveforms = augmentation.convolve(waveforms, lengths, self._lines, settings.telephone_share)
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
        if (bins := settings.frequency_mask_bins) is None:
            bins = min(USUAL_MASK_BINS, round(features.shape[2] / 3))
        features = augmentation.mask_frequencies(features, settings.frequency_masks, bins)
        return augmentation.mask_times(features, lengths, settings.time_masks * time_masking, settings.time_mask_share)


def _tensor(samples: np.ndarray, device: torch.device) -> Tensor:
    return torch.from_numpy(samples).to(device, torch.float32)


def _recordings(source: Path) -> list[Path]:
    return list(filter(audio.is_audio, audio.files_under(source))) if source.is_dir() else [source]


def _fingerprint(source: Path | None) -> str | None:
    return fingerprint(map(file_fingerprint, _recordings(source))) if source else None


def _sounds(paths: list[Path], seconds: float, source: Path) -> list[np.ndarray]:
    """The start of each recording that is not silent."""
    starts = (audio.read(audio.Excerpt(path, 0, seconds)) for path in paths)
    if not (sounds := [start for start in starts if len(start) and start.std() > 0]):
        raise DataError(f"{source} holds no sound. `augment` takes a recording, or a folder of them.")
    return sounds


def _recorded_noise(source: Path) -> np.ndarray:
    """An equal share of each recording, all at one level."""
    paths = _recordings(source)
    sounds = _sounds(paths, _MAX_NOISE_SECONDS / max(1, len(paths)), source)
    return np.concatenate([sound / sound.std() for sound in sounds])


def _coloured_noise() -> np.ndarray:
    """Eight seconds each of noises from white to brown."""
    samples = 8 * audio.SAMPLE_RATE
    hz = np.fft.rfftfreq(samples, 1 / audio.SAMPLE_RATE).clip(min=50)
    slopes = np.linspace(0, 1, 9)[:, None]
    white = np.random.default_rng(0).standard_normal((len(slopes), samples))
    noises = np.fft.irfft(np.fft.rfft(white) * hz**-slopes)
    return (noises / noises.std(axis=1, keepdims=True)).ravel()


def _recorded_rooms(source: Path) -> np.ndarray:
    """Each response starts at its direct sound, so that the speech is not delayed."""
    paths = _recordings(source)
    sounds = _sounds(paths[:: 1 + len(paths) // _ROOMS], 5, source)
    return np.stack([np.pad(sound, (0, _ROOM_TAPS))[abs(sound).argmax() :][:_ROOM_TAPS] for sound in sounds])


def _simulated_rooms() -> np.ndarray:
    """The direct sound, and then noise that decays by 60 dB in the reverberation time (Polack, 1988)."""
    random, seconds = np.random.default_rng(0), np.arange(_ROOM_TAPS) / audio.SAMPLE_RATE
    reverberation_seconds, direct_db = random.uniform(0.15, 0.9, (_ROOMS, 1)), random.uniform(-6, 12, _ROOMS)
    rooms = random.standard_normal((_ROOMS, _ROOM_TAPS)) * 1000 ** (-seconds / reverberation_seconds)
    rooms[:, 0] = np.linalg.norm(rooms, axis=1) * 10 ** (direct_db / 20)
    return rooms


def _telephone_bands() -> np.ndarray:
    """Band-pass filters. Like audio that was sampled at 8 kHz, they leave nothing at all above 4 kHz."""
    random, taps = np.random.default_rng(0), np.arange(-256, 257)
    edges = 2 / audio.SAMPLE_RATE * random.uniform((100, 3300), (350, 3850), (64, 2)).T[..., None]
    low, high = edges * np.sinc(edges * taps)
    return (high - low) * np.kaiser(len(taps), 13)
