"""Measures how fast training data loads, and what a very large manifest costs before the first step.

    python tools/measure_data.py LibriSpeech/train-clean-5

The large manifests repeat the corpus's utterances under new ids.
"""

import argparse
import json
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

from processes import measure

from speechconf.audio import SAMPLE_RATE
from speechconf.cli.pack import pack
from speechconf.config import CONFORMER_S
from speechconf.corpora import read_corpus
from speechconf.text.tokenizer_training import train_tokenizer
from speechconf.training.data.dataset import TrainingSet
from speechconf.training.data.loader import load_batch
from speechconf.training.data.sampler import Sampler
from speechconf.training.objectives.ctc import CtcObjective
from speechconf.training.settings import LossSettings

# `speechconf train`, which leaves once its first step is done.
FIRST_STEP = """
import os
from speechconf.cli import main
from speechconf.training.optimization.learner import Learner
step = Learner.step
Learner.step = lambda *arguments: (step(*arguments), os._exit(0))
main()
"""


def loading_speed(data: Path, task: CtcObjective) -> float:
    """Audio seconds a second of one worker, on files that the system has cached."""
    corpus = TrainingSet(read_corpus(data), task, max_seconds=36, fastest=1)
    sampler = Sampler(corpus.samples, 600 * SAMPLE_RATE, seed=0)
    started = time.perf_counter()
    samples = sum(int(load_batch(corpus, sampler.batch(step)).lengths.sum()) for step in range(sampler.steps_per_epoch))
    return samples / SAMPLE_RATE / (time.perf_counter() - started)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--utterances", type=int, nargs="*", default=[280_000, 2_800_000])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        pack(arguments.corpus, work / "packed")
        manifest = work / "packed" / "manifest.jsonl"
        tokenizer = train_tokenizer((utterance.text for utterance in read_corpus(manifest)), "unigram", 1024)
        (work / "tokenizer.model").write_bytes(bytes(tokenizer))
        task = CtcObjective(tokenizer, CONFORMER_S, LossSettings())
        for name, data in {"the corpus's own files": arguments.corpus, "shards": manifest}.items():
            print(f"One worker, from {name}: {loading_speed(data, task):,.0f} audio s/s", flush=True)

        entries = [json.loads(line) for line in manifest.read_text().splitlines()]
        for count in arguments.utterances:
            for name, size in {"train": count, "valid": 2864}.items():  # As many as dev-other has.
                with manifest.with_name(f"{name}.jsonl").open("w") as file:
                    for index, entry in enumerate(islice(cycle(entries), size)):
                        print(json.dumps(entry | {"id": f"{entry['id']}-{index}"}), file=file)
            settings = [f"data.{name}={manifest.with_name(name)}.jsonl" for name in ("train", "valid")]
            settings += [f"data.tokenizer={work / 'tokenizer.model'}", f"output={work / str(count)}"]
            seconds, gib, _ = measure([sys.executable, "-c", FIRST_STEP, "train", "conformer-xs", *settings])
            print(f"{count:,} utterances: the first step ends after {seconds:.1f} s, with a peak of {gib:.2f} GiB")


if __name__ == "__main__":
    main()
