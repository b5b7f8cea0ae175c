"""Waveforms to normalised log-mel features."""

import numpy as np
import torch
from torch import Tensor, nn

from speechconf.audio import SAMPLE_RATE
from speechconf.config import HOP_SAMPLES, Statistics
from speechconf.nn.masks import length_mask, zero_padding

WINDOW_SAMPLES = 400
FFT_SAMPLES = 512
PREEMPHASIS = 0.97


def mel_filterbank(mel_bins: int) -> np.ndarray:
    """Triangles of equal area on Slaney's mel scale, from 0 Hz to half the rate: `(FFT bins, mel_bins)`."""
    # The scale is linear up to 1 kHz, which is 15 mels, and then rises 27 mels for each factor of 6.4.
    top_mels = 15 + 27 * np.log(SAMPLE_RATE / 2 / 1000) / np.log(6.4)
    mels = np.linspace(0, top_mels, mel_bins + 2)
    edges_hz = np.where(mels < 15, mels * 1000 / 15, 1000 * 6.4 ** ((mels - 15) / 27))
    low, peak, high = edges_hz[:-2], edges_hz[1:-1], edges_hz[2:]
    hz = np.fft.rfftfreq(FFT_SAMPLES, 1 / SAMPLE_RATE)[:, None]
    triangles = np.minimum((hz - low) / (peak - low), (high - hz) / (high - peak)).clip(min=0)
    return (triangles * 2 / (high - low)).astype(np.float32)


class PowerSpectrum(nn.Module):
    window: Tensor

    def __init__(self) -> None:
        super().__init__()
        # The window and the filterbank are not stored, so they must be real even in a model built on the meta device.
        window = torch.hann_window(WINDOW_SAMPLES, periodic=False, device="cpu")
        self.register_buffer("window", window, persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        """`(batch, samples)` to `(batch, frames, FFT bins)`, with no padding."""
        spectrum = torch.stft(
            x, FFT_SAMPLES, HOP_SAMPLES, WINDOW_SAMPLES, self.window, center=False, return_complex=True
        )
        parts = torch.view_as_real(spectrum.transpose(1, 2))
        return parts[..., 0].square() + parts[..., 1].square()


class LogMel(nn.Module):
    """Log-mel energies every 10 ms, each bin normalised over its own utterance. Keep it in float32.

    With `corpus` statistics the buffers `mean` and `deviation`, both `(mel_bins,)`, normalise instead. They start
    as 0 and 1, so a new frontend gives the raw energies from which to measure them.
    """

    filterbank: Tensor
    mean: Tensor
    deviation: Tensor

    def __init__(self, mel_bins: int = 80, statistics: Statistics = "utterance") -> None:
        super().__init__()
        self.statistics = statistics
        if statistics == "corpus":
            self.register_buffer("mean", torch.zeros(mel_bins))
            self.register_buffer("deviation", torch.ones(mel_bins))
        self.spectrum: nn.Module = PowerSpectrum()
        self.register_buffer("filterbank", torch.from_numpy(mel_filterbank(mel_bins)), persistent=False)

    def forward(self, waveforms: Tensor, lengths: Tensor | None = None) -> tuple[Tensor, Tensor | None]:
        """`(batch, samples)` at 16 kHz to `(batch, samples // 160, mel_bins)` and its lengths."""
        x = waveforms - PREEMPHASIS * nn.functional.pad(waveforms[:, :-1], (1, 0))
        x = zero_padding(x, length_mask(lengths, x.shape[1]))
        # Frames are centred on multiples of the hop. One hop less on the right drops the incomplete last one.
        power = self.spectrum(nn.functional.pad(x, (FFT_SAMPLES // 2, FFT_SAMPLES // 2 - HOP_SAMPLES)))
        features = torch.log(power @ self.filterbank + 2.0**-24)
        lengths = None if lengths is None else lengths // HOP_SAMPLES
        mask = length_mask(lengths, features.shape[1])
        if self.statistics == "corpus":
            # A bin above the band of a whole corpus may never have varied.
            return zero_padding((features - self.mean) / self.deviation.clamp(min=1e-2), mask), lengths
        return _normalize(features, mask), lengths


def _normalize(x: Tensor, mask: Tensor | None) -> Tensor:
    frames = zero_padding(torch.ones_like(x[..., :1]), mask).sum(1, keepdim=True)
    mean = zero_padding(x, mask).sum(1, keepdim=True) / frames.clamp(min=1)
    centred = zero_padding(x - mean, mask)
    variance = centred.square().sum(1, keepdim=True) / (frames - 1).clamp(min=1)
    return centred / (variance.sqrt() + 1e-5)
