"""Audio seconds per second in a training step on a CPU: speechconf, and NeMo with a model of the same shape.

    python tools/benchmark_training.py LibriSpeech/train-clean-5 --nemo ~/nemo/bin/python

Both sides start from random weights, get the same batches, and take each step in turn: features, SpecAugment,
dropout of 0.1, the CTC loss over 1,024 tokens, clipping and the fused AdamW. Ours also keeps its running average.
NeMo's step is taken without Lightning around it, in each precision, with and without its option `use_pytorch_sdpa`.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

from speechconf.audio import SAMPLE_RATE
from speechconf.config import EncoderConfig
from speechconf.corpora import read_corpus
from speechconf.text.tokenizer_training import train_tokenizer
from speechconf.training.group import Group
from speechconf.training.run import create_trainer, set_up_process
from speechconf.training.settings import PRESETS
from speechconf.training.settings_file import read_settings

WARM_STEPS = 2
CPU = torch.device("cpu")


class Nemo:
    """A process of `nemo_peer.py`. It answers on a pipe of its own, since NeMo logs to standard output."""

    def __init__(self, python: str, encoder: EncoderConfig, sdpa: bool) -> None:
        shape = {
            "n_layers": encoder.layers,
            "d_model": encoder.width,
            "n_heads": encoder.heads,
            "conv_kernel_size": encoder.kernel_size,
            "conv_norm_type": f"{encoder.conv_norm}_norm",
            "subsampling": "striding" if encoder.subsampling == "conv4" else "dw_striding",
            "subsampling_factor": 4 if encoder.subsampling == "conv4" else 8,
            "subsampling_conv_channels": encoder.subsampling_channels,
            "dropout_att": encoder.dropout,
            "dropout_emb": 0.0,
            "use_pytorch_sdpa": sdpa,
        }
        ours, theirs = os.pipe()
        script = Path(__file__).with_name("nemo_peer.py")
        command = [python, script, json.dumps(shape), str(torch.get_num_threads()), str(theirs)]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=2, pass_fds=[theirs], text=True)
        os.close(theirs)
        self.answers = os.fdopen(ours)
        self.parameters = int(self.answers.readline())

    def step(self, batch: Path, bfloat16: bool) -> float:
        print(json.dumps([str(batch), bfloat16]), file=self.process.stdin, flush=True)
        return float(self.answers.readline())


def our_trainer(args: argparse.Namespace, folder: Path):
    tokenizer = train_tokenizer((utterance.text for utterance in read_corpus(args.corpus)), size=1024)
    (path := folder / "tokenizer.model").write_bytes(bytes(tokenizer))
    changes = [f"data.{name}={args.corpus}" for name in ("train", "valid")]
    changes += [f"data.tokenizer={path}", f"data.batch_seconds={args.batch_seconds}", f"output={folder}", "device=cpu"]
    settings = read_settings(
        args.preset, [*changes, "augment.speeds=[1]", "loss.intermediate=0", "optimizer.kind=adamw"]
    )
    set_up_process(settings)
    return create_trainer(settings, Group(CPU))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--nemo", required=True, metavar="PYTHON", help="the interpreter of an environment with NeMo")
    parser.add_argument("--preset", choices=PRESETS, default="conformer-s")
    parser.add_argument("--steps", type=int, default=8)
    parser.add_argument("--batch-seconds", type=float, default=120)
    args = parser.parse_args()
    # Before ours sets up its own process, which NeMo's would inherit.
    peers = {
        "NeMo": Nemo(args.nemo, PRESETS[args.preset], False),
        "NeMo, SDPA": Nemo(args.nemo, PRESETS[args.preset], True),
    }
    rows, audio_seconds = [], 0.0
    with tempfile.TemporaryDirectory() as folder:
        trainer, path = our_trainer(args, Path(folder)), Path(folder, "batch.npz")
        for step in range(WARM_STEPS + args.steps):
            (batch,) = trainer.load(trainer.sampler.batch(step))[1]
            audio_seconds += (step >= WARM_STEPS) * int(batch.lengths.sum()) / SAMPLE_RATE
            np.savez(path, *batch.on(CPU), *batch.targets.on(CPU))
            started = time.perf_counter()
            trainer.learner.step([batch], int(batch.targets.lengths.sum()), step, 1e-5)
            rows.append({"speechconf": time.perf_counter() - started})
            for name, peer in peers.items():
                rows[-1] |= {f"{name}, float32": peer.step(path, False), f"{name}, bfloat16": peer.step(path, True)}
    for peer in peers.values():
        peer.process.communicate()
    ours = sum(weight.numel() for weight in trainer.learner.model.parameters())
    print(f"{ours:,} parameters, and {peers['NeMo'].parameters:,} in NeMo; {torch.get_num_threads()} threads\n")
    print("| System | Audio s/s | speechconf is faster by |\n|---|---|---|")
    seconds = {name: sum(row[name] for row in rows[WARM_STEPS:]) for name in rows[0]}
    for name, total in seconds.items():
        print(f"| {name} | {audio_seconds / total:.1f} | {total / seconds['speechconf']:.2f}x |")


if __name__ == "__main__":
    main()
