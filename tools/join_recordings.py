"""Joins a corpus's utterances, in order, into long recordings with one plain transcript each.

python tools/join_recordings.py train.jsonl long --minutes 10
"""

import argparse
from itertools import accumulate, groupby
from pathlib import Path

import numpy as np
import soundfile

from speechconf.audio import SAMPLE_RATE, read
from speechconf.corpora import read_corpus


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--minutes", type=float, default=10)
    args = parser.parse_args()
    args.output.mkdir(parents=True)
    clips = [(read(utterance.audio), utterance.text) for utterance in read_corpus(args.corpus)]
    ends = accumulate(len(samples) / SAMPLE_RATE / 60 / args.minutes for samples, _ in clips)
    for number, group in groupby(zip(ends, clips, strict=True), lambda pair: int(pair[0])):
        samples, texts = zip(*(clip for _, clip in group), strict=True)
        soundfile.write(args.output / f"{number}.flac", np.concatenate(samples), SAMPLE_RATE)
        (args.output / f"{number}.txt").write_text(" ".join(texts) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
