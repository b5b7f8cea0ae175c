"""Every measured figure comes from a row here: `python -m tools.benchmark --list`.

A row is a function that yields a dictionary for each result, and a line in `ROWS`. Its parameters are its options;
one whose type is a class of this package stands for that class's own. `work` is a folder for its files.
A result with the key `failed` makes the exit status 1.
"""

from collections.abc import Iterator
from typing import Any

type Result = dict[str, Any]
type Results = Iterator[Result]

# Each module is imported when its row is chosen, since some need Triton or transformers.
ROWS = {
    "speed": ("speed.peers", "Throughput, memory and start-up on a CPU, beside ONNX Runtime, transformers and NeMo"),
    "interfaces": ("speed.interfaces", "Time and memory of the commands and calls, on inputs of three sizes"),
    "memory": ("speed.memory", "Peak memory against the length of one recording"),
    "wer": ("scoring.against_werx", "`wer` on many utterances, beside werx"),
    "server": ("serving.server", "The server under load, beside faster-whisper, and over 10,000 requests"),
    "parity": ("accuracy.parity", "Our float32 tokens and log-probabilities against those of transformers"),
    "precisions": ("accuracy.precisions", "WER at lower precisions against float32"),
    "searches": ("accuracy.searches", "WER and speed with a beam, hotwords and an n-gram"),
    "long-audio": ("accuracy.long_audio", "Clips joined into one recording, against the same clips one by one"),
    "recordings": ("recordings.errors", "Errors on real recordings by source, greedily and with each search"),
    "live": ("recordings.live", "WER, delays and cost of live transcription, against the whole file"),
    "word-times": ("accuracy.word_times", "Errors of word times, on spoken digits"),
    "speakers": ("speakers.speakers", "cpWER of calls with and without echo, reading speeds, and words given to turns"),
    "train-step": ("training.against_nemo", "A training step on a CPU, beside NeMo"),
    "finetune-step": ("training.against_peft", "A fine-tuning step on a CPU, beside PEFT"),
    "train-configs": ("training.configs", "Training throughput of settings files"),
    "blocks": ("blocks.blocks", "The classifier blocks against a BiLSTM, on spoken digits"),
    "ctc-arrays": ("gpu.inference.ctc_arrays", "GPU: many arrays through the CTC model, beside transformers"),
    "ctc-files": ("gpu.inference.ctc_files", "GPU: many FLAC files through the CTC model"),
    "tdt-files": ("gpu.inference.tdt_files", "GPU: many FLAC files through the TDT model"),
    "clip": ("gpu.inference.clip", "GPU: one short clip a call"),
    "train": ("gpu.training.from_scratch", "GPU: training conformer-m, beside transformers and torchaudio"),
    "finetune": ("gpu.training.fine_tuning", "GPU: training all weights of the 0.6B model"),
    "host": ("gpu.inference.host", "The host's limit for a GPU: the recogniser around an engine that takes no time"),
    "curves": ("gpu.training.curves", "GPU: whether the loss with the fast paths follows the plain one"),
    "kernels": ("gpu.kernels.timings", "GPU: each Triton kernel against its plain method"),
    "kernel-resources": ("gpu.kernels.compiled_resources", "The kernels' shared memory and registers. It needs no GPU"),
}
GROUPS = {"gpu": ["ctc-arrays", "ctc-files", "tdt-files", "clip", "train", "finetune", "host"]}
