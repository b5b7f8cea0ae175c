"""Synthetic audio of LibriSpeech's lengths, and random Parakeet models that emit tokens at a real rate."""

import json
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, product
from pathlib import Path
from string import ascii_lowercase
from typing import Literal, get_args

import numpy as np
import soundfile
import torch
import transformers

from speechconf.audio import SAMPLE_RATE
from speechconf.engines.choice import FAST_VARIABLE, fast_paths, torch_device

TOKENS_A_SECOND = 4.6
_FRAMES_A_SECOND = 12.5
# Logits this far apart are as sure as a trained model's. The recogniser would decode doubtful words again.
_LOGIT_SPREAD = 100
_SOUND_SECONDS = 60


@dataclass(frozen=True)
class Size:
    encoder: dict
    """The settings of the 0.6B models, in the names of transformers."""
    small_encoder: dict
    """Those of the model that is trained from scratch, in ours."""
    vocabularies: dict[str, int]
    decoder_width: int
    clips: int
    length_scale: float
    batch_clips: int
    repeats: int


def _encoder(layers: int, width: int, heads: int, channels: int) -> dict:
    sizes = {"num_hidden_layers": layers, "hidden_size": width, "intermediate_size": 4 * width}
    return sizes | {"num_attention_heads": heads, "subsampling_conv_channels": channels, "layerdrop": 0.0}


_TINY_ENCODER = {"layers": 1, "width": 32, "heads": 2, "feed_forward_width": 64, "subsampling_channels": 4}
REAL = Size(_encoder(24, 1024, 8, 256), {}, {"ctc": 1024, "tdt": 8192}, 640, 2620, 1.0, 128, repeats=3)
TINY = Size(_encoder(1, 32, 2, 4), _TINY_ENCODER, {"ctc": 128, "tdt": 128}, 16, 4, 0.25, 3, repeats=1)


System = Literal["speechconf", "speechconf-fast", "transformers", "transformers-compiled", "torchaudio"]


class Workload:
    """`fast` lists the fast paths of `speechconf-fast`. `tiny` has tiny models and little audio, to try the tool."""

    def __init__(
        self,
        work: Path,
        device: str = "cuda",
        tiny: bool = False,
        fast: str = "all",
        systems: Sequence[System] = get_args(System),
    ) -> None:
        self.size, self.folder = (TINY, work / "tiny") if tiny else (REAL, work / "real")
        self.folder.mkdir(exist_ok=True)
        os.environ[FAST_VARIABLE] = fast
        self.device, self.fast, self.systems = torch_device(device), fast_paths(), systems
        if self.device.type == "cuda":
            torch.cuda.set_device(self.device.index or 0)
            print(torch.cuda.get_device_name())
        transformers.logging.disable_progress_bar()

    @cached_property
    def sound(self) -> np.ndarray:
        """Swelling chords, five a second, over faint noise: nothing in it is taken for a pause or a new voice."""
        random, count = np.random.default_rng(0), SAMPLE_RATE // 5
        hz = random.uniform([150, 550, 1600, 4000], [550, 1600, 4000, 7000], (5 * _SOUND_SECONDS, 4))
        chords = np.sin(2 * np.pi * hz[..., None] * np.arange(count) / SAMPLE_RATE).sum(1) * np.hanning(count)
        return (0.05 * chords.ravel() + random.normal(0, 0.003, chords.size)).astype(np.float32)

    def spans(self, training: bool = False) -> list[tuple[int, int]]:
        """Starts in `sound` and lengths: like test-clean's, 7.4 s on average, or the training sets', 12.8 s."""
        random, count = np.random.default_rng(0), self.size.clips
        seconds = random.lognormal(np.log(6), 0.66, count).clip(1.3, 35)
        if training:
            seconds = np.where(
                random.random(count) < 0.8, random.uniform(12, 16.5, count), random.uniform(2, 12, count)
            )
        lengths = (seconds * self.size.length_scale * SAMPLE_RATE).astype(int)
        return list(zip(random.integers(len(self.sound) - lengths).tolist(), lengths.tolist(), strict=True))

    @cached_property
    def clips(self) -> list[np.ndarray]:
        return [self.sound[start : start + length] for start, length in self.spans()]

    @cached_property
    def files(self) -> list[Path]:
        paths = [self.folder / f"{index}.flac" for index in range(len(self.clips))]
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda path, clip: soundfile.write(path, clip, SAMPLE_RATE), paths, self.clips))
        return paths

    def model(self, head: str) -> Path:
        """A folder as transformers saves it, which both sides load."""
        if not (folder := self.folder / head).exists():
            torch.manual_seed(0)
            with self.device:
                model = self._random_model(head).eval()
            extractor = transformers.ParakeetFeatureExtractor(model.config.encoder_config.num_mel_bins)
            features = extractor(self.sound[: 30 * SAMPLE_RATE], sampling_rate=SAMPLE_RATE, return_tensors="pt")
            _give_real_rate(model, features["input_features"].to(self.device))
            model.save_pretrained(folder)
            extractor.save_pretrained(folder)
            (folder / "tokenizer.json").write_text(json.dumps(tokenizer_json(self.size.vocabularies[head])))
        return folder

    def _random_model(self, head: str) -> transformers.PreTrainedModel:
        blank, is_ctc = self.size.vocabularies[head], head == "ctc"
        encoder = self.size.encoder | dict.fromkeys(["scale_input", "attention_bias", "convolution_bias"], is_ctc)
        encoder |= {"num_mel_bins": 80 if is_ctc else 128}
        if is_ctc:
            config = transformers.ParakeetCTCConfig(encoder_config=encoder, vocab_size=blank + 1, pad_token_id=blank)
            return transformers.ParakeetForCTC(config)
        sizes = {"vocab_size": blank + 1, "blank_token_id": blank, "decoder_hidden_size": self.size.decoder_width}
        return transformers.ParakeetForTDT(transformers.ParakeetTDTConfig(encoder_config=encoder, **sizes))


@torch.no_grad()
def _give_real_rate(model: transformers.PreTrainedModel, features: torch.Tensor) -> None:
    # From the usual small weights, the subsampler's output is nearly constant, and every frame gets the same token.
    for module in model.encoder.subsampling.modules():
        if isinstance(module, torch.nn.Conv2d | torch.nn.Linear):
            torch.nn.init.kaiming_normal_(module.weight)
    x, blank = model.encoder(features).last_hidden_state[0], model.config.vocab_size - 1
    spoken_share = TOKENS_A_SECOND / _FRAMES_A_SECOND
    if isinstance(model, transformers.ParakeetForCTC):
        layer = model.ctc_head
    else:
        layer = model.joint.head
        x = (_spread(model.encoder_projector, x, 1) + model.decoder(x.new_full((1, 1), blank, dtype=int))[0]).relu()
        spoken_share *= np.mean(model.config.durations[1:])
    logits = _spread(layer, x, _LOGIT_SPREAD)
    layer.weight[blank], layer.bias[blank] = 0, logits[:, :blank].amax(1).quantile(1 - spoken_share)
    # No duration of 0, on which transformers could stay for ever. A CTC head has no such output.
    layer.bias[blank + 1 : blank + 2] = -100 * _LOGIT_SPREAD


def _spread(layer: torch.nn.Module, x: torch.Tensor, deviation: float) -> torch.Tensor:
    """Give each output of a linear layer, on `x`, a mean of 0 and this deviation, and return those outputs."""
    weight = layer.weight.view(len(layer.weight), -1)
    weight *= deviation / (x @ weight.T).std(0)[:, None]
    layer.bias.copy_(-weight @ x.mean(0))
    return x @ weight.T + layer.bias


def tokenizer_json(size: int) -> dict:
    """Letters and their strings, of which three in five start a word, as in English speech."""
    strings = ("".join(letters) for count in (1, 2, 3) for letters in product(ascii_lowercase, repeat=count))
    strings = list(islice(strings, size))
    inner = strings[: size * 2 // 5]
    pieces = ["<unk>", "▁", *inner, *("▁" + string for string in strings)][:size]
    model = {"type": "BPE", "unk_token": "<unk>", "vocab": {piece: id for id, piece in enumerate(pieces)}}
    return {"added_tokens": [], "normalizer": None, "model": model}
