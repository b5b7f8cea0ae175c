"""Rows that measure what a pretrained model gets right."""

import json
import random
import statistics
from collections import Counter
from collections.abc import Sequence
from functools import partial
from itertools import groupby, product
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import torch
import transformers
from rapidfuzz.distance import Levenshtein

import speechconf
from speechconf import Recognizer, Transcript, Word, audio, scoring
from speechconf.corpora import Utterance, read_corpus
from speechconf.engines.choice import torch_device
from speechconf.engines.pytorch import TorchEngine
from speechconf.nn.precision import FP8
from speechconf.options import DEFAULT_MODEL
from speechconf.store import open_model
from speechconf.store.weights import load_network
from speechconf.text.hotwords import hotword_list
from speechconf.text.normalize import normalize_text
from tools import scenes
from tools.benchmark import Result, Results
from tools.benchmark.measuring import timed
from tools.peers.transcribers import folder_for_peers

_DIGITS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]


class Parity(NamedTuple):
    clips_with_other_tokens: int
    largest_difference: float
    """Between CTC log-probabilities, over the blank and every token that is text."""
    largest_unknown_difference: float
    """For `<unk>`, which was never trained on. It lies near -130, where float32 itself is this noisy."""


def parity(data: Path, model: str = DEFAULT_MODEL) -> Results:
    clips = [audio.read(utterance.audio) for utterance in read_corpus(data)]
    yield {"clips": len(clips)} | compare_with_transformers(model, clips)._asdict()


@torch.no_grad()
def compare_with_transformers(model: str, clips: Sequence[np.ndarray], ours: Recognizer | None = None) -> Parity:
    """We take the clips as one batch, and transformers takes them one by one. `ours` is the model in float32."""
    ours = ours or speechconf.load(model, device="cpu", precision="float32")
    blank, unknown = len(ours.model.tokenizer), ours.model.tokenizer.unknown_id
    kind = transformers.ParakeetForTDT if ours.head.is_transducer else transformers.ParakeetForCTC
    reference = kind.from_pretrained(folder_for_peers(model), dtype=torch.float32)
    extractor = transformers.ParakeetFeatureExtractor.from_pretrained(ours.model.folder)
    differing, largest = 0, np.zeros(blank + 1)
    outputs, decoded = ours.engine.encode(clips), ours.head.greedy(ours.engine, clips)
    for clip, output, tokens in zip(clips, outputs, decoded, strict=True):
        inputs = extractor(clip, sampling_rate=audio.SAMPLE_RATE, return_tensors="pt")
        if ours.head.is_transducer:
            expected = reference.generate(**inputs, max_new_tokens=10 * len(output)).sequences[0].tolist()
        else:
            theirs = reference(**inputs).logits[0, : len(output)].log_softmax(-1).numpy()
            largest = np.maximum(largest, np.abs(output - theirs).max(0))
            expected = [id for id, _ in groupby(theirs.argmax(1).tolist())]
        differing += [token.id for token in tokens] != [id for id in expected if id != blank]
    return Parity(differing, float(np.delete(largest, unknown).max()), float(largest[unknown]))


class _WideHalf(torch.nn.Linear):
    """A float16 layer that multiplies in float32, which most CPUs do several times faster."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        bias = None if self.bias is None else self.bias.float()
        return torch.nn.functional.linear(x.float(), self.weight.float(), bias).half()


def precisions(
    data: Path,
    model: str = DEFAULT_MODEL,
    precision: Sequence[Literal["int8", "bfloat16", "float16", "fp8"]] = ("int8",),
    count: int | None = None,
    normalize: str = "basic",
    device: str = "auto",
) -> Results:
    """On --count evenly spaced utterances. A CPU simulates fp8 and float16, rounding as a GPU does."""
    corpus, exact = read_corpus(data), None
    count = min(count or len(corpus), len(corpus))
    utterances = [corpus[index * len(corpus) // count] for index in range(count)]
    for name in "float32", *precision:
        texts = [one.text for one in _load(model, name, device).transcribe_many(u.audio for u in utterances)]
        exact = exact or texts
        unlike = speechconf.wer(exact, texts, normalize=normalize).errors
        yield {"precision": name, **_change(utterances, exact, texts, normalize), "words_unlike_float32": unlike}


def _load(model: str, precision: str, device: str) -> Recognizer:
    if not (dtype := {"fp8": FP8, "float16": torch.float16}.get(precision)):
        return speechconf.load(model, device=device, precision=precision)
    engine = TorchEngine(network := load_network(stored := open_model(model)), torch_device(device), dtype)
    for module in network.modules():
        if isinstance(module, torch.nn.Linear) and module.weight.is_cpu and module.weight.dtype == torch.float16:
            module.__class__ = _WideHalf
    return Recognizer(stored, engine)


def _change(utterances: Sequence[Utterance], before: list[str], after: list[str], normalize: str = "basic") -> Result:
    """The WER of `after`, and its paired difference from that of `before`, with a 95% interval."""
    references, speakers = [u.text for u in utterances], [u.speaker for u in utterances]
    first, second = (scoring.analyze(references, t, speakers=speakers, normalize=normalize) for t in (before, after))
    test = scoring.compare(first, second)
    wer, change, *interval = (100 * share for share in (second.score.wer, test.difference, *test.interval))
    return {"wer": wer, "change": change, "interval": interval}


def searches(
    data: Path, lists: Path, model: str = DEFAULT_MODEL, lm: Path | None = None, count: int = 1000, rounds: int = 1
) -> Results:
    """On a fixed sample of LibriSpeech. For speeds, interleave several --rounds, whose median so far is shown.

    --lists is is21_deep_bias in facebookresearch/fbai-speech (Le et al., 2021), which has test-clean's hotwords.
    Those of other sets are made in the same way: an utterance's words outside the commonest 5,000, and 100 rare ones.
    """
    rng, corpus = random.Random(0), sorted(read_corpus(data), key=lambda u: u.id)
    utterances = rng.sample(corpus, min(count, len(corpus)))
    rare, common = ((lists / f"words/{name}.txt").read_text().split() for name in ("all_rare_words", "common_words_5k"))
    rows = (line.split("\t") for line in (lists / "ref/test-clean.biasing_100.tsv").read_text().splitlines())
    public, said = {row[0]: row[3] for row in rows}, [set(u.text.lower().split()) for u in utterances]
    hotwords = [
        json.loads(public[u.id]) if u.id in public else sorted(words.difference(common).union(rng.sample(rare, 100)))
        for u, words in zip(utterances, said, strict=True)
    ]
    irrelevant = rng.sample(sorted(set(rare).difference(*said)), 1000)
    recognizer, ngrams = speechconf.load(model, device="cpu"), lm and speechconf.load_lm(lm)
    empty = recognizer.search(())
    ways = {
        "greedy": lambda: None,
        "beam 8 and n-gram" if lm else "beam 8": lambda: recognizer.search(beam=8, lm=ngrams),
        "own hotwords": lambda: (empty.with_hotwords(hotword_list(words)) for words in hotwords),
        "1,000 irrelevant hotwords": lambda: recognizer.search(irrelevant),
    }

    def transcribe(way: str, count: int | None = None) -> list[str]:
        recordings = (audio.blocks(u.audio) for u in utterances[:count])
        return [Transcript.join(parts).text for parts in recognizer.stream(recordings, ways[way]())]

    transcribe("greedy", 8)
    texts, seconds = {}, {way: [] for way in ways}
    for _, way in product(range(rounds), ways):
        texts[way], taken = timed(transcribe, way)
        seconds[way].append(taken)
        result = {"search": way, **_change(utterances, texts["greedy"], texts[way])}
        share = statistics.median(seconds["greedy"]) / statistics.median(seconds[way])
        yield result | _split_wers(utterances, texts[way], hotwords) | {"share_of_greedy_speed": share}


def _split_wers(utterances: Sequence[Utterance], texts: Sequence[str], hotwords: Sequence[list[str]]) -> Result:
    """The WER on listed words and on the others. An insertion counts by the word that was inserted."""
    words, errors = Counter(), Counter()
    for utterance, text, listed in zip(utterances, texts, map(set, hotwords), strict=True):
        said, found = normalize_text(utterance.text).split(), normalize_text(text).split()
        words.update(word in listed for word in said)
        edits = Levenshtein.editops(said, found)
        errors.update((found[e.dest_pos] if e.tag == "insert" else said[e.src_pos]) in listed for e in edits)
    return {name: 100 * errors[key] / max(1, words[key]) for name, key in (("wer_listed", True), ("wer_others", False))}


def long_audio(data: Path, model: str = DEFAULT_MODEL, every: int = 1, seeds: Sequence[int] = (0, 1, 2)) -> Results:
    """With gaps of up to 15 s and with none. A meeting has reverberation, noise, and every other clip 25 dB quieter."""
    utterances, recognizer = read_corpus(data)[::every], speechconf.load(model)
    transcribe = partial(recognizer.transcribe_many, sample_rate=scenes.RATE)
    for is_meeting, longest_gap, seed in product((False, True), (15, 0), seeds):
        rng = np.random.default_rng(seed)
        ordered = [utterances[index] for index in rng.permutation(len(utterances))] if is_meeting else utterances
        clips, texts = [audio.read(u.audio) for u in ordered], [u.text for u in ordered]
        gaps = [rng.uniform(0, 15), *rng.uniform(0, longest_gap, len(clips) - 1)]
        recording, spans = scenes.meeting(clips, gaps, rng) if is_meeting else scenes.join(clips, gaps)
        pieces = [recording[round(start * scenes.RATE) : round(end * scenes.RATE)] for start, end in spans]
        transcribe(pieces[:4])
        for form, audios in {"alone": pieces, "joined": [recording]}.items():
            transcripts, seconds = timed(transcribe, audios)
            score = speechconf.wer(" ".join(texts), " ".join(t.text for t in transcripts), normalize="english")
            result = {"meeting": is_meeting, "longest_gap": longest_gap, "seed": seed, "clips": form}
            result |= {"wer": 100 * score.wer, "deletions": score.deletions, "seconds": seconds}
            yield result | {"in_clip": in_clip(transcripts[0].words, texts, spans) if form == "joined" else None}


def in_clip(words: Sequence[Word], texts: Sequence[str], spans: Sequence[tuple[float, float]]) -> float:
    """Of the words that pair with a reference word, the percentage within 0.2 s of that word's clip."""
    written = [(word, span) for text, span in zip(texts, spans, strict=True) for word in text.split()]
    inside = []
    for step in Levenshtein.opcodes([normalize_text(w) for w, _ in written], [normalize_text(w.text) for w in words]):
        pairs = zip(written[step.src_start : step.src_end], words[step.dest_start : step.dest_end], strict=False)
        inside += [start - 0.2 <= word.start <= word.end <= end + 0.2 for (_, (start, end)), word in pairs]
    return 100 * sum(inside) / max(1, len(inside))


def word_times(data: Path, model: str = DEFAULT_MODEL, count: int = 200) -> Results:
    """Median errors. --data is the Free Spoken Digit Dataset's recordings, which are trimmed to the word."""
    recognizer = speechconf.load(model)
    for noise_db in None, -44:
        for name, errors in time_errors(recognizer, data, count, 0, 3, noise_db).items():
            start, end = 1000 * np.median(np.abs(errors), axis=1)
            yield {"call": name, "noise_db": noise_db, "words": len(errors[0]), "start_ms": start, "end_ms": end}


def time_errors(
    recognizer: Recognizer, folder: Path, count: int, seed: int, longest_gap: float, noise_db: float | None = None
) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """For `transcribe` and `align`, the errors in seconds of the words' starts and of their ends."""
    rng = np.random.default_rng(seed)
    files = rng.permutation(sorted(folder.glob("*.wav")))[:count]
    clips = [scenes.at_level(audio.read(file), -24) for file in files]
    recording, spans = scenes.join(clips, rng.uniform(0.2, longest_gap, len(files)))
    if noise_db is not None:
        recording += scenes.room_noise(len(recording), noise_db, rng)
    starts, ends = np.array(spans).T
    found = recognizer.transcribe(recording, sample_rate=scenes.RATE).words
    text = " ".join(_DIGITS[int(file.name[0])] for file in files)
    aligned = recognizer.align(recording, text, sample_rate=scenes.RATE).words
    nearest = [np.abs(starts - word.start).argmin() for word in found]
    return {
        name: ([word.start for word in words] - starts[own], [word.end for word in words] - ends[own])
        for name, words, own in (("transcribe", found, nearest), ("align", aligned, range(len(files))))
    }
