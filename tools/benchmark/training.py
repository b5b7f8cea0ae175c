"""Rows that time training steps. Side by side, the systems get the same batches and take each step in turn."""

import json
import os
import subprocess
import tempfile
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np
import torch
import transformers

from speechconf.audio import SAMPLE_RATE
from speechconf.config import EncoderConfig
from speechconf.corpora import read_corpus
from speechconf.engines.choice import has_bfloat16, torch_device
from speechconf.store import open_model
from speechconf.text.tokenizer_training import train_tokenizer
from speechconf.training.data.loader import Batch
from speechconf.training.group import Group
from speechconf.training.run import create_trainer, set_up_process
from speechconf.training.settings import PRESETS
from speechconf.training.settings_file import read_settings
from speechconf.training.trainer import Trainer
from tools.benchmark import Results
from tools.benchmark.inputs import CTC_MODEL
from tools.benchmark.measuring import timed

CPU = torch.device("cpu")
# Where a CPU only emulates bfloat16, no user of a peer would choose it.
_PRECISIONS = ("float32", "bfloat16") if has_bfloat16(CPU) else ("float32",)
_WARM_UP_STEPS = 3
_ADAPTED_LAYERS = r".*layers\.\d+\.(feed_forward\d\.linear\d|self_attn\.[qkvo]_proj|conv\.pointwise_conv\d)"
# Takes a step on a batch, and returns its seconds.
type Step = Callable[[Batch], float]


def new_trainer(work: Path, config: str, *overrides: str) -> Trainer:
    """As `speechconf train` would make it, with a new output folder."""
    settings = read_settings(config, [*overrides, f"output={tempfile.mkdtemp(dir=work)}"])
    set_up_process(settings)
    return create_trainer(settings, Group(torch_device(settings.device)))


def _data_settings(data: Path, work: Path, tokens: int | None) -> list[str]:
    settings = [f"data.train={data}", f"data.valid={data}"]
    if tokens:
        tokenizer = train_tokenizer((utterance.text for utterance in read_corpus(data)), size=tokens)
        (path := work / "tokenizer.model").write_bytes(bytes(tokenizer))
        settings.append(f"data.tokenizer={path}")
    return settings


def _step(trainer: Trainer, passes: Sequence[Batch], step: int) -> float:
    """Reading the outcome waits for the device."""
    targets = sum(int(batch.targets.lengths.sum()) for batch in passes)
    return timed(lambda: trainer.learner.step(passes, targets, step, 1e-5).tolist())[1]


def _side_by_side(trainer: Trainer, peers: dict[str, Step], steps: int) -> Results:
    seconds, audio_seconds = Counter(), 0.0
    for step in range(_WARM_UP_STEPS + steps):
        (batch,) = trainer.load(trainer.sampler.batch(step))[1]
        taken = {"speechconf": _step(trainer, [batch], step)} | {name: peer(batch) for name, peer in peers.items()}
        if step >= _WARM_UP_STEPS:
            seconds.update(taken)
            audio_seconds += int(batch.lengths.sum()) / SAMPLE_RATE
    for name, total in seconds.items():
        yield {"system": name, "rtfx": audio_seconds / total, "speechconf_is_faster_by": total / seconds["speechconf"]}


def against_nemo(data: Path, nemo: str, work: Path, preset: str = "conformer-s", steps: int = 8) -> Results:
    """Features, SpecAugment, dropout, the CTC loss over 1,024 tokens, clipping and the fused AdamW.

    Ours also keeps its running average. NeMo runs without Lightning, in the CPU's precisions and with both of its
    kinds of attention. --nemo is the Python of its environment.
    """
    with ExitStack() as stack:
        peers = {}
        for name, sdpa in {"NeMo": False, "NeMo, SDPA": True}.items():  # Before they can inherit our process's set-up.
            step = _start_nemo(nemo, PRESETS[preset], sdpa, work / "batch.npz", stack)
            peers |= {f"{name}, {kind}": partial(step, kind == "bfloat16") for kind in _PRECISIONS}
        plain = "augment.speeds=[1]", "loss.intermediate=0", "optimizer.kind=adamw", "data.batch_seconds=120"
        trainer = new_trainer(work, preset, *_data_settings(data, work, 1024), *plain, "device=cpu")
        yield from _side_by_side(trainer, peers, steps)


def _start_nemo(
    python: str, encoder: EncoderConfig, sdpa: bool, path: Path, stack: ExitStack
) -> Callable[[bool, Batch], float]:
    """It answers on a pipe of its own, since NeMo logs to standard output."""
    ours, theirs = os.pipe()
    script, shape = Path(__file__).parents[1] / "peers/nemo_peer.py", json.dumps(encoder.model_dump() | {"sdpa": sdpa})
    command = [python, script, shape, str(torch.get_num_threads()), str(theirs)]
    process = stack.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=2, pass_fds=[theirs]))
    os.close(theirs)
    answers = stack.enter_context(os.fdopen(ours))

    def step(bfloat16: bool, batch: Batch) -> float:
        np.savez(path, *batch.on(CPU), *batch.targets.on(CPU))
        process.stdin.write(json.dumps([str(path), bfloat16]).encode() + b"\n")
        process.stdin.flush()
        return float(answers.readline())

    return step


def against_peft(data: Path, work: Path, model: str = CTC_MODEL, steps: int = 12) -> Results:
    """Rank-16 adapters on the same layers of a CTC model, with no dropout. It needs `pip install peft`.

    Ours also augments, and uses Muon and a running average, as `finetune` does. The peer is transformers with the
    fused AdamW, in bfloat16 where the CPU has it, and with adapters in float32 (PEFT's default) or in bfloat16.
    """
    settings = ["model=", f"model.base={model}", "model.encoder.dropout=0", "model.adapter_strength=0.8"]
    settings += ["optimizer={kind: muon, weight_decay: 0}", "data.batch_seconds=24", "device=cpu"]
    trainer = new_trainer(work, "conformer-s", *_data_settings(data, work, None), *settings)
    peers = {f"PEFT, {name} adapters": _peft_step(model, name == "float32") for name in _PRECISIONS}
    return _side_by_side(trainer, peers, steps)


def _peft_step(name: str, float32_adapters: bool) -> Step:
    from peft import LoraConfig, get_peft_model

    extractor = transformers.ParakeetFeatureExtractor.from_pretrained(folder := open_model(name).folder)
    model = transformers.ParakeetForCTC.from_pretrained(folder, dtype=getattr(torch, _PRECISIONS[-1]))
    adapters = LoraConfig(r=16, lora_alpha=16, target_modules=_ADAPTED_LAYERS)
    model = get_peft_model(model, adapters, autocast_adapter_dtype=float32_adapters).eval()
    optimizer = torch.optim.AdamW([weight for weight in model.parameters() if weight.requires_grad], 1e-4, fused=True)

    def step(batch: Batch) -> None:
        clips = [row[:length].numpy() for row, length in zip(*batch.on(CPU), strict=True)]
        inputs = extractor(clips, sampling_rate=SAMPLE_RATE, return_tensors="pt").to(model.dtype)
        real = torch.arange(batch.targets.ids.shape[1]) < batch.targets.lengths[:, None]
        model(**inputs, labels=batch.targets.ids.where(real, model.config.pad_token_id)).loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    return lambda batch: timed(step, batch)[1]


def configs(
    data: Path, config: Sequence[str], work: Path, set: Sequence[str] = (), steps: int = 4, tokens: int = 1024
) -> Results:
    """With loading, augmentation and the optimiser. The same steps are taken twice, and the second time counts."""
    settings = _data_settings(data, work, tokens)
    for name in config:
        trainer = new_trainer(work, name, *settings, *set)
        for step in [*range(steps)] * 2:
            if step == 0:
                seconds = samples = 0
            (_, passes), loading_seconds = timed(trainer.load, trainer.sampler.batch(step))
            seconds += loading_seconds + _step(trainer, passes, step)
            samples += sum(int(batch.lengths.sum()) for batch in passes)
        parameters = sum(weight.numel() for weight in trainer.learner.model.parameters())
        yield {"config": Path(name).stem, "parameters": parameters, "rtfx": samples / SAMPLE_RATE / seconds}
