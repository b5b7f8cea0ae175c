"""Tiny models, and a stand-in engine that really does recognise a language of tones."""

import io
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import sentencepiece
import torch

from speechconf.config import ClassifierConfig, CtcConfig, EncoderConfig, FrontendConfig, ModelConfig, TdtConfig
from speechconf.nn import SpeechModel
from speechconf.pipeline.recognizer import Recognizer
from speechconf.pipeline.segmenter import Segmenter
from speechconf.text.tokenizer import Tokenizer

ROOT = Path(__file__).parent.parent
DEMO = ROOT / "egs" / "demo.flac"
DEMO_TEXT = "The morning train was late again, so we walked along the river and talked about music."
RATE = 16000
CTC, TDT = "nvidia/parakeet-ctc-0.6b", "nvidia/parakeet-tdt-0.6b-v3"


def train_tokenizer(text, **options):
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([text]),
        model_writer=model,
        normalization_rule_name="identity",
        bos_id=-1,
        eos_id=-1,
        minloglevel=2,
        **options,
    )
    return Tokenizer(model.getvalue())


TOKENIZER = train_tokenizer(DEMO_TEXT, model_type="bpe", vocab_size=40)


def tiny_model(head="ctc", **settings):
    """Random everywhere: a norm or a bias left at its initial value would hide its own faults."""
    sizes = {"layers": 2, "width": 32, "heads": 2, "feed_forward_width": 64, "subsampling_channels": 8}
    style = {"subsampling": "depthwise8", "conv_norm": "batch", "kernel_size": 9, "scale_input": True}
    size = len(TOKENIZER)
    config = ModelConfig(
        encoder=EncoderConfig(**sizes | style | settings),
        head=CtcConfig(vocabulary_size=size) if head == "ctc" else TdtConfig(kind=head, vocabulary_size=size, width=16),
    )
    torch.manual_seed(0)
    return randomized(SpeechModel(config))


def tiny_classifier(encoder=False, **settings):
    config = ModelConfig(
        frontend=FrontendConfig(statistics="corpus"),
        encoder=tiny_model(layers=1).config.encoder if encoder else None,
        head=ClassifierConfig(**{"labels": ("yes", "no", "go on"), "width": 8} | settings),
    )
    torch.manual_seed(0)
    model = SpeechModel(config)
    model.frontend.mean.fill_(-9)
    model.frontend.deviation.fill_(4)
    return randomized(model)


def randomized(model):
    for name, tensor in model.state_dict().items():
        if "running_var" in name:
            tensor.uniform_(0.5, 1.5)
        elif tensor.is_floating_point() and (tensor.ndim == 1 or "bias" in name):
            tensor += 0.1 * torch.randn_like(tensor)
    return model.eval()


def noise(seconds, seed=0, level=0.1):
    return level * np.random.default_rng(seed).standard_normal(round(seconds * RATE), np.float32)


def cli(*arguments, stdin=None, env=None):
    command = [sys.executable, "-m", "speechconf", *map(str, arguments)]
    done = subprocess.run(command, input=stdin, capture_output=True, env=env, timeout=300)
    done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
    assert "Traceback" not in done.stderr, done.stderr
    return done


TONES = {word: 400 + 400 * index for index, word in enumerate(["do", "re", "mi", "fa", "sol", "la", "ti"])}
TONE_SECONDS = 0.32


def sing(words, level=0.1):
    """One swelling tone a word, with no pause between them."""
    time = np.arange(round(TONE_SECONDS * RATE)) / RATE
    tones = [np.sin(2 * np.pi * TONES[word] * time) * np.hanning(len(time)) ** 0.5 for word in words]
    return level * np.concatenate(tones).astype(np.float32)


def hoarse(samples):
    """For what must not pass for a machine's tone."""
    return samples * (1 + noise(len(samples) / RATE, level=0.5))


def melody(count, seed=0):
    """Words of which no two neighbours are the same."""
    steps = np.random.default_rng(seed).integers(1, len(TONES), count)
    return [list(TONES)[index % len(TONES)] for index in np.cumsum(steps)]


@torch.no_grad()
def tone_classifier(labels=("do", "mi", "la ti")):
    """A real model that knows each label, as `sing` sings it, by the nearest mean spectrum."""
    model = tiny_classifier(labels=labels, block="pooling", pooling="mean", layer_norm=False)
    means = torch.cat([model.frontend(torch.from_numpy(sing(label.split()))[None])[0].mean(1) for label in labels])
    model.head.output.weight.copy_(4 * means)
    model.head.output.bias.copy_(-2 * means.square().sum(1))
    return model


class ToneEngine:
    """CTC outputs for `sing`. As a real model would, it mishears a word that the window's edge cuts short."""

    description, workers, batch_samples = "tones", 2, 100 * RATE

    def __init__(self, tokenizer):
        self.ids = [tokenizer.encode(word)[0] for word in TONES]
        self.blank = len(tokenizer)
        self.lengths = []

    def encode(self, waveforms, *, alone=False):
        self.lengths += map(len, waveforms)
        return [self.hear(waveform) for waveform in waveforms]

    def hear(self, waveform):
        frames = np.pad(waveform, (0, -len(waveform) % 1280)).reshape(-1, 1280)
        power = np.abs(np.fft.rfft(frames)) ** 2
        tones = power[:, [hz * 1280 // RATE for hz in TONES.values()]]
        best = np.where(tones.max(1) > 0.1 * power.sum(1), np.take(self.ids, tones.argmax(1)), self.blank)
        for edge, inner in (0, 1), (-1, -2):
            if len(best) > 1 and best[edge] != best[inner] and abs(waveform[[edge, inner]]).max() > 0.01:
                best[edge] = self.ids[0]
        return np.where(np.arange(self.blank + 1) == best[:, None], -0.01, -10).astype(np.float32)


def tone_recognizer():
    tokenizer = train_tokenizer(" ".join(TONES), model_type="word", vocab_size=len(TONES) + 1)
    config = tiny_model().config.model_copy(update={"head": CtcConfig(vocabulary_size=len(tokenizer))})
    return Recognizer(SimpleNamespace(config=config, tokenizer=tokenizer), ToneEngine(tokenizer))


def windows(samples):
    """Those of a recording that have samples."""
    segmenter = Segmenter()
    return [window for window in (*segmenter.push(samples), *segmenter.finish()) if len(window.samples)]
