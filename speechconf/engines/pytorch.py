"""The PyTorch engine, on a CPU or CUDA, in float32 or bfloat16."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from speechconf.audio import SAMPLE_RATE
from speechconf.engines.protocol import MAX_SAMPLES
from speechconf.nn import SpeechModel, TdtHead
from speechconf.nn.folding import fold


class TorchEngine:
    """Runs a float32 model, which it folds, casts and moves in place."""

    workers = 1

    def __init__(self, model: SpeechModel, device: torch.device, dtype: torch.dtype) -> None:
        self._device = device
        self._model = fold(model, MAX_SAMPLES)
        # The frontend needs the precision, and so does the head: its logits are large and close together.
        if model.encoder is None:
            dtype = torch.float32
        else:
            model.encoder.to(dtype)
        self.description = f"PyTorch, {str(dtype).removeprefix('torch.')}, {device}"
        model.to(device)
        self._padded_samples = (600 if device.type == "cuda" else 60) * SAMPLE_RATE
        # Several padded batches' worth, so that each can be made of similar lengths.
        self.batch_samples = 4 * self._padded_samples

    @torch.inference_mode()
    def encode(self, waveforms: Sequence[np.ndarray], *, alone: bool = False) -> list[np.ndarray]:
        outputs = {}
        for group in self._groups([len(waveform) for waveform in waveforms]):
            lengths = [len(waveforms[index]) for index in group]
            padded = np.zeros((len(group), lengths[0]), np.float32)
            for row, index in enumerate(group):
                padded[row, : lengths[row]] = waveforms[index]
            samples = self._tensor(np.array(lengths)) if len(group) > 1 else None
            # By default cuDNN would round the inputs of float32 convolutions to 10 bits.
            with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
                batch, frames = self._model(self._tensor(padded), samples)
            ends = [None] if frames is None else frames.tolist()
            for index, output, end in zip(group, batch.cpu().numpy(), ends, strict=True):
                outputs[index] = output[:end]
        return [outputs[index] for index in range(len(waveforms))]

    def predict(self, tokens: np.ndarray, state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        assert isinstance(self._model.head, TdtHead)
        return self._step(self._model.head.predictor, tokens, state)

    def joint(self, frames: np.ndarray, predictions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        assert isinstance(self._model.head, TdtHead)
        return self._step(self._model.head.joint, frames, predictions)

    @torch.inference_mode()
    def _step(self, module: torch.nn.Module, a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        first, second = module(self._tensor(a), self._tensor(b))
        return first.cpu().numpy(), second.cpu().numpy()

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self._device)

    def _groups(self, lengths: Sequence[int]) -> Iterator[list[int]]:
        """Indices, longest first, in batches of bounded size in which no row is mostly padding."""
        shortest_share = 0.5 if self._device.type == "cuda" else 0.85
        group: list[int] = []
        for index in sorted(range(len(lengths)), key=lambda index: -lengths[index]):
            widest = lengths[group[0]] if group else 0
            if (len(group) + 1) * widest > self._padded_samples or lengths[index] < shortest_share * widest:
                yield group
                group = []
            group.append(index)
        if group:
            yield group
