"""Measures word times on spoken digits, and word confidences on a corpus.

    python tools/measure_words.py --digits fsdd/recordings --corpus LibriSpeech/dev-other

The digits are the Free Spoken Digit Dataset's, whose clips are trimmed to the word. They are joined with random
gaps, so a clip's start is its word's start.
"""

import argparse
from pathlib import Path

import numpy as np
import scenes
from rapidfuzz.distance import Levenshtein

import speechconf
from speechconf import audio
from speechconf.corpora import read_corpus
from speechconf.options import DEFAULT_MODEL
from speechconf.text.normalize import normalize_text

DIGITS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]


def measure_times(recognizer, folder: Path, seed: int, longest_gap: float) -> None:
    rng = np.random.default_rng(seed)
    files = rng.permutation(sorted(folder.glob("*.wav")))[:200]
    recording, spans = scenes.join([audio.read(file) for file in files], rng.uniform(0.2, longest_gap, len(files)))
    starts, ends = np.array(spans).T
    text = " ".join(DIGITS[int(file.name[0])] for file in files)
    heard = recognizer.transcribe(recording, sample_rate=scenes.RATE).words
    aligned = recognizer.align(recording, text, sample_rate=scenes.RATE).words
    nearest = [np.abs(starts - word.start).argmin() for word in heard]
    for name, words, clips in (("transcribe", heard, nearest), ("align", aligned, range(len(files)))):
        start_errors = 1000 * (np.array([word.start for word in words]) - starts[clips])
        end_errors = 1000 * (np.array([word.end for word in words]) - ends[clips])
        print(
            f"gaps up to {longest_gap} s, {name}: {len(words)} words for {len(files)} digits; median error of "
            f"a start {np.median(abs(start_errors)):.0f} ms (bias {np.median(start_errors):+.0f}), "
            f"of an end {np.median(abs(end_errors)):.0f} ms (bias {np.median(end_errors):+.0f})"
        )


def measure_confidence(recognizer, corpus: Path, every: int) -> None:
    utterances = read_corpus(corpus)[::every]
    right, wrong = [], []
    for utterance, transcript in zip(utterances, recognizer.transcribe_many(u.audio for u in utterances), strict=True):
        words = [(part, w.confidence) for w in transcript.words for part in normalize_text(w.text).split()]
        for step in Levenshtein.opcodes(normalize_text(utterance.text).split(), [part for part, _ in words]):
            (right if step.tag == "equal" else wrong).extend(c for _, c in words[step.dest_start : step.dest_end])
    wrong.sort()
    below = (np.searchsorted(wrong, right, "left") + np.searchsorted(wrong, right, "right")) / 2
    print(f"confidence: AUC {below.mean() / len(wrong):.3f} on {len(right):,} right and {len(wrong):,} wrong words")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--digits", type=Path)
    parser.add_argument("--corpus", type=Path)
    parser.add_argument("--every", type=int, default=1, help="take every Nth utterance of the corpus")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    recognizer = speechconf.load(args.model)
    for longest_gap in (1, 3) if args.digits else ():
        measure_times(recognizer, args.digits, args.seed, longest_gap)
    if args.corpus:
        measure_confidence(recognizer, args.corpus, args.every)


if __name__ == "__main__":
    main()
