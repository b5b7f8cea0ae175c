"""Measures how the time and peak memory of the commands grow with the length of one recording.

    python tools/measure_scale.py LibriSpeech/dev-other --minutes 10 180

The corpus's clips are joined, and repeated as needed. Without --model it uses a small model with random weights,
beside which any growth in memory shows clearly.
"""

import argparse
import sys
import tempfile
from itertools import cycle
from pathlib import Path

import av
import numpy as np
import torch
from processes import measure

from speechconf import audio
from speechconf.config import CtcConfig, EncoderConfig, ModelConfig
from speechconf.corpora import read_corpus
from speechconf.nn import SpeechModel
from speechconf.store import open_model
from speechconf.store.weights import save_model

CODECS = {"flac": "flac", "mp3": "libmp3lame", "m4a": "aac"}


def write_recording(path: Path, utterances, minutes: float) -> None:
    """Write the recording, and its text beside it."""
    rng, texts, samples = np.random.default_rng(0), [], 0
    with av.open(str(path), "w") as container:
        stream = container.add_stream(CODECS[path.suffix[1:]], rate=audio.SAMPLE_RATE, layout="mono")
        for utterance in cycle(utterances):
            clip = np.pad(audio.read(utterance.audio), (0, rng.integers(3 * audio.SAMPLE_RATE)))
            frame = av.AudioFrame.from_ndarray(clip[None], format="flt", layout="mono")
            frame.sample_rate = audio.SAMPLE_RATE
            container.mux(stream.encode(frame))
            texts.append(utterance.text)
            if (samples := samples + len(clip)) >= minutes * 60 * audio.SAMPLE_RATE:
                break
        container.mux(stream.encode(None))
    path.with_suffix(".txt").write_text("\n".join(texts), encoding="utf-8")


def save_small_model(folder: Path) -> None:
    torch.manual_seed(0)
    tokenizer = open_model("nvidia/parakeet-ctc-0.6b").tokenizer
    encoder = EncoderConfig(
        subsampling="depthwise8",
        subsampling_channels=64,
        layers=4,
        width=144,
        heads=4,
        feed_forward_width=576,
    )
    model = SpeechModel(ModelConfig(encoder=encoder, head=CtcConfig(vocabulary_size=len(tokenizer))))
    save_model(folder, model, tokenizer, "Random weights.\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model")
    parser.add_argument("--minutes", type=float, nargs="+", default=[10, 180])
    parser.add_argument("--container", choices=CODECS, default="flac")
    parser.add_argument("--command", choices=["transcribe", "align"], default="transcribe")
    args = parser.parse_args()
    utterances = read_corpus(args.data)
    with tempfile.TemporaryDirectory() as scratch:
        if not (model := args.model):
            save_small_model(model := Path(scratch, "model"))
        command = [sys.executable, "-m", "speechconf", args.command, "--model", str(model), "--format", "srt"]
        for index, minutes in enumerate([0.1, *args.minutes]):
            path = Path(scratch, f"{index}.{args.container}")
            write_recording(path, utterances, minutes)
            inputs = [path, path.with_suffix(".txt")] if args.command == "align" else [path]
            seconds, gib, _ = measure([*command, *map(str, inputs)])
            if index:  # The first only fills the engine cache.
                print(f"{minutes:g} minutes: {seconds:.1f} s, {gib * 1024:.0f} MiB", flush=True)


if __name__ == "__main__":
    main()
