"""Samples that are already in memory."""

from collections.abc import Iterator

import numpy as np

from speechconf.audio.decoder import MAX_CHANNELS, Chunk, Decoder, Surround, chunk_samples
from speechconf.audio.mixing import is_bass
from speechconf.errors import UsageError

_BATCH_ADVICE = (
    "An array is one recording: give separate clips to transcribe_many, as a list of 1-D arrays. "
    "If the rows are channels, transpose the array to (samples, channels)"
)
# The clips of a batch all start at once, so the first seconds show it.
_EXAMINED_SECONDS = 8
_FRAME_SECONDS = 0.1
_MAX_MICROPHONE_DELAY_SECONDS = 0.05
# In standard deviations of the whitened cross-correlation of unrelated noise.
_MIN_RELATED_PEAK = 12
_MIN_LOUDNESS_CORRELATION = 0.8


class ArrayDecoder(Decoder):
    def __init__(self, audio: object, sample_rate: int | None, *, is_time_first: bool = False) -> None:
        try:
            samples = np.asarray(audio)
        except (TypeError, ValueError, RuntimeError) as error:
            raise UsageError(f"The audio cannot be made into a NumPy array: {error}") from error
        if samples.ndim not in (1, 2):
            raise UsageError(
                "Audio is a path, a binary file (wrap bytes in io.BytesIO) or an array of 1 or 2 dimensions, "
                f"not {type(audio).__name__} of shape {samples.shape}"
            )
        # Python's integers become int64, which says nothing of their full scale.
        if samples.dtype.kind != "f" and samples.dtype.name not in ("int8", "uint8", "int16", "int32"):
            raise UsageError(f"Samples are floats, int8, uint8, int16 or int32, not {samples.dtype}")
        if sample_rate is None:
            raise UsageError("An array does not say how fast it was sampled: pass sample_rate= in Hz")
        self._may_be_batch = not is_time_first and samples.ndim == 2 and 1 < samples.shape[0] < samples.shape[1]
        if self._may_be_batch and len(samples) > MAX_CHANNELS:
            raise UsageError(f"An array of shape {samples.shape} has over {MAX_CHANNELS} channels. {_BATCH_ADVICE}")
        if samples.ndim == 1:
            samples = samples[:, None]
        elif (0 < samples.shape[0] < samples.shape[1] and not is_time_first) or samples.shape[1] == 0:
            samples = samples.T
        self._samples = samples
        self.rate = round(sample_rate)
        self.channels = samples.shape[1]
        self.duration_seconds = len(samples) / max(self.rate, 1)

    def check_not_batch(self) -> None:
        """Refuse to mix an array whose rows seem to be separate clips."""
        if not self._may_be_batch:
            return
        with np.errstate(all="ignore"):  # Samples that are not numbers get their own message later.
            if _is_batch(self._samples.T, self.rate):
                raise UsageError(
                    f"The rows of this array of shape {self._samples.T.shape} hold unrelated sounds at the same time, "
                    f"so it may be (batch, samples). {_BATCH_ADVICE}"
                )

    def chunks(self, start_seconds: float, end_seconds: float) -> Iterator[Chunk]:
        step = chunk_samples(self.rate, self.channels)
        for start in range(0, len(self._samples), step):
            yield Chunk(_as_float(self._samples[start : start + step]), self.rate, start / self.rate)


def _is_batch(rows: np.ndarray, rate: int) -> bool:
    """Microphones in one room pick up the same sound, and the sides of a call take turns. Clips do neither."""
    frame = round(_FRAME_SECONDS * rate)
    # Two rows are stereo, whatever they hold, unless one is padded.
    if len(rows) == 2 and rows[:, -frame:].any(axis=1).sum() != 1:
        return False
    if not (frames := min(rows.shape[1], _EXAMINED_SECONDS * rate) // frame):
        return False
    start = _as_float(rows[:, : frames * frame])
    if (surround := Surround.usual(len(rows))) and is_bass(start[surround.lfe], rate):
        return False
    energies = start.reshape(len(rows), frames, frame).var(axis=2)
    peaks = energies.max(axis=1)
    # Silence and steady noise are not clips.
    varying = np.flatnonzero((peaks > 10 * energies.min(axis=1)) & (peaks > 1e-4 * peaks.max()))
    if len(varying) < 2:
        return False
    active = energies[varying] > 0.01 * peaks[varying, None]
    overlapped = (active & (active.sum(axis=0) > 1)).sum(axis=1) / active.sum(axis=1)
    if np.median(overlapped) <= 0.5:
        return False
    related = _related_to_next(start[varying], rate)
    if frames * _FRAME_SECONDS > 1:  # Far microphones share little of their waveform, but much of their loudness.
        related |= np.corrcoef(np.sqrt(energies[varying])).diagonal(1) > _MIN_LOUDNESS_CORRELATION
    return bool(related.mean() <= 1 / 3)


def _related_to_next(rows: np.ndarray, rate: int) -> np.ndarray:
    """Whether each row but the last has the next one's sound at some short delay, by GCC-PHAT."""
    length = rows.shape[1]
    spectra = np.fft.rfft(rows * np.hanning(length).astype(np.float32))
    spectra /= np.maximum(np.abs(spectra), 1e-20)
    correlations = np.fft.irfft(spectra[:-1] * spectra[1:].conj(), length)
    delay = round(_MAX_MICROPHONE_DELAY_SECONDS * rate)
    return np.abs(correlations[:, np.arange(-delay, delay)]).max(axis=1) > _MIN_RELATED_PEAK / np.sqrt(length)


def _as_float(samples: np.ndarray) -> np.ndarray:
    floats = samples.astype(np.float32, copy=False)
    if samples.dtype.kind != "f":
        floats /= 2 ** (8 * samples.itemsize - 1)
    return floats - 1 if samples.dtype.kind == "u" else floats
