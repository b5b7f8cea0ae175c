"""The rows that train. Ours is the trainer's own loop. The peers get batches of its shapes, ready on the device."""

import json
import os
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib.util import find_spec
from itertools import count

import numpy as np
import soundfile
import torch
import transformers
from torch import nn

from speechconf.audio import SAMPLE_RATE
from speechconf.config import HOP_SAMPLES, EncoderConfig
from speechconf.engines.choice import FAST_VARIABLE
from speechconf.nn import Subsampler
from speechconf.nn.masks import length_mask
from speechconf.store import open_model
from speechconf.store.parakeet import convert_tokenizer
from speechconf.training.data.sampler import Sampler
from speechconf.training.group import Group
from speechconf.training.run import create_trainer
from speechconf.training.settings import PRESETS
from speechconf.training.settings_file import read_settings
from speechconf.training.trainer import Trainer

from .measuring import Laps, Results, block_flops, each
from .workload import TOKENS_A_SECOND, Workload, tokenizer_json

_MEAN_SECONDS = 12.8
_CURVE_PARTS = 10
_CURVE_GAP = 0.05


class _Enough(Exception):
    """Leaves the trainer's loop before it validates or saves."""


def from_scratch(work: Workload) -> Results:
    encoder, blank = PRESETS["conformer-m"].model_copy(update=work.size.small_encoder), work.size.vocabularies["ctc"]
    (tokenizer := work.folder / "tokenizer.model").write_bytes(bytes(convert_tokenizer(tokenizer_json(blank))))
    settings = [f"model.encoder={encoder.model_dump_json()}", f"data.tokenizer={tokenizer}"]
    sizes = {
        "num_hidden_layers": encoder.layers,
        "hidden_size": encoder.width,
        "intermediate_size": encoder.feed_forward_width,
        "num_attention_heads": encoder.heads,
        "conv_kernel_size": encoder.kernel_size,
        "subsampling_conv_channels": encoder.subsampling_channels,
        "subsampling_factor": 4,
        "layerdrop": 0.0,
    }
    config = transformers.ParakeetCTCConfig(encoder_config=sizes, vocab_size=blank + 1, pad_token_id=blank)
    peers = dict.fromkeys(["transformers", "transformers-compiled"], lambda: transformers.ParakeetForCTC(config))
    peers["torchaudio"] = lambda: TorchaudioCtc(encoder, blank)
    return _row(work, encoder, work.size.batch_clips, settings, peers)


def fine_tuning(work: Workload) -> Results:
    folder = work.model("ctc")
    peers = dict.fromkeys(
        ["transformers", "transformers-compiled"],
        lambda: transformers.ParakeetForCTC.from_pretrained(folder, dtype=torch.float32),
    )
    settings = [f"model.base={folder}", "model.adapter_rank=0"]
    return _row(work, open_model(folder).config.encoder, max(2, work.size.batch_clips * 3 // 8), settings, peers)


class TorchaudioCtc(nn.Module):
    """torchaudio's Conformer between our subsampler and a CTC head, called as the model of transformers is."""

    def __init__(self, c: EncoderConfig, blank: int) -> None:
        from torchaudio.models import Conformer

        super().__init__()
        self.subsampler = Subsampler(c.subsampling, c.mel_bins, c.subsampling_channels, c.width)
        self.conformer = Conformer(c.width, c.heads, c.feed_forward_width, c.layers, c.kernel_size, c.dropout)
        self.output, self.blank = nn.Linear(c.width, blank + 1), blank

    def forward(self, input_features, attention_mask, labels):
        x, lengths = self.conformer(*self.subsampler(input_features, attention_mask.sum(1)))
        log_probs = self.output(x).float().log_softmax(-1).transpose(0, 1)
        return {"loss": nn.functional.ctc_loss(log_probs, labels, lengths, (labels != self.blank).sum(1), self.blank)}


def _row(
    work: Workload, encoder: EncoderConfig, batch_clips: int, settings: list[str], peers: dict[str, Callable]
) -> Results:
    """A pass is an epoch."""
    spans, blank = work.spans(training=True), work.size.vocabularies["ctc"]
    samples, batch_seconds = np.array(spans)[:, 1], batch_clips * _MEAN_SECONDS * work.size.length_scale
    random = np.random.default_rng(0)
    targets = [random.integers(2, blank, int(length / SAMPLE_RATE * TOKENS_A_SECOND)) for length in samples]
    # The backward pass has twice the products of the forward one.
    amounts = int(samples.sum()) / SAMPLE_RATE, 3 * block_flops(encoder)

    def ours(name: str) -> Results:
        data = _write_corpus(work, spans, targets) + [
            f"data.{key}_seconds={batch_seconds}" for key in ("batch", "pass")
        ]
        endless = ["schedule.epochs=10000", "checkpoints.every_epochs=10000", "precision=bfloat16"]
        (config := work.folder / "empty.yaml").write_text("{}")
        trainer = _trainer(work, name.endswith("fast"), str(config), [*settings, *data, *endless])
        laps, step, steps = Laps(work.device, work.size.repeats), trainer.learner.step, count(1)

        def counted_step(*arguments):
            outcome = step(*arguments)
            if next(steps) % trainer.sampler.steps_per_epoch == 0:
                laps.mark()
            if laps.finished:
                raise _Enough
            return outcome

        trainer.learner.step = counted_step
        with suppress(_Enough):
            trainer.run()
        yield name, laps.figures(*amounts)

    def theirs(name: str) -> Results:
        if name == "torchaudio" and not find_spec("torchaudio"):
            yield name, {"absent": "not installed"}
            return
        model = peers[name]().to(work.device).train()
        for block in model.encoder.layers if name.endswith("compiled") else ():
            block.compile(dynamic=True)
        optimizer = torch.optim.AdamW(model.parameters(), 1e-5, fused=True)
        sampler, batches = Sampler(samples, round(batch_seconds * SAMPLE_RATE), seed=0), []
        for rows in map(sampler.batch, range(sampler.steps_per_epoch)):
            frames = torch.from_numpy(samples[rows.indices] // HOP_SAMPLES)
            mask = length_mask(frames, int(frames.max()))
            labels = nn.utils.rnn.pad_sequence([torch.from_numpy(targets[i]) for i in rows.indices], True, blank)
            batches.append([x.to(work.device) for x in (torch.randn(*mask.shape, encoder.mel_bins), mask, labels)])

        def epoch() -> None:
            for features, mask, labels in batches:
                with torch.autocast(work.device.type, torch.bfloat16):
                    loss = model(input_features=features, attention_mask=mask, labels=labels)["loss"]
                loss.backward()
                nn.utils.clip_grad_norm_(model.parameters(), 5.0)
                optimizer.step()
                optimizer.zero_grad()

        (laps := Laps(work.device, work.size.repeats)).run(epoch)
        yield name, laps.figures(*amounts)

    return each(work.systems, {"speechconf": ours, "speechconf-fast": ours} | dict.fromkeys(peers, theirs))


def _write_corpus(work: Workload, spans: Sequence[tuple[int, int]], targets: Sequence[np.ndarray]) -> list[str]:
    """Excerpts of one WAV file, as in a packed corpus, and the settings that name them."""
    soundfile.write(work.folder / "shard.wav", work.sound, SAMPLE_RATE)
    tokenizer, lines = convert_tokenizer(tokenizer_json(work.size.vocabularies["ctc"])), []
    for index, ((start, length), ids) in enumerate(zip(spans, targets, strict=True)):
        place = {"audio_filepath": "shard.wav", "offset": start / SAMPLE_RATE, "duration": length / SAMPLE_RATE}
        lines.append(json.dumps(place | {"id": str(index), "text": tokenizer.decode(ids.tolist())}) + "\n")
    for name, part in {"train": lines, "valid": lines[:2]}.items():
        (work.folder / f"{name}.jsonl").write_text("".join(part))
    return [f"data.{name}={work.folder / name}.jsonl" for name in ("train", "valid")]


def _trainer(work: Workload, fast: bool, config: str, overrides: Sequence[str]) -> Trainer:
    os.environ[FAST_VARIABLE] = ",".join(work.fast) if fast else ""
    output = tempfile.mkdtemp(dir=work.folder)
    return create_trainer(read_settings(config, [*overrides, f"output={output}"]), Group(work.device))


def curves(work: Workload, config: str, *overrides: str) -> dict:
    """The fast paths draw other dropout masks, so a plain run with another seed shows how large a gap is chance."""
    seed = read_settings(config, [*overrides, "output=."]).seed
    runs = {"plain": (False, seed), "fast": (True, seed), "plain, next seed": (False, seed + 1)}
    report: dict = {}
    for name, (fast, seed) in runs.items():
        (trainer := _trainer(work, fast, config, [*overrides, f"seed={seed}"])).run()
        recorded = trainer.progress.curves
        losses = np.array(recorded["train/loss"])[:, 1]
        parts = [float(part.mean()) for part in np.array_split(losses, min(_CURVE_PARTS, len(losses)))]
        scores = {key: curve[-1][1] for key, curve in recorded.items() if key.startswith("valid/")}
        gap = float(np.abs(np.divide(parts, report["plain"]["losses"] if report else parts) - 1).max())
        report[name] = {"losses": parts, "gap": gap, "seconds": trainer.progress.seconds} | scores
        print(f"{name:17}", *(f"{loss:7.3f}" for loss in parts), f" largest gap {gap:.1%}", flush=True)
    report["follows"] = report["fast"]["gap"] <= max(_CURVE_GAP, 2 * report["plain, next seed"]["gap"])
    print(f"The fast run {'follows' if report['follows'] else 'DOES NOT follow'} the plain one.")
    return report
