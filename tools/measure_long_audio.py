"""Compares clips joined into one long recording with the same clips one by one.

    python tools/measure_long_audio.py LibriSpeech/dev-other --model nvidia/parakeet-ctc-0.6b

Each seed gives other gaps, so the cuts fall at other offsets. In a meeting the clips are shuffled, so that the
speaker changes with the level. "In clip" is the share of words within 0.2 s of the clip that they belong to.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import scenes
from rapidfuzz.distance import Levenshtein

import speechconf
from speechconf import audio
from speechconf.alignment.words import align_words
from speechconf.corpora import read_corpus
from speechconf.options import DEFAULT_MODEL
from speechconf.text.normalize import normalize_text

# Whether it is a meeting, and the longest gap in seconds.
SCENES = {"gaps": (False, 15), "tight": (False, 0), "meeting": (True, 15), "tight-meeting": (True, 0.5)}


def in_clip(words, texts, spans) -> float:
    """Of the words that pair with a reference word, rightly or as a substitution, the share in its clip."""
    written = [(word, span) for text, span in zip(texts, spans, strict=True) for word in text.split()]
    steps = Levenshtein.opcodes([normalize_text(w) for w, _ in written], [normalize_text(w.text) for w in words])
    return 100 * np.mean(
        [
            start - 0.2 <= word.start <= word.end <= end + 0.2
            for step in steps
            for (_, (start, end)), word in zip(
                written[step.src_start : step.src_end], words[step.dest_start : step.dest_end], strict=False
            )
        ]
    )


def timed(function, *arguments):
    start = time.perf_counter()
    return function(*arguments, sample_rate=scenes.RATE), time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--scenes", nargs="+", choices=SCENES, default=list(SCENES))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--every", type=int, default=1, help="take every Nth utterance")
    parser.add_argument("--snr", type=float, default=10, help="of a meeting's quiet speakers, in dB")
    args = parser.parse_args()

    utterances = read_corpus(args.data)[:: args.every]
    clips = [audio.read(utterance.audio) for utterance in utterances]
    recognizer = speechconf.load(args.model)
    recognizer.transcribe_many(clips[:4], sample_rate=scenes.RATE)
    print("| Scene | Seed | Minutes | WER alone, joined | Deletions % alone, joined | Speed | In clip %, aligned |")
    print("|---|---|---|---|---|---|---|")
    for scene in args.scenes:
        is_meeting, longest_gap = SCENES[scene]
        for seed in args.seeds:
            rng = np.random.default_rng(seed)
            order = rng.permutation(len(clips)) if is_meeting else range(len(clips))
            texts, ordered = [utterances[i].text for i in order], [clips[i] for i in order]
            gaps = [rng.uniform(0, 15), *rng.uniform(0, longest_gap, len(clips) - 1)]
            recording, spans = (
                scenes.meeting(ordered, gaps, rng, args.snr) if is_meeting else scenes.join(ordered, gaps)
            )
            pieces = [recording[round(start * scenes.RATE) : round(end * scenes.RATE)] for start, end in spans]

            alone, alone_seconds = timed(recognizer.transcribe_many, pieces)
            joined, joined_seconds = timed(recognizer.transcribe, recording)
            reference = " ".join(texts)
            a, b = (
                speechconf.wer(reference, text, normalize="english")
                for text in (" ".join(transcript.text for transcript in alone), joined.text)
            )
            aligned = align_words(reference.split(), joined)
            print(
                f"| {scene} | {seed} | {joined.duration / 60:.0f} | {100 * a.wer:.2f}, {100 * b.wer:.2f} "
                f"| {100 * a.deletions / a.reference_words:.2f}, {100 * b.deletions / b.reference_words:.2f} "
                f"| {alone_seconds / joined_seconds:.0%} "
                f"| {in_clip(joined.words, texts, spans):.1f}, {in_clip(aligned.words, texts, spans):.1f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
