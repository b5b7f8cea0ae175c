"""Corpora in the language of tones, which a tiny model learns in seconds, and the settings to train on them."""

import io
import json

import numpy as np
import soundfile
import torch
from support import RATE, TONES, melody, sing

from speechconf.config import CtcConfig, EncoderConfig, ModelConfig
from speechconf.nn import SpeechModel
from speechconf.text.tokenizer_training import train_tokenizer
from speechconf.training.group import Group
from speechconf.training.run import create_trainer
from speechconf.training.settings_file import read_settings

TINY = [
    "model.encoder={layers: 2, width: 32, heads: 2, feed_forward_width: 64, subsampling_channels: 4, mel_bins: 24}",
    "augment={frequency_mask_bins: 2, time_masks: 2}",
    "data.batch_seconds=6",
    "loss.intermediate=0",
    "optimizer={kind: adamw, learning_rate: 1.5e-3}",
    "schedule.epochs=2",
    "checkpoints.every_epochs=1",
    "device=cpu",
    "precision=float32",
    "threads=1",
]
PLAIN = ["model.encoder.dropout=0", "augment={speeds: [1], frequency_masks: 0, time_masks: 0}"]


def write_manifest(path, entries):
    path.write_text("".join(json.dumps(entry) + "\n" for entry in entries))
    return path


def sung_entries(folder, count, seed=0, max_words=4):
    entries = []
    for index in range(seed, seed + count):
        words = melody(1 + index % max_words, index)
        soundfile.write(path := folder / f"{index}.wav", samples := sing(words), RATE)
        entries.append({"audio_filepath": str(path), "text": " ".join(words), "duration": len(samples) / RATE})
    return entries


def tone_network(steps=300):
    """A CTC model and its tokenizer. It is told each frame's letter: in so few steps, CTC's own loss may stall."""
    torch.manual_seed(0)
    random, tokenizer = np.random.default_rng(0), train_tokenizer(TONES, "char")
    blank = len(tokenizer)
    sizes = {"layers": 2, "width": 32, "heads": 2, "feed_forward_width": 64, "subsampling_channels": 4, "mel_bins": 24}
    encoder = EncoderConfig(**sizes, kernel_size=15, dropout=0.0)
    model = SpeechModel(ModelConfig(encoder=encoder, head=CtcConfig(vocabulary_size=blank)))
    frames = {word: [blank, blank, *tokenizer.encode(word), *[blank] * 8][:8] for word in TONES}
    optimizer = torch.optim.Adam(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-2, steps)
    for step in range(steps):
        count = 1 + step % 12
        melodies = [melody(count, (step, row)) for row in range(24 // count)]
        wanted = torch.tensor([[frames[word] for word in words] for words in melodies]).flatten(1)
        songs = [_rounded(sing(words), random) for words in melodies]
        log_probs, _ = model(torch.from_numpy(np.stack(songs)))
        optimizer.zero_grad()
        torch.nn.functional.nll_loss(log_probs[:, : wanted.shape[1]].mT, wanted).backward()
        optimizer.step()
        schedule.step()
    return model.eval(), tokenizer


def _rounded(samples, random):
    """Where there is no tone, the features are of nothing but the rounding, which differs from format to format."""
    kind, subtype = random.choice([("WAV", "FLOAT"), ("WAV", "PCM_16"), ("FLAC", "PCM_16")])
    soundfile.write(file := io.BytesIO(), samples, RATE, subtype, format=kind)
    return soundfile.read(io.BytesIO(file.getvalue()), dtype="float32")[0]


def arguments(corpus, output, *overrides):
    """Those of `speechconf train`. `corpus` is a folder with train.jsonl and valid.jsonl."""
    data = [f"data.{name}={corpus / name}.jsonl" for name in ("train", "valid")]
    return ["conformer-xs", *TINY, *data, f"output={output}", *map(str, overrides)]


def settings(corpus, output, *overrides):
    config, *rest = arguments(corpus, output, *overrides)
    return read_settings(config, rest)


def trainer(corpus, output, *overrides, group=None):
    return create_trainer(settings(corpus, output, *overrides), group or Group(torch.device("cpu")))


def longest(trainer):
    return max(map(trainer.sampler.batch, range(trainer.sampler.steps_per_epoch)), key=lambda rows: rows.width)


def gradient(trainer, rows):
    """Of one global batch, by parameter."""
    trainer.learner.accumulate(trainer.load(rows)[1], target_count=10, step=0)
    found = {name: weight.grad.clone() for name, weight in trainer.learner.model.named_parameters()}
    trainer.learner.model.zero_grad()
    return found
