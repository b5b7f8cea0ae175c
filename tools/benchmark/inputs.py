"""Inputs of any size, made from the speech and the words of one corpus."""

import json
import shutil
import sys
from collections.abc import Iterable, Iterator
from functools import partialmethod
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import soundfile
import soxr

from speechconf import audio
from speechconf.audio import SAMPLE_RATE
from speechconf.config import ClassifierConfig, CtcConfig, EncoderConfig, ModelConfig
from speechconf.corpora import read_corpus
from speechconf.store import open_model
from speechconf.text.tokenizer import Tokenizer
from tools.benchmark.measuring import measure

CTC_MODEL = "nvidia/parakeet-ctc-0.6b"


class Inputs:
    """Each public method that takes a path writes one kind of input there, of a size."""

    def __init__(self, data: Path, work: Path) -> None:
        self._utterances, self._work = read_corpus(data.resolve()), work

    def path(self, kind: str, size: float) -> Path:
        """Made on first use."""
        folder = self._work / f"{kind}-{size}"
        path = folder / {"manifest": "input.jsonl", "text": "input.txt", "lm": "input.arpa"}.get(kind, f"input.{kind}")
        if not (done := folder / ".done").exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            getattr(self, kind)(path, size)
            done.touch()
        return path

    def _recording(self, path: Path, minutes: float, codec: str, rate: int) -> None:
        """Clips joined with pauses of up to 3 s. Their text lies beside it."""
        import av  # The GPU rows run without it.

        random, texts, seconds, utterances = np.random.default_rng(0), [], 0.0, cycle(self._utterances)
        with av.open(str(path), "w") as file:
            sound = file.add_stream(codec, rate=rate, layout="mono")
            while seconds < 60 * minutes:
                clip = np.pad(audio.read((utterance := next(utterances)).audio), (0, random.integers(3 * SAMPLE_RATE)))
                frame = av.AudioFrame.from_ndarray(soxr.resample(clip, SAMPLE_RATE, rate)[None], "flt", "mono")
                frame.sample_rate = rate
                file.mux(sound.encode(frame))
                texts.append(utterance.text)
                seconds += len(clip) / SAMPLE_RATE
            file.mux(sound.encode(None))
        _write(Path(f"{path}.txt"), texts)

    flac = partialmethod(_recording, codec="flac", rate=SAMPLE_RATE)
    m4a = partialmethod(_recording, codec="aac", rate=SAMPLE_RATE)
    mp3 = partialmethod(_recording, codec="libmp3lame", rate=44_100)

    def clips(self, folder: Path, count: int) -> None:
        """One-second WAV files, each with a made-up transcript."""
        clips = (audio.read(utterance.audio) for utterance in cycle(self._utterances))
        pieces = (clip[end - SAMPLE_RATE : end] for clip in clips for end in range(SAMPLE_RATE, len(clip), SAMPLE_RATE))
        folder.mkdir()
        for index, (piece, words) in enumerate(zip(pieces, self._sentences(count, 2), strict=False)):
            soundfile.write(folder / f"{index}.wav", piece, SAMPLE_RATE)
            _write(folder / f"{index}.txt", [" ".join(words)])

    def manifest(self, path: Path, count: int) -> None:
        """The corpus's utterances, repeated as needed."""
        entries = cycle(
            {"audio_filepath": str(u.audio.path), "duration": audio.probe(u.audio).duration_seconds, "text": u.text}
            for u in self._utterances[:: max(1, len(self._utterances) // count)]
        )
        _write(path, (json.dumps({"id": str(index)} | entry) for index, entry in enumerate(islice(entries, count))))

    def text(self, path: Path, lines: int) -> None:
        _write(path, map(" ".join, self._sentences(lines, 20)))

    def lm(self, path: Path, lines: int) -> None:
        measure(sys.executable, "-m", "speechconf", "lm", self.path("text", lines), "--output", path)

    def transcripts(self, folder: Path, lines: int, words_a_line: int = 20) -> None:
        folder.mkdir()
        for name, texts in zip(("ref.tsv", "hyp.tsv"), self.texts_with_errors(lines, words_a_line), strict=True):
            _write(folder / name, (f"u{number}\t{text}" for number, text in enumerate(texts)))

    def texts_with_errors(self, lines: int, words_a_line: int) -> list[list[str]]:
        """References, and hypotheses in which a tenth of the words are changed, dropped or doubled."""
        random, edits = np.random.default_rng(1), {0: "other", 1: "", 2: "and and"}
        references = list(self._sentences(lines, words_a_line))
        edited = (map(edits.get, random.integers(30, size=words_a_line).tolist(), words) for words in references)
        return [[" ".join(filter(None, words)) for words in side] for side in (references, edited)]

    def transcript(self, folder: Path, words: int) -> None:
        self.transcripts(folder, 1, words)

    def hotwords(self, path: Path, count: int) -> None:
        _write(path, map("".join, np.random.default_rng(0).choice(list("aeioubdgklmnprst"), (count, 8))))

    def small_model(self, folder: Path, seed: int) -> None:
        shape = {"layers": 4, "width": 144, "heads": 4, "feed_forward_width": 576, "subsampling_channels": 64}
        encoder, tokenizer = EncoderConfig(subsampling="depthwise8", **shape), open_model(CTC_MODEL).tokenizer
        _save(folder, ModelConfig(encoder=encoder, head=CtcConfig(vocabulary_size=len(tokenizer))), tokenizer, seed)

    def classifier(self, folder: Path, seed: int) -> None:
        _save(folder, ModelConfig(head=ClassifierConfig(labels=tuple("abcdefghij"))), None, seed)

    def _sentences(self, count: int, length: int) -> Iterator[list[str]]:
        """The corpus's words, as frequent as they are there, in random order."""
        words = np.array([word for utterance in self._utterances for word in utterance.text.lower().split()], object)
        random = np.random.default_rng(0)
        return (words[random.integers(len(words), size=length)].tolist() for _ in range(count))


def _write(path: Path, lines: Iterable[str]) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(line + "\n" for line in lines)


def _save(folder: Path, config: ModelConfig, tokenizer: Tokenizer | None, seed: int) -> None:
    import torch

    from speechconf.nn import SpeechModel
    from speechconf.store.weights import save_model

    torch.manual_seed(seed)
    folder.mkdir()
    save_model(folder, SpeechModel(config), tokenizer, "Random weights.\n")
