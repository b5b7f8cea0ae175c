"""The rows that train. Ours is the trainer's own loop. The peers get batches of its shapes, ready on the device."""

import json
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib.util import find_spec
from itertools import count

import numpy as np
import soundfile
import torch
import transformers
from torch import Tensor, nn

from speechconf.audio import SAMPLE_RATE
from speechconf.config import HOP_SAMPLES, EncoderConfig
from speechconf.engines.choice import FAST_VARIABLE
from speechconf.nn import Subsampler
from speechconf.nn.masks import length_mask
from speechconf.store import open_model
from speechconf.store.parakeet import convert_tokenizer
from speechconf.training.data.sampler import Sampler
from speechconf.training.settings import PRESETS
from speechconf.training.settings_file import read_settings
from speechconf.training.trainer import Trainer
from tools.benchmark import Results
from tools.benchmark.gpu.measuring import Laps, block_flops, side_by_side
from tools.benchmark.gpu.workload import TOKENS_A_SECOND, Workload, tokenizer_json
from tools.benchmark.training import new_trainer

_MEAN_SECONDS = 12.8
_CURVE_PARTS = 10
_CURVE_GAP = 0.05


class _Enough(Exception):
    """Leaves the trainer's loop before it validates or saves."""


def from_scratch(workload: Workload) -> Results:
    encoder = PRESETS["conformer-m"].model_copy(update=workload.size.small_encoder)
    blank = workload.size.vocabularies["ctc"]
    (tokenizer := workload.folder / "tokenizer.model").write_bytes(bytes(convert_tokenizer(tokenizer_json(blank))))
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
    return _row(workload, encoder, workload.size.batch_clips, settings, peers)


def fine_tuning(workload: Workload) -> Results:
    folder = workload.model("ctc")
    peers = dict.fromkeys(
        ["transformers", "transformers-compiled"],
        lambda: transformers.ParakeetForCTC.from_pretrained(folder, dtype=torch.float32),
    )
    settings = [f"model.base={folder}", "model.adapter_rank=0"]
    batch_clips = max(2, workload.size.batch_clips * 3 // 8)
    return _row(workload, open_model(folder).config.encoder, batch_clips, settings, peers)


class TorchaudioCtc(nn.Module):
    """torchaudio's Conformer between our subsampler and a CTC head, called as the model of transformers is."""

    def __init__(self, c: EncoderConfig, blank: int) -> None:
        from torchaudio.models import Conformer

        super().__init__()
        self.subsampler = Subsampler(c.subsampling, c.mel_bins, c.subsampling_channels, c.width)
        self.conformer = Conformer(c.width, c.heads, c.feed_forward_width, c.layers, c.kernel_size, c.dropout)
        self.output, self.blank = nn.Linear(c.width, blank + 1), blank

    def forward(self, input_features: Tensor, attention_mask: Tensor, labels: Tensor) -> dict[str, Tensor]:
        x, lengths = self.conformer(*self.subsampler(input_features, attention_mask.sum(1)))
        log_probs = self.output(x).float().log_softmax(-1).transpose(0, 1)
        return {"loss": nn.functional.ctc_loss(log_probs, labels, lengths, (labels != self.blank).sum(1), self.blank)}


def _row(
    workload: Workload, encoder: EncoderConfig, batch_clips: int, settings: list[str], peers: dict[str, Callable]
) -> Results:
    """A pass is an epoch."""
    spans, blank = workload.spans(training=True), workload.size.vocabularies["ctc"]
    samples, batch_seconds = np.array(spans)[:, 1], batch_clips * _MEAN_SECONDS * workload.size.length_scale
    random = np.random.default_rng(0)
    targets = [random.integers(2, blank, int(length / SAMPLE_RATE * TOKENS_A_SECOND)) for length in samples]
    # The backward pass has twice the products of the forward one.
    amounts = int(samples.sum()) / SAMPLE_RATE, 3 * block_flops(encoder)

    def ours(name: str) -> Results:
        data = _write_corpus(workload, spans, targets)
        data += [f"data.{key}_seconds={batch_seconds}" for key in ("batch", "pass")]
        endless = ["schedule.epochs=10000", "checkpoints.every_epochs=10000", "precision=bfloat16"]
        (config := workload.folder / "empty.yaml").write_text("{}")
        trainer = _trainer(workload, name.endswith("fast"), str(config), [*settings, *data, *endless])
        laps, step, steps = Laps(workload.device, workload.size.repeats), trainer.learner.step, count(1)

        def counted_step(*arguments: object) -> Tensor:
            outcome = step(*arguments)
            if next(steps) % trainer.sampler.steps_per_epoch == 0:
                laps.mark()
            if laps.finished:
                raise _Enough
            return outcome

        trainer.learner.step = counted_step
        with suppress(_Enough):
            trainer.run()
        yield laps.figures(*amounts)

    def theirs(name: str) -> Results:
        if name == "torchaudio" and not find_spec("torchaudio"):
            yield {"absent": "not installed"}
            return
        model = peers[name]().to(workload.device).train()
        for block in model.encoder.layers if name.endswith("compiled") else ():
            block.compile(dynamic=True)
        optimizer = torch.optim.AdamW(model.parameters(), 1e-5, fused=True)
        sampler, batches = Sampler(samples, round(batch_seconds * SAMPLE_RATE), seed=0), []
        for rows in map(sampler.batch, range(sampler.steps_per_epoch)):
            frames = torch.from_numpy(samples[rows.indices] // HOP_SAMPLES)
            mask = length_mask(frames, int(frames.max()))
            labels = nn.utils.rnn.pad_sequence([torch.from_numpy(targets[i]) for i in rows.indices], True, blank)
            batches.append([x.to(workload.device) for x in (torch.randn(*mask.shape, encoder.mel_bins), mask, labels)])

        def epoch() -> None:
            for features, mask, labels in batches:
                with torch.autocast(workload.device.type, torch.bfloat16):
                    loss = model(input_features=features, attention_mask=mask, labels=labels)["loss"]
                loss.backward()
                nn.utils.clip_grad_norm_(model.parameters(), 5.0)
                optimizer.step()
                optimizer.zero_grad()

        (laps := Laps(workload.device, workload.size.repeats)).run(epoch)
        yield laps.figures(*amounts)

    return side_by_side(workload.systems, {"speechconf": ours, "speechconf-fast": ours} | dict.fromkeys(peers, theirs))


def _write_corpus(workload: Workload, spans: Sequence[tuple[int, int]], targets: Sequence[np.ndarray]) -> list[str]:
    """Excerpts of one WAV file, as in a packed corpus, and the settings that name them."""
    soundfile.write(workload.folder / "shard.wav", workload.sound, SAMPLE_RATE)
    tokenizer, lines = convert_tokenizer(tokenizer_json(workload.size.vocabularies["ctc"])), []
    for index, ((start, length), ids) in enumerate(zip(spans, targets, strict=True)):
        place = {"audio_filepath": "shard.wav", "offset": start / SAMPLE_RATE, "duration": length / SAMPLE_RATE}
        lines.append(json.dumps(place | {"id": str(index), "text": tokenizer.decode(ids.tolist())}) + "\n")
    for name, part in {"train": lines, "valid": lines[:2]}.items():
        (workload.folder / f"{name}.jsonl").write_text("".join(part))
    return [f"data.{name}={workload.folder / name}.jsonl" for name in ("train", "valid")]


def _trainer(workload: Workload, fast: bool, config: str, overrides: Sequence[str]) -> Trainer:
    os.environ[FAST_VARIABLE] = ",".join(workload.fast) if fast else ""
    return new_trainer(workload.folder, config, *overrides, f"device={workload.device}")


def curves(workload: Workload, train: Sequence[str]) -> Results:
    """--train takes the arguments of `speechconf train`. Each result has the mean loss of each tenth of a run.

    The fast paths draw other dropout masks, so a plain run with another seed shows how large a gap is chance.
    """
    config, *overrides = train
    seed, losses, gaps = read_settings(config, [*overrides, "output=."]).seed, {}, {}
    for name, run_seed in {"plain": seed, "next seed": seed + 1, "fast": seed}.items():
        (trainer := _trainer(workload, name == "fast", config, [*overrides, f"seed={run_seed}"])).run()
        steps = np.array(trainer.progress.curves["train/loss"])[:, 1]
        losses[name] = [part.mean() for part in np.array_split(steps, min(_CURVE_PARTS, len(steps)))]
        gaps[name] = np.abs(np.divide(losses[name], losses["plain"]) - 1).max()
        scores = {key: curve[-1][1] for key, curve in trainer.progress.curves.items() if key.startswith("valid/")}
        yield {"run": name, "losses": losses[name], "gap": gaps[name], "seconds": trainer.progress.seconds} | scores
    if not gaps["fast"] <= max(_CURVE_GAP, 2 * gaps["next seed"]):
        yield {"failed": "the fast run does not follow the plain one"}
