"""Samples that are already in memory."""

from collections.abc import Iterator

import numpy as np

from speechconf.audio.decoder import Chunk, Decoder, chunk_samples
from speechconf.errors import UsageError


class ArrayDecoder(Decoder):
    def __init__(self, audio: object, sample_rate: int | None) -> None:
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
        if samples.ndim == 1:
            samples = samples[:, None]
        elif 0 < samples.shape[0] < samples.shape[1] or samples.shape[1] == 0:
            samples = samples.T
        self._samples = samples
        self.rate = round(sample_rate)
        self.channels = samples.shape[1]
        self.duration_seconds = len(samples) / max(self.rate, 1)

    def chunks(self, start_seconds: float, end_seconds: float) -> Iterator[Chunk]:
        step = chunk_samples(self.rate, self.channels)
        for start in range(0, len(self._samples), step):
            yield Chunk(_as_float(self._samples[start : start + step]), self.rate, start / self.rate)


def _as_float(samples: np.ndarray) -> np.ndarray:
    floats = samples.astype(np.float32, copy=False)
    if samples.dtype.kind != "f":
        floats /= 2 ** (8 * samples.itemsize - 1)
    return floats - 1 if samples.dtype.kind == "u" else floats
