"""The trainer's settings, from the amount of data, the device's memory and the time allowed."""

import json
import math
from typing import Any

import psutil
import torch
import yaml

from speechconf.audio import SAMPLE_RATE
from speechconf.config import Settings
from speechconf.engines.choice import has_bfloat16, torch_device
from speechconf.errors import UsageError
from speechconf.store import StoredModel, hub
from speechconf.store.folder import reading
from speechconf.training.finetuning.matching import MAX_SECONDS
from speechconf.training.finetuning.request import Request
from speechconf.training.finetuning.spelling import is_cased
from speechconf.training.run import SETTINGS
from speechconf.training.settings import TrainSettings

PLAN, TRAIN, VALID, RUN = "plan.json", "train.jsonl", "valid.jsonl", "run"
FORMAT_VERSION = 1
_HEAD_RATE = 3e-3
# A joint's weights are ten times the size of a CTC head's, and new ones have only a few hundred steps to get there.
_JOINT_RATE = 3e-2
# A guess at the seconds of audio that a Parakeet trains on in a second.
_PACE = {"cpu": 25, "cuda": 1000}
# The backward pass of 30 s keeps 38 and 43 numbers for each of a block's frames and channels. The rest is room.
_ACTIVATIONS = {"adapters": 50, "full": 60}
# With the gradient, AdamW's two moments and the running average. Under adapters, the base takes 4 at most.
_BYTES_PER_WEIGHT = {"adapters": 5, "full": 26}


class Plan(Settings):
    """All that preparing the data has found. It is kept, so that a run resumes without preparing again."""

    format_version: int = FORMAT_VERSION
    fingerprint: str
    """Of the data, the base model and the method."""
    selections: str | None = None
    """The fingerprint of the data's channels and members of shards. The first release had none."""
    most_utterances: int | None = None
    """How many are sampled from a corpus that is too large for the time allowed."""
    train_utterances: int
    train_seconds: float
    valid_seconds: float
    valid_origin: str
    head: dict[str, Any]
    base_wer: float
    before: list[str]
    """The base model's prediction for each validation utterance."""
    overhead_seconds: float
    """What preparing took, and what loading, exporting and the report are expected to take."""


def read_plan(request: Request) -> Plan | None:
    if not (request.work / PLAN).exists():
        return None
    with reading(request.work / PLAN) as path:
        stored = json.loads(path.read_bytes())
        if stored.get("format_version", 1) > FORMAT_VERSION:
            raise ValueError("a newer speechconf began this run. Upgrade speechconf")
        return Plan.model_validate(stored)


def train_settings(request: Request, plan: Plan, base: StoredModel) -> TrainSettings:
    """A run that has begun keeps all that decides what it learns, whatever this release would choose."""
    work, minutes, tokenizer = request.work, request.max_minutes, request.work / hub.TOKENIZER
    if (work / RUN / SETTINGS).exists():
        settings = yaml.safe_load((work / RUN / SETTINGS).read_bytes())
    else:
        settings = _chosen(request, plan, base)
    pass_seconds, checkpointing = within_memory(request, base)
    settings |= {
        "output": work / RUN,
        "device": str(training_device(request)),
        "precision": "auto" if request.precision == "int8" else request.precision,
        "threads": request.threads,
        "activation_checkpointing": checkpointing,
    }
    settings["data"] |= {"train": work / TRAIN, "valid": work / VALID, "pass_seconds": pass_seconds}
    settings["data"]["tokenizer"] = tokenizer if tokenizer.exists() else None
    settings["schedule"]["max_minutes"] = minutes and max(minutes / 4, minutes - plan.overhead_seconds / 60)
    return TrainSettings.model_validate(settings, strict=False)


def _chosen(request: Request, plan: Plan, base: StoredModel) -> dict[str, Any]:
    classifies, spells = (plan.head.get("kind") == kind for kind in ("classifier", "ctc"))
    full = request.method == "full"
    # Both the batch and the number of steps grow with the root of the data, from what suits half an hour.
    scale = math.sqrt(plan.train_seconds / 1800)
    epochs = min(20, max(2, math.ceil((8 if spells else 3) / scale)))
    # Where the time allows only part of an epoch, a batch that suits all of it would leave too few steps.
    reach_seconds = request.max_seconds * _PACE[training_device(request).type]
    growth = max(1, min(scale, math.sqrt(reach_seconds / 1800)))
    # Muon gains more from a head that works. With AdamW and fewer masks, a new one leaves its blanks behind sooner.
    kind, rate = ("adamw", 1e-4) if full else ("adamw", _HEAD_RATE) if spells else ("muon", 2e-3)
    head_rate = _HEAD_RATE
    if not plan.head and (full or base.config.head.kind != "ctc"):
        head_rate = rate if full else _JOINT_RATE  # Beside adapters, only the rows of new tokens learn.
    mask_bins = round((15 if spells else 27) * min(1, base.config.mel_bins / 80))
    masks = {"frequency_mask_bins": mask_bins, "time_masks": 2 if spells else 5}
    return {
        "data": {"batch_seconds": min(600, 24 * growth, max(4, plan.train_seconds / 15))},
        "model": {
            "base": str(base.hub_name or base.folder.resolve()),
            "adapter_rank": 0 if full else 16,
            # A cased model has more to forget. The less any base knows of the speech, the less of it is worth keeping.
            "adapter_strength": min(1, max(0.6 if is_cased(base.tokenizer) else 0.8, plan.base_wer + 0.3)),
            "encoder": {"dropout": 0.0},
            "head": plan.head,
        },
        # Another speed is another voice, which may be just what a label tells.
        "augment": {"speeds": [1] if classifies else [0.9, 1, 1.1]} | masks,
        "optimizer": {
            "kind": kind,
            "learning_rate": rate,
            "head_rate_factor": head_rate / rate,
            "weight_decay": 0,
            "max_gradient_norm": 1,
            "average_share": 0.1,
        },
        "schedule": {"epochs": epochs, "warmup_steps": round(15 * growth)},
        "checkpoints": {
            # Validation only draws the curve, so a few times are enough.
            "every_epochs": max(epochs / 5, min(1, 10 * plan.valid_seconds / plan.train_seconds + 0.05)),
            "every_minutes": 5,
            "keep": 1,  # The last one is the result. Picking the best would flatter the report.
        },
    }


def training_device(request: Request) -> torch.device:
    return torch_device("cpu" if request.precision == "int8" else request.device)


def within_memory(request: Request, base: StoredModel) -> tuple[float, bool]:
    """The audio that one pass may hold, and whether it must compute each block twice to fit."""
    if (encoder := base.config.encoder) is None:
        raise UsageError(f"{base.name} has no encoder to build on. Name a speech recogniser as --model.")
    device = training_device(request)
    torch.cuda.empty_cache()  # What the base's engine has freed would still count as in use.
    free = torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else psutil.virtual_memory().available
    if (fixed := encoder.block_weights * _BYTES_PER_WEIGHT[request.method]) > free and request.method == "full":
        raise UsageError(
            f"Training all weights needs {fixed / 2**30:.0f} GiB, and {device} has {free / 2**30:.0f} GiB free. "
            "Leave --method out, to train adapters."
        )
    number_bytes = 2 if request.precision != "float32" and has_bfloat16(device) else 4
    frames = SAMPLE_RATE / encoder.frame_samples
    per_second = number_bytes * _ACTIVATIONS[request.method] * encoder.layers * encoder.width * frames
    seconds = 0.7 * (free - fixed) / per_second
    # A CPU gains nothing from more at once.
    return min(600 if device.type == "cuda" else 40, max(MAX_SECONDS, seconds)), seconds < MAX_SECONDS
