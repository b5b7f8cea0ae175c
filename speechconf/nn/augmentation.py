"""Random changes to a padded batch, on the batch's device and with no loop over utterances."""

import math
from fractions import Fraction

import torch
from torch import Tensor

from speechconf.nn.masks import length_mask, zero_padding

_FFT_BLOCK_SAMPLES = 256


def change_speed(waveforms: Tensor, lengths: Tensor, speed: float) -> tuple[Tensor, Tensor]:
    """Play `(batch, samples)` `speed` times as fast, pitch included. The speed is taken to a hundredth."""
    faster, slower = Fraction(round(speed * 100), 100).as_integer_ratio()
    if faster == slower:
        return waveforms, lengths
    # Reading a spectrum back at another size is band-limited resampling. Whole blocks keep the sizes few and fast.
    blocks = (waveforms.shape[1] // (faster * _FFT_BLOCK_SAMPLES) + 1) * _FFT_BLOCK_SAMPLES
    spectrum = torch.fft.rfft(waveforms, blocks * faster, norm="forward")
    played = torch.fft.irfft(spectrum, blocks * slower, norm="forward")
    return played[:, : waveforms.shape[1] * slower // faster], lengths * slower // faster


def change_gain(waveforms: Tensor, max_db: float) -> Tensor:
    """Make each row of `(batch, samples)` up to `max_db` louder or quieter."""
    return waveforms * 10 ** (torch.empty_like(waveforms[:, :1]).uniform_(-max_db, max_db) / 20)


def add_noise(waveforms: Tensor, lengths: Tensor, noise: Tensor, snr_db: tuple[float, float], share: float) -> Tensor:
    """Add a random stretch of the 1-D `noise` to about `share` of the rows, each at its own signal-to-noise ratio."""
    rows, samples = waveforms.shape
    if len(noise) < 2 * samples:
        noise = noise.repeat(-(-2 * samples // len(noise)))
    stretches = noise.unfold(0, samples, 1)[torch.randint(len(noise) - samples + 1, (rows,), device=noise.device)]
    mask = length_mask(lengths, samples)
    stretches = zero_padding(stretches, mask)
    level = zero_padding(waveforms, mask).norm(dim=1) / stretches.norm(dim=1).clamp(min=1e-10)
    level = level * 10 ** (-torch.empty_like(level).uniform_(*snr_db) / 20) * (torch.rand_like(level) < share)
    return waveforms + level[:, None] * stretches


def convolve(waveforms: Tensor, lengths: Tensor, responses: Tensor, share: float) -> Tensor:
    """Pass about `share` of the rows through one of the `(count, taps)` impulse responses each. Lengths stay."""
    from torchaudio.functional import fftconvolve  # It does not import beside every build of torch.

    rows, samples = waveforms.shape
    chosen = responses[torch.randint(len(responses), (rows,), device=responses.device)]
    # Whole blocks keep the sizes of the transform few and fast.
    padding = -(samples + chosen.shape[1] - 1) % (32 * _FFT_BLOCK_SAMPLES)
    changed = fftconvolve(torch.nn.functional.pad(waveforms, (0, padding)), chosen)[:, :samples]
    changed = zero_padding(changed, length_mask(lengths, samples))
    return changed.where(torch.rand_like(waveforms[:, :1]) < share, waveforms)


def warp_time(features: Tensor, lengths: Tensor, max_frames: int) -> Tensor:
    """Move one point of each utterance by up to `max_frames`, and stretch both sides to follow.

    `features` is `(batch, time, bins)`. A short utterance moves by at most a sixth of its length.
    """
    last = (lengths[:, None] - 1).clamp(min=0).float()
    reach = (last / 6).clamp(max=max_frames)
    source = 2 * reach + torch.rand_like(last) * (last - 4 * reach)
    target = source + (2 * torch.rand_like(last) - 1) * reach
    frames = torch.arange(features.shape[1], device=features.device)
    before = frames * source / target.clamp(min=1e-3)
    after = source + (frames - target) * (last - source) / (last - target).clamp(min=1e-3)
    position = torch.where(frames < target, before, after).minimum(last)
    rows = torch.arange(len(features), device=features.device)[:, None]
    low, high = features[rows, position.floor().long()], features[rows, position.ceil().long()]
    return zero_padding(low.lerp(high, position.frac()[..., None]), length_mask(lengths, features.shape[1]))


def warp_frequency(features: Tensor, max_bins: int) -> Tensor:
    """The same across the bins, which moves the formants as another vocal tract would."""
    return warp_time(features.mT, torch.full_like(features[:, 0, 0], features.shape[2]).long(), max_bins).mT


def mask_frequencies(features: Tensor, count: int, max_bins: int) -> Tensor:
    """Zero `count` bands of each utterance in `(batch, time, bins)`."""
    bins = torch.full_like(features[:, 0, :1], features.shape[2])
    return features * _outside_spans(features.shape[2], bins, bins.clamp(max=max_bins), count)[:, None, :]


def mask_times(features: Tensor, lengths: Tensor, count: float, max_share: float) -> Tensor:
    """Zero `count` stretches of each utterance in `(batch, time, bins)`, each up to `max_share` of its length."""
    frames = lengths[:, None].to(features.dtype)
    return features * _outside_spans(features.shape[1], frames, frames * max_share, math.ceil(count))[:, :, None]


def _outside_spans(size: int, extents: Tensor, max_widths: Tensor, count: int) -> Tensor:
    """`(batch, size)`, false within `count` random spans that lie inside each row's `(batch, 1)` extent."""
    draws = torch.rand(2, len(extents), count, device=extents.device)
    widths = (draws[0] * max_widths).round()
    starts = (draws[1] * (extents - widths + 1)).floor()
    offsets = torch.arange(size, device=extents.device) - starts[..., None]
    return ~((offsets >= 0) & (offsets < widths[..., None])).any(1)
