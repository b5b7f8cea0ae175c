"""The PyTorch engine, on a CPU or CUDA. `docs/gpu.md` explains its fast paths."""

import math
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from speechconf.audio import SAMPLE_RATE
from speechconf.config import TdtConfig
from speechconf.engines.choice import FAST_VARIABLE, is_out_of_memory
from speechconf.engines.device.padding import Uploader, similar_lengths
from speechconf.engines.device.replay import Function, Replayed
from speechconf.engines.device.tdt import GreedyTdt
from speechconf.engines.protocol import MAX_SAMPLES
from speechconf.errors import UsageError
from speechconf.nn import SpeechModel, TdtHead
from speechconf.nn.compiling import compile_blocks
from speechconf.nn.folding import fold
from speechconf.nn.precision import narrow_encoder
from speechconf.results import Token
from speechconf.search.ctc import ctc_tokens

# One worker turns its tokens into words while the other has the GPU.
GPU_WORKERS = 2
# Decoding a file and its spectrum take about a millisecond a clip, nearly all of it without the GIL.
GPU_READERS = 8
GPU_BATCH_SAMPLES = 4800 * SAMPLE_RATE
# Compiling takes some 20 s and saves some 30%, so by now it would have paid for itself.
COMPILE_AFTER_SECONDS = 70.0
# A lone clip is padded to a multiple of this, which leaves 20 shapes to record.
_GRAPH_SAMPLES = 2 * SAMPLE_RATE
# Not cuDNN's, which builds a kernel for each new shape.
_ATTENTION = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


@contextmanager
def without_tf32() -> Iterator[None]:
    """By default cuDNN rounds the inputs of float32 convolutions to 10 bits.

    `cudnn.flags` would fail in a program that has set `fp32_precision`, since it reads the older setting.
    """
    convolutions = torch.backends.cudnn.conv  # type: ignore[attr-defined]
    before, convolutions.fp32_precision = convolutions.fp32_precision, "ieee"
    try:
        yield
    finally:
        convolutions.fp32_precision = before


class TorchEngine:
    """Runs a float32 model, which it folds, casts and moves in place. `dtype` is that of the encoder's products."""

    def __init__(
        self,
        model: SpeechModel,
        device: torch.device,
        dtype: torch.dtype,
        fast: frozenset[str] = frozenset(),
        compile_after_seconds: float = COMPILE_AFTER_SECONDS,
    ) -> None:
        self._device, self._lock = device, threading.Lock()
        self._model = fold(model, MAX_SAMPLES)
        # The frontend needs the precision, and so does the head: its logits are large and close together.
        self._dtype = torch.float32 if model.encoder is None else dtype
        try:
            if model.encoder is not None:
                narrow_encoder(model.encoder, device, dtype)
            model.to(device)
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            raise UsageError(f"{device} has no room for the model. Free its memory, or use --device cpu.") from None
        if "kernels" in fast:
            from speechconf.nn.kernels import use_kernels

            use_kernels(model)
        paths = sorted(fast - {"float16", "fp8"})
        self.description = ", ".join(["PyTorch", str(self._dtype).removeprefix("torch."), str(device), *paths])

        on_gpu = device.type == "cuda"
        self.workers = GPU_WORKERS if on_gpu else 1
        self.readers = GPU_READERS if on_gpu else 0
        # Many padded batches' worth, so that each can be made of similar lengths.
        self.batch_samples = GPU_BATCH_SAMPLES if on_gpu else 240 * SAMPLE_RATE
        self._padded_samples = (600 if on_gpu else 60) * SAMPLE_RATE
        self._padding_samples = (15 if on_gpu else 2) * SAMPLE_RATE
        self._upload = Uploader(device, own_stream="streams" in fast)
        self._replayed: Function | None = Replayed(self._from_features) if "graphs" in fast else None
        self._seconds_to_compile = compile_after_seconds if "compile" in fast else math.inf
        self._samples_before_compiling, self._samples_left = 0, math.inf
        self._graphs = "graphs" in fast
        self._tdt: GreedyTdt | None = None

    def expect(self, seconds: float | None) -> None:
        self._samples_left = math.inf if seconds is None else seconds * SAMPLE_RATE

    def encode(self, waveforms: Sequence[np.ndarray], *, alone: bool = False) -> list[np.ndarray]:
        return self._within_memory(lambda part: self._outputs(part, lambda batch: batch.cpu().numpy()), waveforms)

    def greedy_ctc(self, waveforms: Sequence[np.ndarray], blank: int) -> list[list[Token]]:
        return [ctc_tokens(*path, blank) for path in self._within_memory(self._best_paths, waveforms)]

    def greedy_tdt(self, waveforms: Sequence[np.ndarray], config: TdtConfig) -> list[list[Token]]:
        def decode(part: Sequence[np.ndarray]) -> list[list[Token]]:
            self._tdt = self._tdt or GreedyTdt(cast(TdtHead, self._model.head), config, self._device, self._graphs)
            return self._tdt(self._outputs(part, lambda batch: batch))

        return self._within_memory(decode, waveforms)

    def predict(self, tokens: np.ndarray, state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._step("predictor", tokens, state)

    def joint(self, frames: np.ndarray, predictions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._step("joint", frames, predictions)

    @torch.inference_mode()
    def _step(self, name: str, a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        module = self._model.head.get_submodule(name)
        first, second = module(torch.from_numpy(a).to(self._device), torch.from_numpy(b).to(self._device))
        return first.cpu().numpy(), second.cpu().numpy()

    def _best_paths(self, waveforms: Sequence[np.ndarray]) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each frame's best id and its log-probability. They travel as one tensor: float32 holds any id exactly."""
        paths = self._outputs(waveforms, lambda batch: torch.stack(batch.max(-1), dim=-1))
        arrays = np.split(torch.cat(paths).cpu().numpy(), np.cumsum([len(path) for path in paths])[:-1])
        return [(array[:, 1].astype(np.int64), array[:, 0]) for array in arrays]

    def _outputs(self, waveforms: Sequence[np.ndarray], keep: Callable[[Tensor], Any]) -> list[Any]:
        """The real frames of what `keep` makes of the head's output. All batches are queued before the first wait."""
        order, rows, lengths = [], [], []
        for group in similar_lengths(list(map(len, waveforms)), self._padded_samples, self._padding_samples):
            batch, frames = self._forward([waveforms[index] for index in group])
            if self._dtype == torch.float16 and not batch.isfinite().all():
                raise UsageError(f"This model overflows float16. Take float16 out of {FAST_VARIABLE}.")
            order += group
            rows += list(keep(batch))
            lengths.append(frames)
        ends = torch.cat(lengths).tolist()
        return [rows[place][: ends[place]] for place in np.argsort(order)]

    def _forward(self, waveforms: Sequence[np.ndarray]) -> Sequence[Tensor]:
        width, run = len(waveforms[0]), self._from_features
        if self._replayed and len(waveforms) == 1:
            # The frontend stays outside: a graph would hold on to an FFT plan that torch's cache may free.
            width, run = math.ceil(width / _GRAPH_SAMPLES) * _GRAPH_SAMPLES, self._replayed
        return run(*self._model.frontend(*self._upload(waveforms, width)))

    def _from_features(self, features: Tensor, lengths: Tensor) -> Any:
        return self._model.from_features(features, lengths)

    def _within_memory[T](self, work: Callable[[Sequence[np.ndarray]], list[T]], part: Sequence[np.ndarray]) -> list[T]:
        """`work(part)`, or where memory runs out that of its halves, with smaller batches from then on."""
        if not len(part):
            return []
        try:
            with self._exclusive(sum(map(len, part))):
                return work(part)
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
        # Outside the handler, whose traceback would keep the failed batch's tensors alive.
        if len(part) == 1:
            raise UsageError(f"{self._device} is out of memory for {len(part[0]) / SAMPLE_RATE:.1f} s of audio.")
        self._padded_samples = min(self._padded_samples, len(part) * max(map(len, part))) // 2
        half = len(part) // 2
        return self._within_memory(work, part[:half]) + self._within_memory(work, part[half:])

    @contextmanager
    def _exclusive(self, samples: int) -> Iterator[None]:
        """One thread at a time has the device, since the graphs' inputs and these settings are shared."""
        with (
            self._lock,
            torch.inference_mode(),
            torch.cuda.device(self._device if self._device.type == "cuda" else -1),
            without_tf32() if self._dtype == torch.float32 else nullcontext(),
            sdpa_kernel(_ATTENTION),
        ):
            # It pays only if as much audio is left as the wait for it got through.
            if self._seconds_to_compile <= 0 and self._samples_left >= self._samples_before_compiling:
                self._compile()
            started = time.monotonic()
            yield
            self._samples_left -= samples
            if self._seconds_to_compile > 0:
                self._samples_before_compiling += samples
                self._seconds_to_compile -= time.monotonic() - started

    def _compile(self) -> None:
        self._seconds_to_compile = math.inf
        if self._model.encoder:
            compile_blocks(self._model.encoder)
        if self._replayed:  # Those so far hold the plain kernels.
            self._replayed = Replayed(self._from_features)
