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


def time_errors(recognizer, folder: Path, count: int, seed: int, longest_gap: float, noise_db: float | None = None):
    """For `transcribe` and `align`, the errors in seconds of the words' starts and of their ends."""
    rng = np.random.default_rng(seed)
    files = rng.permutation(sorted(folder.glob("*.wav")))[:count]
    clips = [scenes.at_level(audio.read(file), -24) for file in files]
    recording, spans = scenes.join(clips, rng.uniform(0.2, longest_gap, len(files)))
    if noise_db is not None:
        recording += scenes.room_noise(len(recording), noise_db, rng)
    starts, ends = np.array(spans).T
    heard = recognizer.transcribe(recording, sample_rate=scenes.RATE).words
    text = " ".join(DIGITS[int(file.name[0])] for file in files)
    aligned = recognizer.align(recording, text, sample_rate=scenes.RATE).words
    nearest = [np.abs(starts - word.start).argmin() for word in heard]
    return {
        name: ([word.start for word in words] - starts[own], [word.end for word in words] - ends[own])
        for name, words, own in (("transcribe", heard, nearest), ("align", aligned, range(len(files))))
    }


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
    for longest_gap, noise_db in ((1, None), (3, None), (3, -44)) if args.digits else ():
        for name, errors in time_errors(recognizer, args.digits, 200, args.seed, longest_gap, noise_db).items():
            start_ms, end_ms = 1000 * np.median(np.abs(errors), axis=1)
            print(
                f"gaps up to {longest_gap} s, {'in noise' if noise_db else 'silent'}, {name}: {len(errors[0])} words; "
                f"median error of a start {start_ms:.0f} ms, of an end {end_ms:.0f} ms"
            )
    if args.corpus:
        measure_confidence(recognizer, args.corpus, args.every)


if __name__ == "__main__":
    main()
