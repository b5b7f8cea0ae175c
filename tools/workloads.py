"""Inputs of any size for the measuring tools, made from the speech and the words of one corpus."""

import json
from collections import Counter
from collections.abc import Iterator
from functools import cached_property, wraps
from itertools import cycle, islice
from pathlib import Path

import av
import numpy as np
import soundfile
import soxr
import torch

from speechconf import audio
from speechconf.audio import SAMPLE_RATE
from speechconf.config import CONFORMER_S, ClassifierConfig, CtcConfig, EncoderConfig, ModelConfig
from speechconf.corpora import read_corpus
from speechconf.nn import SpeechModel
from speechconf.store import open_model
from speechconf.store.weights import save_model

# The codec, rate and layout of each container. The MP4 also has pictures.
CODECS = {
    "flac": ("flac", SAMPLE_RATE, "mono"),
    "m4a": ("aac", SAMPLE_RATE, "mono"),
    "mp3": ("libmp3lame", 44_100, "mono"),
    "mp4": ("aac", 48_000, "stereo"),
}
_PICTURES_A_SECOND = 5


def kept(make):
    """Gives `make` a new folder to fill, once for each set of arguments."""

    @wraps(make)
    def cached(self, *arguments):
        folder = self.folder / "-".join(map(str, [make.__name__, *arguments]))
        if not (made := folder / ".made").exists():
            folder.mkdir(parents=True, exist_ok=True)
            made.write_text(str(make(self, folder, *arguments).relative_to(folder)))
        return folder / made.read_text()

    return cached


class Workloads:
    def __init__(self, corpus: Path, folder: Path) -> None:
        self.utterances, self.folder = read_corpus(corpus), folder.resolve()

    @kept
    def recording(self, folder: Path, minutes: float, container: str) -> Path:
        """Clips joined with pauses of up to 3 s. Their text lies beside it."""
        codec, rate, layout = CODECS[container]
        path, random, texts, seconds, pictures = folder / f"talk.{container}", np.random.default_rng(0), [], 0.0, 0
        with av.open(str(path), "w") as file:
            sound = file.add_stream(codec, rate=rate, layout=layout)
            video = file.add_stream("mpeg4", _PICTURES_A_SECOND, width=640, height=360) if container == "mp4" else None
            for utterance in cycle(self.utterances):
                clip = np.pad(audio.read(utterance.audio), (0, random.integers(3 * SAMPLE_RATE)))
                frame = av.AudioFrame.from_ndarray(soxr.resample(clip, SAMPLE_RATE, rate)[None], "flt", "mono")
                frame.sample_rate = rate
                file.mux(sound.encode(frame))
                texts.append(utterance.text)
                seconds += len(clip) / SAMPLE_RATE
                while video and pictures < seconds * _PICTURES_A_SECOND:
                    blocks = random.integers(256, size=(9, 16), dtype=np.uint8).repeat(40, 0).repeat(40, 1)
                    file.mux(video.encode(av.VideoFrame.from_ndarray(blocks, "gray")))
                    pictures += 1
                if seconds >= 60 * minutes:
                    break
            for stream in file.streams:
                file.mux(stream.encode(None))
        path.with_suffix(".txt").write_text("\n".join(texts), encoding="utf-8")
        return path

    @kept
    def seconds(self, folder: Path, count: int) -> Path:
        """A folder of one-second WAV files, each with a made-up transcript."""
        clips = (audio.read(utterance.audio) for utterance in cycle(self.utterances))
        pieces = (clip[end - SAMPLE_RATE : end] for clip in clips for end in range(SAMPLE_RATE, len(clip), SAMPLE_RATE))
        (folder := folder / "clips").mkdir(exist_ok=True)
        for index, (piece, words) in enumerate(zip(pieces, self._sentences(count, 2), strict=False)):
            soundfile.write(folder / f"{index}.wav", piece, SAMPLE_RATE)
            (folder / f"{index}.txt").write_text(" ".join(words), encoding="utf-8")
        return folder

    @kept
    def manifest(self, folder: Path, count: int) -> Path:
        """The corpus's utterances, repeated as needed."""
        some = self.utterances[:: max(1, len(self.utterances) // count)]
        entries = [
            {
                "audio_filepath": str(u.audio.path),
                "duration": audio.probe(u.audio.path).duration_seconds,
                "text": u.text,
            }
            for u in some
        ]
        lines = (json.dumps({"id": str(index)} | entry) for index, entry in enumerate(islice(cycle(entries), count)))
        return _write(folder / "manifest.jsonl", lines)

    @kept
    def text(self, folder: Path, lines: int, words_a_line: int = 20) -> Path:
        return _write(folder / "text.txt", map(" ".join, self._sentences(lines, words_a_line)))

    @kept
    def transcripts(self, folder: Path, lines: int, words_a_line: int) -> Path:
        """A folder with `ref.tsv`, and `hyp.tsv`, in which a tenth of the words are changed, dropped or doubled."""
        random, references, hypotheses = np.random.default_rng(1), [], []
        for index, words in enumerate(self._sentences(lines, words_a_line)):
            edits = {0: "other", 1: "", 2: "and and"}
            heard = map(edits.get, random.integers(30, size=len(words)).tolist(), words)
            references.append(f"u{index}\t{' '.join(words)}")
            hypotheses.append(f"u{index}\t{' '.join(filter(None, heard))}")
        _write(folder / "ref.tsv", references)
        return _write(folder / "hyp.tsv", hypotheses).parent

    @kept
    def hotwords(self, folder: Path, count: int) -> Path:
        letters = np.random.default_rng(0).choice(list("aeioubdgklmnprst"), (count, 8))
        return _write(folder / "hotwords.txt", map("".join, letters))

    @kept
    def small_model(self, folder: Path) -> Path:
        """Of 2 M random weights, beside which all other costs show clearly."""
        shape = {"layers": 4, "width": 144, "heads": 4, "feed_forward_width": 576}
        return _save_recognizer(folder, EncoderConfig(subsampling="depthwise8", subsampling_channels=64, **shape))

    @kept
    def conformer_s(self, folder: Path, seed: int) -> Path:
        return _save_recognizer(folder, CONFORMER_S, seed)

    @kept
    def classifier(self, folder: Path) -> Path:
        torch.manual_seed(0)
        model = SpeechModel(ModelConfig(head=ClassifierConfig(labels=tuple("abcdefghij"))))
        save_model(folder, model, None, "Random weights.\n")
        return folder

    @cached_property
    def _vocabulary(self) -> tuple[np.ndarray, np.ndarray]:
        counts = Counter(word for utterance in self.utterances for word in utterance.text.lower().split())
        return np.array(list(counts), object), np.cumsum(list(counts.values()))

    def _sentences(self, count: int, length: int) -> Iterator[list[str]]:
        """The corpus's words, as frequent as they are there, in random order."""
        random, (words, totals) = np.random.default_rng(0), self._vocabulary
        for _ in range(count):
            yield words[totals.searchsorted(random.integers(totals[-1], size=length), "right")].tolist()


def _write(path: Path, lines) -> Path:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(line + "\n" for line in lines)
    return path


def _save_recognizer(folder: Path, encoder: EncoderConfig, seed: int = 0) -> Path:
    torch.manual_seed(seed)
    tokenizer = open_model("nvidia/parakeet-ctc-0.6b").tokenizer
    model = SpeechModel(ModelConfig(encoder=encoder, head=CtcConfig(vocabulary_size=len(tokenizer))))
    save_model(folder, model, tokenizer, "Random weights.\n")
    return folder
