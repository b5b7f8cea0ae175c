"""Rows on whole real recordings. `data` is a corpus of them, whose ids start with their source, as in `calls/1`."""

import time
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np

import speechconf
from speechconf import Recognizer, Transcript, audio
from speechconf.corpora import read_corpus
from speechconf.options import DEFAULT_MODEL
from speechconf.search.languages import all_languages, evidence
from speechconf.text.normalize import normalize_text
from tools.benchmark import Result, Results

_SEARCHES = {"greedy": {}, "beam": {"beam": 16}, "hotword": {"hotwords": ["Fauchelevent"]}}
_COUNTS = "reference_words", "substitutions", "deletions", "insertions"
_CHUNK_SECONDS = 0.02


def errors(data: Path, model: str = DEFAULT_MODEL, searches: Sequence[str] = tuple(_SEARCHES)) -> Results:
    recognizer, corpus = speechconf.load(model), read_corpus(data)
    for search in searches:
        transcripts = recognizer.transcribe_many([utterance.audio for utterance in corpus], **_SEARCHES[search])
        sources = defaultdict(list)
        for utterance, transcript in zip(corpus, transcripts, strict=True):
            sources[utterance.id.partition("/")[0]].append((utterance.text, transcript.text))
        sources["all"] = [pair for pairs in sources.values() for pair in pairs]
        for source, pairs in sources.items():
            yield {"search": search, "source": source} | _score(pairs)


def _score(pairs: Sequence[tuple[str, str]]) -> Result:
    """English references get the leaderboards' normaliser, and others the basic one."""
    totals = np.zeros(len(_COUNTS), int)
    for reference, text in pairs:
        language = list(all_languages())[evidence(words := reference.split(), np.ones(len(words))).argmax()]
        score = speechconf.wer(reference, text, normalize="english" if language == "en" else "basic")
        totals += [getattr(score, name) for name in _COUNTS]
    return dict(zip(_COUNTS, totals.tolist(), strict=True)) | {"WER": round(100 * totals[1:].sum() / totals[0], 2)}


class _Stream(NamedTuple):
    transcript: Transcript
    settled: list[float]
    shown: list[float]


def live(data: Path, model: str = DEFAULT_MODEL, streams: int = 1) -> Results:
    """The recordings play in real time, `streams` at once. Delays run from a word's end, and include computing."""
    recognizer, corpus = speechconf.load(model), read_corpus(data)
    recordings = [audio.read(utterance.audio) for utterance in corpus]
    whole = recognizer.transcribe_many(recordings, sample_rate=audio.SAMPLE_RATE)
    play(recognizer, recordings[0][: 3 * audio.SAMPLE_RATE])  # This loads the graphs.
    started = time.process_time()
    with ThreadPoolExecutor(streams) as pool:
        played = list(pool.map(lambda samples: play(recognizer, samples), recordings))
    cores = (time.process_time() - started) / sum(transcript.duration for transcript in whole)
    references = [utterance.text for utterance in corpus]
    result: Result = {"streams": streams, "cores a stream": round(cores, 2)}
    for name, transcripts in ("whole", whole), ("live", [stream.transcript for stream in played]):
        result[f"WER, {name}"] = _score(list(zip(references, (one.text for one in transcripts), strict=True)))["WER"]
    settled, shown = (np.concatenate([getattr(stream, name) for stream in played]) for name in ("settled", "shown"))
    delays = {
        "settled, median": np.median(settled),
        "settled, 95%": np.percentile(settled, 95),
        "shown": np.median(shown),
    }
    yield result | {name: round(float(seconds), 2) for name, seconds in delays.items()}


def play(recognizer: Recognizer, samples: np.ndarray) -> _Stream:
    """A word counts as shown from the first update that has its final text at its place."""
    transcription, started, fed = recognizer.start(), time.monotonic(), 0
    settled: list[float] = []
    sightings = defaultdict(list)
    while not transcription.has_ended:
        time.sleep(_CHUNK_SECONDS)
        due = round((time.monotonic() - started) * audio.SAMPLE_RATE)
        update = transcription.feed(samples[fed:due]) if fed < len(samples) else transcription.finish()
        fed, now = due, time.monotonic() - started
        settled += [now - word.end for word in update.final]
        for word in *update.final, *update.partial:
            sightings[normalize_text(word.text)].append((now, word.start))
    shown = [
        min(now for now, start in sightings[normalize_text(word.text)] if abs(start - word.start) < 0.3) - word.end
        for word in transcription.transcript.words
    ]
    return _Stream(transcription.transcript, settled, shown)
