"""One optimiser step: augment, accumulate, all-reduce, clip, update and average."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.checkpoint import checkpoint

from speechconf.audio import SAMPLE_RATE
from speechconf.engines.choice import is_out_of_memory
from speechconf.errors import TrainingError
from speechconf.nn import ConformerBlock, CtcHead, SpeechModel
from speechconf.nn.compiling import compile_blocks
from speechconf.nn.convolution import MaskedBatchNorm
from speechconf.nn.kernels import use_kernels
from speechconf.training.data.augment import Augmenter
from speechconf.training.data.loader import Batch
from speechconf.training.group import Group
from speechconf.training.objectives.protocol import Objective, Targets
from speechconf.training.optimization.cpu import use_cpu_modules
from speechconf.training.optimization.optimizers import RunningAverage, changing_tensors, create_optimizers
from speechconf.training.optimization.replay import ReplayedPass
from speechconf.training.settings import TrainSettings


class _BatchLoss(nn.Module):
    """From a batch to its summed loss. DistributedDataParallel needs that to be one module's forward pass."""

    def __init__(
        self, model: SpeechModel, objective: Objective, augmenter: Augmenter, device: torch.device, bfloat16: bool
    ) -> None:
        super().__init__()
        self.model, self.objective, self.augmenter = model, objective, augmenter
        self.device, self.autocast = device, bfloat16

    def forward(self, batch: Batch, step: int, speed: float) -> Tensor:
        return self.of_features(*self.features(batch, speed), batch.targets, step)

    def features(self, batch: Batch, speed: float) -> tuple[Tensor, Tensor]:
        return self.augmenter.features(self.model.frontend, *batch.on(self.device), speed)

    def of_features(self, features: Tensor, lengths: Tensor, targets: Targets, step: int = 0) -> Tensor:
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.autocast):
            losses = self.objective.losses(self.model, features, lengths, targets, self.augmenter, step)
        return (losses * (lengths > 0)).sum()


class Learner:
    """Trains the parameters of `model` that require a gradient. Wholly frozen modules stay in evaluation mode."""

    def __init__(
        self, model: SpeechModel, objective: Objective, settings: TrainSettings, group: Group, bfloat16: bool
    ) -> None:
        self.model, self._settings, self._group = model.to(group.device).train(), settings, group
        for module in model.modules():
            if (weights := list(module.parameters())) and not any(weight.requires_grad for weight in weights):
                module.eval()
        self.augmenter = Augmenter(settings.augment, group.device)
        self._own_loss = _BatchLoss(model, objective, self.augmenter, group.device, bfloat16)
        self._loss: nn.Module = self._own_loss
        self._replayed: ReplayedPass | None = None
        if group.size > 1:
            # The strides of a depthwise weight's gradient differ only in dimensions of size 1, which costs nothing.
            warnings.filterwarnings("ignore", "Grad strides do not match bucket view strides")
            self._loss = DistributedDataParallel(self._loss)
        self.average = RunningAverage(model, settings.optimizer.average_share, settings.model.adapter_strength)
        # Validation keeps the plain model, which the average has copied by now.
        if group.device.type == "cpu" and not group.fast_paths:
            use_cpu_modules(model)
        if "kernels" in group.fast_paths:
            use_kernels(model)
        if "compile" in group.fast_paths and model.encoder:
            compile_blocks(model.encoder)
        if settings.activation_checkpointing:
            for block in model.modules():
                if isinstance(block, ConformerBlock):
                    block.forward = partial(checkpoint, block.forward, use_reentrant=False)  # type: ignore[method-assign]
        self._optimizers = create_optimizers(model, settings, bfloat16)
        self._parameters = {name: weight for name, weight in model.named_parameters() if weight.requires_grad}
        self._owners = {w: one for one in self._optimizers for part in one.param_groups for w in part["params"]}
        self._statistics = [tensor for name, tensor in changing_tensors(model).items() if name not in self._parameters]

    def use_graphs(self) -> None:
        """Replay single passes from now on, if they can be recorded. Call it after `probe_memory`."""
        settings, group = self._settings, self._group
        # Only the kernels' CTC loss never waits for the card, and CR-CTC's weight changes from step to step.
        suited = {"graphs", "kernels"} <= group.fast_paths and isinstance(self.model.head, CtcHead) and group.size == 1
        if not suited or settings.loss.consistency or settings.activation_checkpointing:
            return
        learns_statistics = any(isinstance(one, MaskedBatchNorm) and one.training for one in self.model.modules())
        # Graphs have memory of their own, beside that of the plain passes which come first for each shape.
        has_room = 4 * torch.cuda.max_memory_allocated(group.device) < torch.cuda.mem_get_info(group.device)[0]
        if has_room and not learns_statistics:
            self._replayed = ReplayedPass(self._own_loss.of_features, list(self._parameters.values()))

    def step(self, passes: Sequence[Batch], target_count: int, step: int, learning_rate: float) -> Tensor:
        """Train on this rank's `passes`. `target_count` is that of the whole global batch.

        It returns the loss and the gradient's norm, still on the device. Every rank sees the same two, so when either
        is not finite they all skip the update.
        """
        statistics = [tensor.clone() for tensor in self._statistics]
        loss = self.accumulate(passes, target_count, step)
        norm = nn.utils.clip_grad_norm_(
            self._parameters.values(), self._settings.optimizer.max_gradient_norm, foreach=True
        )
        figures = torch.stack([loss, norm])
        # The device decides, so that the host can go on to queue the next step.
        applied = figures.isfinite().all()
        for optimizer in self._optimizers:
            for group in optimizer.param_groups:
                group["lr"] = learning_rate * group.get("rate_factor", 1.0)
            optimizer.found_inf = (~applied).float()  # type: ignore[attr-defined]
            optimizer.step()
        self._restore([now.where(applied, before) for now, before in zip(self._statistics, statistics, strict=True)])
        self.average.update(step)
        self.model.zero_grad()
        return figures

    def accumulate(self, passes: Sequence[Batch], target_count: int, step: int, speed: float | None = None) -> Tensor:
        """Leave the gradient of the global batch's loss per target on the parameters, and return that loss."""
        self._seed(step)
        if self._replayed and len(passes) == 1:
            with self._explaining_memory(batch := passes[0]):
                features, lengths = self._own_loss.features(batch, speed or self.augmenter.draw_speed())
                return self._replayed(features, lengths, batch.targets, 1 / target_count)
        total = torch.zeros((), device=self._group.device)
        for batch in passes:
            with self._gradient_sync(batch is passes[-1]), self._explaining_memory(batch):
                loss = self._loss(batch, step, speed or self.augmenter.draw_speed()) / target_count
                # The all-reduce takes the mean over the ranks.
                (loss * self._group.size).backward()
            total += loss.detach()
        return self._group.sum(total)

    def probe_memory(self, batch: Batch) -> None:
        """Allocate as much memory as training on `batch` ever will, and leave the weights as they are."""
        statistics = [tensor.clone() for tensor in self._statistics]
        with self._explaining_memory(batch):
            # An earlier pass's gradients, and the two moments that the optimiser has yet to allocate.
            count = sum(weight.numel() * (1 if self._state_of(weight) else 3) for weight in self._parameters.values())
            reserve = torch.zeros(count, device=self._group.device)
        self.accumulate([batch], 1, 0, min(self._settings.augment.speeds))
        del reserve
        self.model.zero_grad()
        self._restore(statistics)

    def state(self) -> dict[str, Tensor]:
        """All that resuming needs beside the averaged model, which with adapters may be saved merged."""
        tensors = {f"model/{name}": tensor for name, tensor in changing_tensors(self.model).items()}
        if self._settings.model.adapted:
            tensors |= {f"average/{name}": tensor for name, tensor in changing_tensors(self.average.model).items()}
        for name, weight in self._parameters.items():
            tensors |= {f"{kind}/{name}": value for kind, value in self._state_of(weight).items()}
        return tensors

    def load(self, averaged: dict[str, Tensor], state: dict[str, Tensor]) -> None:
        if not self._settings.model.adapted:
            self.average.model.load_state_dict(averaged)
        weights = {"model": changing_tensors(self.model), "average": changing_tensors(self.average.model)}
        for key, value in state.items():
            kind, name = key.split("/")
            if kind in weights:
                weights[kind][name].copy_(value)
            else:
                self._state_of(self._parameters[name])[kind] = value.to(self._group.device, copy=True)

    def _state_of(self, weight: Tensor) -> dict[str, Tensor]:
        return self._owners[weight].state[weight]

    def _restore(self, statistics: list[Tensor]) -> None:
        for tensor, before in zip(self._statistics, statistics, strict=True):
            tensor.copy_(before)

    def _seed(self, step: int) -> None:
        """Each step has a seed of its own, so a checkpoint needs no generator's state."""
        seed = int(np.random.SeedSequence([self._settings.seed, step, self._group.rank]).generate_state(1)[0])
        torch.default_generator.manual_seed(seed)
        if self._group.device.type == "cuda":
            torch.cuda.manual_seed(seed)

    def _gradient_sync(self, last: bool) -> AbstractContextManager[None]:
        shared = self._loss
        return shared.no_sync() if isinstance(shared, DistributedDataParallel) and not last else nullcontext()

    @contextmanager
    def _explaining_memory(self, batch: Batch) -> Iterator[None]:
        try:
            yield
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            rows, samples = batch.waveforms.shape
            seconds = samples / SAMPLE_RATE
            setting = f"pass_seconds below {rows * seconds:.0f}" if rows > 1 else f"max_seconds below {seconds:.0f}"
            raise TrainingError(
                f"{self._group.device} is out of memory for {rows} x {seconds:.1f} s of audio. Lower data.{setting}, "
                "or set activation_checkpointing=true."
            ) from None
