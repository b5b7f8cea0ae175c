"""The row that compares the classifier blocks with a BiLSTM."""

import statistics
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from unittest import mock

import torch
from torch import Tensor, nn

from speechconf.nn.model import create_head
from speechconf.training.trainer import Trainer
from tools.benchmark import Results
from tools.benchmark.training import CPU, new_trainer

_SETTINGS = """
data: {batch_seconds: 20}
augment: {gain_db: 15, frequency_mask_bins: 5, time_masks: 2, time_mask_share: 0.1}
optimizer: {learning_rate: 3e-3}
schedule: {warmup_steps: 100}
checkpoints: {every_epochs: 1000}
model: {head: {kind: classifier}}
device: cpu
threads: 1
"""
# The widths give all but the first and the last about as many weights as the BiLSTM.
_BLOCKS = {
    "mean-max": "block: pooling, pooling: mean-max",
    "cnn": "block: cnn, layers: 4, width: 76",
    "mr-cnn": "block: mr-cnn, layers: 4, width: 48",
    "multi-head-mr-cnn": "block: multi-head-mr-cnn, layers: 4, width: 25",
    "conformer": "block: conformer, layers: 2, width: 44, heads: 2",
    "bilstm": "block: pooling",
    "smaller-cnn": "block: cnn, layers: 4, width: 40",
}


class _BiLstm(nn.Module):
    """The last state of each direction. Reversing each row within its length is much faster than packing the rows."""

    def __init__(self, channels: int, _config: object, width: int = 94) -> None:
        super().__init__()
        self.directions = nn.ModuleList(nn.LSTM(channels, width, batch_first=True) for _ in range(2))
        self.output_size = 2 * width
        self.finish = nn.Sequential(nn.LayerNorm(self.output_size), nn.Dropout(0.1))

    def forward(self, x: Tensor, lengths: Tensor) -> Tensor:
        rows = torch.arange(len(x))
        reversed_x = x[rows[:, None], (lengths[:, None] - 1 - torch.arange(x.shape[1])).clamp(min=0)]
        states = [lstm(y)[0][rows, lengths - 1] for lstm, y in zip(self.directions, (x, reversed_x), strict=True)]
        return self.finish(torch.cat(states, -1))


def blocks(data: Path, work: Path, only: Sequence[str] = ("",), epochs: int = 20) -> Results:
    """--data is the Free Spoken Digit Dataset's recordings. Each of three runs holds out a third of the speakers."""
    (config := work / "blocks.yaml").write_text(_SETTINGS)
    clips = [(path, *path.stem.split("_")[:2]) for path in sorted(data.resolve().glob("*.wav"))]
    speakers = sorted({speaker for _, _, speaker in clips})
    for name in [name for name in _BLOCKS if name.startswith(tuple(only))]:
        accuracies = []
        for fold in range(3):
            settings = [f"model.head={{{_BLOCKS[name]}}}", f"seed={fold}", f"schedule.epochs={epochs}"]
            for part, held in {"train": False, "valid": True}.items():
                rows = [f'"{path}",{digit}\n' for path, digit, who in clips if (who in speakers[fold::3]) == held]
                (work / f"{part}.csv").write_text("path,label\n" + "".join(rows))
                settings.append(f"data.{part}={work / part}.csv")
            with _as_bilstm() if name == "bilstm" else nullcontext():
                (trainer := new_trainer(work, str(config), *settings)).run()
            accuracies.append(100 - trainer.validator.run(trainer.learner.average.model).metrics["error"])
        parameters = sum(weight.numel() for weight in trainer.learner.model.parameters())
        result = {"block": name, "accuracy": statistics.fmean(accuracies), "runs": accuracies, "parameters": parameters}
        for mode in "training", "inference":
            ours, bilstm = _head_rtfx(trainer, mode == "training")
            result |= {f"{mode}_rtfx": ours, f"{mode}_over_bilstm": ours / bilstm}
        yield result


def _head_rtfx(trainer: Trainer, training: bool) -> list[float]:
    """Through the head alone, and through a BiLSTM's. They take turns on each batch, whose best CPU time counts."""
    model = trainer.learner.model
    features = [model.frontend(*trainer.load(trainer.sampler.batch(step))[1][0].on(CPU)) for step in range(16)]
    with _as_bilstm():
        heads = [model.head.train(training), create_head(model.config).train(training)]

    def seconds(head: nn.Module, x: Tensor, lengths: Tensor) -> float:
        started = time.process_time()
        with torch.set_grad_enabled(training):
            output = head(x, lengths)
        if training:
            output.sum().backward()
        return time.process_time() - started

    times = torch.tensor([[[seconds(head, *batch) for head in heads] for batch in features] for _ in range(5)])
    return (sum(int(lengths.sum()) for _, lengths in features) / 100 / times.amin(0).sum(0)).tolist()


def _as_bilstm() -> AbstractContextManager[object]:
    return mock.patch("speechconf.nn.pooled.classifier._block", _BiLstm)
