"""NeMo's side of the CPU benchmarks: Conformer-CTC models with random weights.

NeMo brings over a hundred packages, so it has an environment of its own, in which speechconf is not needed:

    python -m venv ~/nemo && ~/nemo/bin/pip install "nemo_toolkit[asr]"

`transcribers.py` transcribes with it. Run as a script, it takes the training steps of the row `train-step`.
"""

import json
import os
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import sentencepiece
import soundfile
import torch
from nemo.collections.asr.models import EncDecCTCModelBPE
from omegaconf import OmegaConf

MODULES = "nemo.collections.asr.modules"
VOCABULARY_SIZE = 1024
PARAKEET = {
    "n_layers": 24,
    "d_model": 1024,
    "n_heads": 8,
    "conv_kernel_size": 9,
    "subsampling": "dw_striding",
    "subsampling_factor": 8,
    "subsampling_conv_channels": 256,
}


def create_model(encoder: dict) -> EncDecCTCModelBPE:
    with tempfile.TemporaryDirectory() as folder:
        # Only the tokenizer's size matters here.
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=(f"w{number}" for number in range(VOCABULARY_SIZE)),
            model_prefix=f"{folder}/tokenizer",
            model_type="word",
            vocab_size=VOCABULARY_SIZE,
            minloglevel=2,
        )
        Path(folder, "vocab.txt").touch()
        config = {
            "sample_rate": 16000,
            "ctc_reduction": "mean_volume",
            "tokenizer": {"dir": folder, "type": "bpe"},
            "preprocessor": {
                "_target_": f"{MODULES}.AudioToMelSpectrogramPreprocessor",
                "features": 80,
                "window_size": 0.025,
                "pad_to": 0,
            },
            "spec_augment": {
                "_target_": f"{MODULES}.SpectrogramAugmentation",
                "freq_masks": 2,
                "freq_width": 27,
                "time_masks": 10,
                "time_width": 0.05,
            },
            "encoder": {"_target_": f"{MODULES}.ConformerEncoder", "feat_in": 80, **encoder},
            "decoder": {"_target_": f"{MODULES}.ConvASRDecoder", "feat_in": encoder["d_model"], "num_classes": -1},
            "decoding": {"strategy": "greedy_batch"},
            "validation_ds": {"defer_setup": True},  # Read by `transcribe`.
        }
        return EncDecCTCModelBPE(OmegaConf.create(config))


def transcriber(threads: int, bfloat16: bool) -> Callable[[list[str]], list[str]]:
    """A model of the CTC Parakeet's shape, behind NeMo's `transcribe`."""
    torch.set_num_threads(threads)
    model = create_model(PARAKEET).eval().requires_grad_(False)
    # Only blanks: random words would cost more to decode than real ones.
    model.decoder.decoder_layers[0].bias[-1] = 100
    if bfloat16:  # Cast once, which is faster than under autocast alone.
        model.encoder.bfloat16()

    def transcribe(files: list[str]) -> list[str]:
        by_length = sorted(files, key=lambda file: soundfile.info(file).frames)  # NeMo pads its batches.
        with torch.autocast("cpu", torch.bfloat16, enabled=bfloat16):
            hypotheses = model.transcribe(by_length, verbose=False)
        texts = {file: hypothesis.text for file, hypothesis in zip(by_length, hypotheses, strict=True)}
        return [texts[file] for file in files]

    return transcribe


def take_steps(encoder: str, threads: str, answers: str) -> None:
    """For each line of standard input, which names a batch's file and a precision, answer with a step's seconds."""
    torch.set_num_threads(int(threads))
    ours = json.loads(encoder)
    names = {"n_layers": "layers", "d_model": "width", "n_heads": "heads", "conv_kernel_size": "kernel_size"}
    names |= {"subsampling_conv_channels": "subsampling_channels", "dropout_att": "dropout", "use_pytorch_sdpa": "sdpa"}
    shape = {theirs: ours[name] for theirs, name in names.items()} | {"conv_norm_type": f"{ours['conv_norm']}_norm"}
    kind, factor = ("striding", 4) if ours["subsampling"] == "conv4" else ("dw_striding", 8)
    model = create_model(shape | {"subsampling": kind, "subsampling_factor": factor, "dropout_emb": 0.0}).train()
    optimizer = torch.optim.AdamW(model.parameters(), 1e-5, fused=True)
    with os.fdopen(int(answers), "w") as answer:
        print(f"NeMo has {sum(weight.numel() for weight in model.parameters()):,} parameters", flush=True)
        for line in sys.stdin:
            path, bfloat16 = json.loads(line)
            waveforms, lengths, ids, id_counts = map(torch.from_numpy, np.load(path).values())
            started = time.perf_counter()
            with torch.autocast("cpu", torch.bfloat16, enabled=bfloat16):
                log_probs, frames, _ = model(input_signal=waveforms, input_signal_length=lengths)
                loss = model.loss(log_probs=log_probs, targets=ids, input_lengths=frames, target_lengths=id_counts)
            loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 5.0, foreach=True)
            optimizer.step()
            optimizer.zero_grad()
            print(time.perf_counter() - started, file=answer, flush=True)


if __name__ == "__main__":
    take_steps(*sys.argv[1:])
