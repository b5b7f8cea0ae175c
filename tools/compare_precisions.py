"""Measures what a precision costs against float32, with a paired interval, and whether batching changes its words.

    python tools/compare_precisions.py LibriSpeech/dev-other --count 1000 --normalize english

On a CPU, fp8 and float16 are simulated: operands and results are rounded as on a GPU, and sums are float32 as there.
"""

import argparse
from pathlib import Path

import numpy as np
import torch

import speechconf
from speechconf.corpora import read_corpus
from speechconf.engines.choice import torch_device
from speechconf.engines.pytorch import TorchEngine
from speechconf.nn.precision import FP8
from speechconf.options import DEFAULT_MODEL
from speechconf.store import open_model
from speechconf.store.weights import load_network

GPU_PRECISIONS = {"fp8": FP8, "float16": torch.float16}


class WideHalf(torch.nn.Linear):
    """Most CPUs multiply float16 several times slower than float32. This also notes how near it comes to overflow."""

    largest = 0.0

    def forward(self, x):
        y = torch.nn.functional.linear(x.float(), self.weight.float(), None if self.bias is None else self.bias.float())
        WideHalf.largest = max(WideHalf.largest, float(y.abs().max()))
        return y.half()


def load(model: str, precision: str, device: str) -> speechconf.Recognizer:
    if precision not in GPU_PRECISIONS:
        return speechconf.load(model, device=device, precision=precision)
    stored = open_model(model)
    engine = TorchEngine(network := load_network(stored), torch_device(device), GPU_PRECISIONS[precision])
    for module in network.modules():
        if isinstance(module, torch.nn.Linear) and module.weight.is_cpu and module.weight.dtype == torch.float16:
            module.__class__ = WideHalf
    return speechconf.Recognizer(stored, engine)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--precision", nargs="+", default=["int8"], help="of int8, bfloat16, float16 and fp8")
    parser.add_argument("--normalize", default="basic")
    parser.add_argument("--count", type=int, help="take this many utterances, evenly spaced")
    parser.add_argument("--alone", action="store_true", help="compare with one call a clip, not with float32")
    args = parser.parse_args()

    corpus = read_corpus(args.data)
    count = min(args.count or len(corpus), len(corpus))
    utterances = [corpus[index * len(corpus) // count] for index in range(count)]

    def transcribe(recognizer):
        return [transcript.text for transcript in recognizer.transcribe_many(u.audio for u in utterances)]

    exact = None if args.alone else transcribe(load(args.model, "float32", args.device))
    for precision in args.precision:
        texts = transcribe(recognizer := load(args.model, precision, args.device))
        if args.alone:
            score = speechconf.wer(texts, [recognizer.transcribe(u.audio).text for u in utterances], normalize="none")
            print(f"{precision}: {score.errors} of {score.reference_words:,} words differ alone and in a batch")
        else:
            print(compared(precision, [u.text for u in utterances], texts, exact, args.normalize), flush=True)
        del recognizer
    if WideHalf.largest:
        print(f"The largest result of a float16 product is {WideHalf.largest:,.0f}, and 65,504 is the limit")


def compared(precision: str, references: list[str], texts: list[str], exact: list[str], normalize: str) -> str:
    counts = []
    for reference, *hypotheses in zip(references, texts, exact, strict=True):
        a, b = (speechconf.wer(reference, text, normalize=normalize) for text in hypotheses)
        counts.append((a.errors, b.errors, a.reference_words))
    rng = np.random.default_rng(0)
    resampled = np.array([rng.choice(counts, len(counts)).sum(0) for _ in range(2000)])
    low, high = np.percentile(100 * (resampled[:, 0] - resampled[:, 1]) / resampled[:, 2], [2.5, 97.5])
    errors, exact_errors, words = np.sum(counts, axis=0)
    return (
        f"{words:,} words: WER {100 * errors / words:.2f} in {precision}, {100 * exact_errors / words:.2f} in "
        f"float32; difference {100 * (errors - exact_errors) / words:+.2f} (95% interval {low:+.2f} to {high:+.2f}); "
        f"{speechconf.wer(exact, texts, normalize=normalize).errors} words differ"
    )


if __name__ == "__main__":
    main()
