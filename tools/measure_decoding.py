"""Measures hotwords, beam search and language models on LibriSpeech.

    python tools/measure_decoding.py accuracy LibriSpeech/test-clean --lists is21_deep_bias
    python tools/measure_decoding.py speed LibriSpeech/dev-other --lists is21_deep_bias --lm lm.arpa.gz --count 60
    python tools/measure_decoding.py load FOLDER

`--lists` is the folder of Le et al. (2021) in facebookresearch/fbai-speech. It has test-clean's hotwords.
Those of other sets are made in the same way: an utterance's words outside the commonest 5,000, and 100 rare ones.
`load` writes a made-up model of 10 million n-grams into FOLDER, and loads it.
"""

import argparse
import json
import random
import statistics
import sys
import time
from collections import Counter
from collections.abc import MutableMapping
from pathlib import Path

import numpy as np
from processes import measure
from rapidfuzz.distance import Levenshtein

import speechconf
from speechconf import Transcript, scoring
from speechconf.audio import blocks
from speechconf.corpora import read_corpus
from speechconf.pipeline.tuning import RememberingEngine
from speechconf.search.ngrams.arpa import arpa_text
from speechconf.search.ngrams.model import Table
from speechconf.text.hotwords import hotword_list
from speechconf.text.normalize import normalize_text

MODELS = ["nvidia/parakeet-ctc-0.6b", "nvidia/parakeet-tdt-0.6b-v3"]


class Arrays(MutableMapping):
    """A folder of arrays."""

    def __init__(self, folder: Path):
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)

    def __contains__(self, key):
        return (self.folder / f"{key}.npy").exists()

    def __getitem__(self, key):
        return np.load(self.folder / f"{key}.npy")

    def __setitem__(self, key, array):
        np.save(self.folder / f"{key}.npy", array)

    __delitem__ = __iter__ = __len__ = None


def read_set(args):
    """A fixed sample of utterances, the hotwords of each, and 1,000 rare words that none of them says."""
    rng = random.Random(0)
    utterances = rng.sample(sorted(read_corpus(args.data), key=lambda u: u.id), args.count)
    rare, common = (
        (args.lists / "words" / n).read_text().split() for n in ("all_rare_words.txt", "common_words_5k.txt")
    )
    rows = (line.split("\t") for line in (args.lists / "ref/test-clean.biasing_100.tsv").read_text().splitlines())
    public, said = {row[0]: row[3] for row in rows}, [set(u.text.lower().split()) for u in utterances]
    lists = [
        json.loads(public[u.id]) if u.id in public else sorted(words.difference(common).union(rng.sample(rare, 100)))
        for u, words in zip(utterances, said, strict=True)
    ]
    return utterances, lists, rng.sample(sorted(set(rare).difference(*said)), 1000)


def systems(recognizer, lists, irrelevant, lm):
    """For each way to decode, a function that makes its searches."""
    empty = recognizer.search(())
    return {
        "greedy": lambda: None,
        "beam 8": lambda: recognizer.search(beam=8),
        "own hotwords": lambda: (empty.with_hotwords(hotword_list(words)) for words in lists),
        "1,000 irrelevant hotwords": lambda: recognizer.search(irrelevant),
    } | ({"beam 8 and n-gram": lambda: recognizer.search(beam=8, lm=lm)} if lm else {})


def transcribe(recognizer, utterances, search):
    return [Transcript.join(parts) for parts in recognizer.stream((blocks(u.audio) for u in utterances), search)]


def split_rates(references, texts, lists):
    """The WER on listed words and on the others. An insertion counts by the word that was inserted."""
    words, errors = Counter(), Counter()
    for reference, text, listed in zip(references, texts, map(set, lists), strict=True):
        said, heard = normalize_text(reference).split(), normalize_text(text).split()
        words.update(word in listed for word in said)
        edits = Levenshtein.editops(said, heard)
        errors.update((heard[e.dest_pos] if e.tag == "insert" else said[e.src_pos]) in listed for e in edits)
    return " | ".join(f"{100 * errors[k] / words[k]:.2f} ({errors[k]:,} of {words[k]:,})" for k in (True, False))


def accuracy(args):
    utterances, lists, irrelevant = read_set(args)
    references, speakers = [u.text for u in utterances], [u.speaker for u in utterances]
    print("| Model | Search | WER | Change (95% interval) | Listed words | Other words |\n" + "|---" * 6 + "|")
    for model in args.model:
        recognizer = speechconf.load(model, device="cpu", threads=args.threads)
        recognizer.engine = RememberingEngine(
            recognizer.engine, Arrays(args.cache / Path(model).name) if args.cache else {}
        )
        greedy = None
        for name, search in systems(recognizer, lists, irrelevant, args.lm).items():
            texts = [transcript.text for transcript in transcribe(recognizer, utterances, search())]
            analysis = scoring.analyze(references, texts, speakers=speakers)
            test = scoring.compare(greedy := greedy or analysis, analysis)
            change = "{:+.2f} ({:+.2f} to {:+.2f})".format(*(100 * x for x in (test.difference, *test.interval)))
            rates = split_rates(references, texts, lists)
            print(f"| {model} | {name} | {100 * analysis.score.wer:.2f} | {change} | {rates} |", flush=True)


def speed(args):
    """Rounds are interleaved, so that a noisy machine affects every search alike."""
    utterances, lists, irrelevant = read_set(args)
    print("| Model | Search | RTFx | Share of greedy | By CPU time |\n" + "|---" * 5 + "|")
    for model in args.model:
        recognizer = speechconf.load(model, device="cpu", threads=args.threads)
        searches = systems(recognizer, lists, irrelevant, args.lm)
        del searches["beam 8"]
        transcribe(recognizer, utterances[:8], None)
        times = {name: [] for name in searches}
        for _ in range(args.rounds):
            for name, search in searches.items():
                wall, cpu = time.perf_counter(), time.process_time()
                seconds = sum(transcript.duration for transcript in transcribe(recognizer, utterances, search()))
                times[name].append((time.perf_counter() - wall, time.process_time() - cpu))
        medians = {name: list(map(statistics.median, zip(*rows, strict=True))) for name, rows in times.items()}
        for name, (wall, cpu) in medians.items():
            shares = f"{medians['greedy'][0] / wall:.0%} | {medians['greedy'][1] / cpu:.0%}"
            print(f"| {model} | {name} | {seconds / wall:.1f} | {shares} |", flush=True)


def load(args):
    if not (path := args.data / "10m.arpa").exists():
        rng, size = np.random.default_rng(0), 200_000
        words = ["<unk>", "<s>", "</s>", *(f"w{n:x}" for n in rng.permutation(size - 3))]
        tables, contexts = [], 1
        for count in size, 4_000_000, 5_800_000:
            codes = rng.choice(contexts * size, count, replace=False)  # In no order, which is the slowest to load.
            tables.append(Table(codes // size, codes % size, -5 * rng.random(count), -rng.random(count)))
            contexts = count
        with path.open("w") as file:
            file.writelines(arpa_text(words, tables))
    program = (
        "import re, sys, time, speechconf; lm = speechconf.load_lm(sys.argv[1]); "
        r"print(time.process_time(), re.search(r'VmRSS:\s*(\d+)', open('/proc/self/status').read())[1])"
    )
    seconds, peak_gib, output = measure([sys.executable, "-c", program, str(path)])
    cpu_seconds, held_kib = map(float, output.split())
    print(f"{path.stat().st_size / 1e6:.0f} MB in {seconds:.1f} s ({cpu_seconds:.1f} s of CPU): ", end="")
    print(f"the process holds {held_kib / 2**20:.2f} GiB, and {peak_gib:.2f} GiB at its peak")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    measures = {"accuracy": accuracy, "speed": speed, "load": load}
    parser.add_argument("what", choices=measures)
    parser.add_argument("data", type=Path)
    parser.add_argument("--lists", type=Path)
    parser.add_argument("--lm", type=speechconf.load_lm)
    parser.add_argument("--model", nargs="+", default=MODELS)
    parser.add_argument("--count", type=int, default=1000, help="how many utterances")
    parser.add_argument("--cache", type=Path, help="keep the encoder's outputs in this folder")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--threads", type=int)
    args = parser.parse_args()
    if args.what != "load" and not args.lists:
        parser.error(f"{args.what} needs --lists")
    measures[args.what](args)


if __name__ == "__main__":
    main()
