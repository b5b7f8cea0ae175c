"""The optimiser, its schedule, and the running average of the weights."""

import copy
import math
from collections import defaultdict

import torch
from torch import Tensor, nn

from speechconf.nn import SpeechModel
from speechconf.training.optimization.muon import Muon
from speechconf.training.settings import ScheduleSettings, TrainSettings

_MAX_WARMUP_SHARE = 0.25


def create_optimizers(model: SpeechModel, run: TrainSettings, bfloat16: bool) -> list[torch.optim.Optimizer]:
    """AdamW, which leaves biases and norms undecayed, and Muon for the Conformer blocks' matrices if it is chosen."""
    settings, matrices = run.optimizer, []
    alike: dict[tuple[bool, bool], list[Tensor]] = defaultdict(list)
    for name, weight in model.named_parameters():
        if not weight.requires_grad:
            continue
        if settings.kind == "muon" and weight.ndim == 2 and ".blocks." in name:
            matrices.append(weight)
        else:
            alike[weight.ndim > 1 and not name.endswith("bias"), name.startswith("head.")].append(weight)
    groups = [
        {
            "params": weights,
            # Beside adapters, a head may hold pretrained rows that must stay as they are.
            "weight_decay": settings.weight_decay * (decayed and not (in_head and run.model.adapted)),
            "rate_factor": settings.head_rate_factor if in_head else 1.0,
        }
        for (decayed, in_head), weights in alike.items()
    ]
    optimizers: list[torch.optim.Optimizer] = []
    if groups:
        optimizers.append(torch.optim.AdamW(groups, betas=settings.betas, fused=True))
    if matrices:
        optimizers.append(Muon(matrices, settings.weight_decay, torch.bfloat16 if bfloat16 else torch.float32))
    return optimizers


def warmup_steps(settings: ScheduleSettings, total_steps: int) -> int:
    """A warm-up meant for a longer run shrinks with this one."""
    return max(1, min(settings.warmup_steps, round(_MAX_WARMUP_SHARE * total_steps)))


def rate_share(settings: ScheduleSettings, step: int, total_steps: int) -> float:
    """The share of the peak learning rate at `step`, counted from 0."""
    warmup = warmup_steps(settings, total_steps)
    if step < warmup:
        return (step + 1) / warmup
    if settings.kind == "noam":
        return math.sqrt(warmup / (step + 1))
    return (1 + math.cos(math.pi * (step - warmup) / (total_steps - warmup))) / 2


def changing_tensors(model: nn.Module) -> dict[str, Tensor]:
    """The model's state without its frozen weights."""
    frozen = {name for name, parameter in model.named_parameters() if not parameter.requires_grad}
    return {name: tensor for name, tensor in model.state_dict().items() if name not in frozen}


class RunningAverage:
    """A copy of a model that follows its weights over about the last `share` of the steps so far.

    The window grows with the run, so one setting suits a hundred steps and a million. Adapters are followed
    at `adapter_strength`: part of the way from the base keeps most of a gain, and forgets far less
    (Wortsman et al., 2022).
    """

    def __init__(self, model: SpeechModel, share: float, adapter_strength: float = 1.0) -> None:
        frozen = {id(parameter): parameter for parameter in model.parameters() if not parameter.requires_grad}
        self.model = copy.deepcopy(model, frozen).eval()
        self._share = share
        self._averages = list(changing_tensors(self.model).values())
        self._weights = changing_tensors(model)
        self._strength = adapter_strength

    def update(self, step: int) -> None:
        aims = [weight * self._strength if name.endswith(".up") else weight for name, weight in self._weights.items()]
        torch._foreach_lerp_(self._averages, aims, 1 / (1 + self._share * step))
