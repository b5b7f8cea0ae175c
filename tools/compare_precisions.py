"""Measures what a precision costs against float32, with a paired interval, and whether batching changes its words.

python tools/compare_precisions.py LibriSpeech/dev-other --count 1000 --normalize english
"""

import argparse
from pathlib import Path

import numpy as np

import speechconf
from speechconf.corpora import read_corpus
from speechconf.options import DEFAULT_MODEL


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--precision", default="int8")
    parser.add_argument("--normalize", default="basic")
    parser.add_argument("--count", type=int, help="take this many utterances, evenly spaced")
    parser.add_argument("--alone", action="store_true", help="compare with one call a clip, not with float32")
    args = parser.parse_args()

    corpus = read_corpus(args.data)
    count = min(args.count or len(corpus), len(corpus))
    utterances = [corpus[index * len(corpus) // count] for index in range(count)]
    recognizer = speechconf.load(args.model, precision=args.precision)
    texts = [transcript.text for transcript in recognizer.transcribe_many(u.audio for u in utterances)]
    if args.alone:
        score = speechconf.wer(texts, [recognizer.transcribe(u.audio).text for u in utterances], normalize="none")
        print(f"{args.precision}: {score.errors} of {score.reference_words:,} words differ alone and in a batch")
        return

    exact = speechconf.load(args.model, precision="float32").transcribe_many(u.audio for u in utterances)
    counts = []
    for utterance, ours, theirs in zip(utterances, texts, exact, strict=True):
        a, b = (speechconf.wer(utterance.text, text, normalize=args.normalize) for text in (ours, theirs.text))
        counts.append((a.errors, b.errors, a.reference_words))
    rng = np.random.default_rng(0)
    resampled = np.array([rng.choice(counts, len(counts)).sum(0) for _ in range(2000)])
    low, high = np.percentile(100 * (resampled[:, 0] - resampled[:, 1]) / resampled[:, 2], [2.5, 97.5])
    errors, exact_errors, words = np.sum(counts, axis=0)
    print(
        f"{words:,} words: WER {100 * errors / words:.2f} in {args.precision}, {100 * exact_errors / words:.2f} in "
        f"float32; difference {100 * (errors - exact_errors) / words:+.2f} (95% interval {low:+.2f} to {high:+.2f})"
    )


if __name__ == "__main__":
    main()
