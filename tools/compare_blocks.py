"""Compares the classifier blocks with a BiLSTM, on spoken digits of speakers that training has not heard.

    python tools/compare_blocks.py FSDD/recordings

Each block is trained three times by the one trainer, with the same settings, on one thread. Each run holds out
another two of the six speakers. Speeds are of the block alone, on the same batches, in CPU time.
"""

import argparse
import io
import signal
import statistics
import tempfile
import time
from contextlib import redirect_stderr, suppress
from pathlib import Path

import torch
from torch import nn

from speechconf.cli.pack import pack
from speechconf.corpora import read_corpus
from speechconf.training.data.dataset import TrainingSet
from speechconf.training.group import Group
from speechconf.training.models import create_model, measure_statistics
from speechconf.training.settings_file import read_settings
from speechconf.training.trainer import Trainer

CAP_SECONDS = 90
SETTINGS = """
data: {batch_seconds: 20}
augment: {gain_db: 15, frequency_mask_bins: 5, time_masks: 2, time_mask_share: 0.1}
optimizer: {learning_rate: 3e-3}
schedule: {warmup_steps: 100}
checkpoints: {every_epochs: 1000}
model: {head: {kind: classifier}}
"""
POOLINGS = ["mean", "max", "mean-max", "mean-std", "hierarchical", "attentive", "last"]
# The widths give the convolutions and the Conformer about as many weights as the BiLSTM, apart from the last two.
BLOCKS = {f"Pooling alone: {kind}": f"block: pooling, pooling: {kind}" for kind in POOLINGS} | {
    "CNN, 4 layers": "block: cnn, layers: 4, width: 76",
    "MR-CNN, 4 layers": "block: mr-cnn, layers: 4, width: 48",
    "Multi-head MR-CNN, 4 layers": "block: multi-head-mr-cnn, layers: 4, width: 25",
    "Conformer, last timestep": "block: conformer, layers: 2, width: 44, heads: 2",
    "BiLSTM": "block: pooling",
    "A smaller CNN": "block: cnn, layers: 4, width: 40",
    "A smaller MR-CNN": "block: mr-cnn, layers: 4, width: 16",
}


class BiLstm(nn.Module):
    """The last state of each direction.

    Reversing each row within its length keeps padding out of both, and is much faster than packing the rows.
    """

    def __init__(self, channels: int, width: int = 94) -> None:
        super().__init__()
        self.directions = nn.ModuleList(nn.LSTM(channels, width, batch_first=True) for _ in range(2))
        self.output_size = 2 * width
        self.finish = nn.Sequential(nn.LayerNorm(self.output_size), nn.Dropout(0.1))

    def forward(self, x, lengths):
        rows = torch.arange(len(x))
        reversed_x = x[rows[:, None], (lengths[:, None] - 1 - torch.arange(x.shape[1])).clamp(min=0)]
        states = [lstm(y)[0][rows, lengths - 1] for lstm, y in zip(self.directions, (x, reversed_x), strict=True)]
        return self.finish(torch.cat(states, -1))


def write_folds(recordings: Path, work: Path) -> list[tuple[Path, Path]]:
    rows = [f'"{path.resolve()}",{",".join(path.stem.split("_")[:2])}\n' for path in sorted(recordings.glob("*.wav"))]
    (work / "all.csv").write_text("path,label,speaker\n" + "".join(rows))
    pack(work / "all.csv", work / "packed")
    manifest = work / "packed" / "manifest.jsonl"
    lines = list(zip(manifest.read_text().splitlines(True), read_corpus(manifest), strict=True))
    speakers = sorted({utterance.speaker for _, utterance in lines})
    folds = []
    for fold in range(3):
        paths = manifest.with_name(f"train{fold}.jsonl"), manifest.with_name(f"test{fold}.jsonl")
        for path, held in zip(paths, (False, True), strict=True):
            path.write_text("".join(line for line, one in lines if (one.speaker in speakers[fold::3]) == held))
        folds.append(paths)
    return folds


def create_trainer(name: str, work: Path, train: Path, test: Path, seed: int, epochs: int) -> Trainer:
    overrides = [f"model.head={{{BLOCKS[name]}}}", f"seed={seed}", f"schedule.epochs={epochs}"]
    paths = [f"data.train={train}", f"data.valid={test}", f"output={tempfile.mkdtemp(dir=work)}"]
    settings = read_settings(str(work / "settings.yaml"), overrides + paths)
    valid = read_corpus(test)
    model, task, origin = create_model(settings, valid)
    if name == "BiLSTM":
        model.head.block = BiLstm(model.config.mel_bins)
        model.head.output = nn.Linear(model.head.block.output_size, task.outputs)
    corpus = TrainingSet(read_corpus(train), task, settings.data.max_seconds, max(settings.augment.speeds))
    measure_statistics(model.frontend, corpus)
    return Trainer(settings, model, task, corpus, valid, Group(torch.device("cpu")), False, origin)


def speeds(trainer: Trainer) -> tuple[float, float]:
    """Audio seconds a second through the head: forward and backward, and forward alone."""
    model = trainer.learner.model
    batches = [trainer.load(trainer.sampler.batch(step))[1][0] for step in range(16)]
    features = [model.frontend(*batch.on(torch.device("cpu"))) for batch in batches]
    found = []
    for training in (True, False):
        model.train(training)
        times = []
        for _ in range(4):
            started = time.process_time()
            for x, lengths in features:
                with torch.set_grad_enabled(training):
                    output = model.head(x, lengths)
                if training:
                    output.sum().backward()
            times.append(time.process_time() - started)
        found.append(sum(int(lengths.sum()) for _, lengths in features) / 100 / min(times))
    return found[0], found[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("recordings", type=Path)
    parser.add_argument("--epochs", type=int, default=20)
    parser.add_argument("--blocks", nargs="+", choices=BLOCKS, default=list(BLOCKS))
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    # The trainer saves and stops on SIGTERM.
    signal.signal(signal.SIGPROF, lambda *_: signal.raise_signal(signal.SIGTERM))

    print("| Block | Accuracy (%) | Its three runs | Parameters | Longest run (s) | Training | Inference |")
    print("|---" * 7 + "|")
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        (work / "settings.yaml").write_text(SETTINGS)
        folds = write_folds(arguments.recordings, work)
        for name in arguments.blocks:
            accuracies, seconds = [], []
            for seed, (train, test) in enumerate(folds):
                trainer = create_trainer(name, work, train, test, seed, arguments.epochs)
                started = time.process_time()
                signal.setitimer(signal.ITIMER_PROF, CAP_SECONDS)
                with redirect_stderr(io.StringIO()), suppress(SystemExit):
                    trainer.run()
                signal.setitimer(signal.ITIMER_PROF, 0)
                seconds.append(time.process_time() - started)
                accuracies.append(100 - trainer.validator.run(trainer.learner.average.model).metrics["error"])
            count = sum(weight.numel() for weight in trainer.learner.model.parameters())
            cells = [name, f"{statistics.fmean(accuracies):.1f}", ", ".join(f"{one:.1f}" for one in accuracies)]
            cells += [f"{figure:,.0f}" for figure in (count, max(seconds), *speeds(trainer))]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
