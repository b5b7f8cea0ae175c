"""Measures the training throughput of recipe configs, with loading, augmentation and the optimiser.

    python tools/measure_training.py WORK recipes/librispeech/conf/conformer-*.yaml [--set key=value ...]

WORK is a LibriSpeech recipe's folder after its pack stage. The same steps are run twice, and the second time counts.
"""

import argparse
import tempfile
import time
from pathlib import Path

from speechconf.audio import SAMPLE_RATE
from speechconf.corpora import read_corpus
from speechconf.engines.choice import torch_device
from speechconf.text.tokenizer_training import train_tokenizer
from speechconf.training.group import Group
from speechconf.training.run import create_trainer
from speechconf.training.settings_file import read_settings


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", type=Path)
    parser.add_argument("configs", nargs="+")
    parser.add_argument("--steps", type=int, default=4)
    parser.add_argument("--set", nargs="+", default=[], metavar="key=value")
    arguments = parser.parse_args()
    manifests = {name: arguments.work / "packed" / name / "manifest.jsonl" for name in ("train", "valid")}
    with tempfile.TemporaryDirectory() as folder:
        tokenizer = train_tokenizer((utterance.text for utterance in read_corpus(manifests["train"])), size=1024)
        (path := Path(folder, "tokenizer.model")).write_bytes(bytes(tokenizer))
        paths = [f"output={folder}", f"data.tokenizer={path}", *(f"data.{n}={m}" for n, m in manifests.items())]
        for config in arguments.configs:
            settings = read_settings(config, paths + arguments.set)
            trainer = create_trainer(settings, Group(torch_device(settings.device)))
            for _ in range(2):
                started, samples = time.perf_counter(), 0
                for step in range(arguments.steps):
                    rows, passes = trainer.load(trainer.sampler.batch(step))
                    trainer.learner.step(passes, int(trainer.corpus.target_lengths[rows.indices].sum()), step, 1e-5)
                    samples += int(trainer.corpus.samples[rows.indices].sum())
            print(f"{Path(config).stem}: {samples / SAMPLE_RATE / (time.perf_counter() - started):,.1f} audio s/s")


if __name__ == "__main__":
    main()
