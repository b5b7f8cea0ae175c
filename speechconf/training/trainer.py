"""The one training loop. It knows a head only as an `Objective`."""

import math
import time
from collections.abc import Callable
from contextlib import nullcontext
from datetime import timedelta
from pathlib import Path

import torch

from speechconf.audio import SAMPLE_RATE
from speechconf.corpora import Utterance
from speechconf.errors import UsageError
from speechconf.nn import SpeechModel
from speechconf.store import StoredModel
from speechconf.store.folder import write_description
from speechconf.store.weights import write_adapter, write_weights
from speechconf.system import progress, ranks
from speechconf.system.atomic import new_folder
from speechconf.training import checkpoints
from speechconf.training.data.dataset import TrainingSet
from speechconf.training.data.loader import Batch, load_batch, prefetched
from speechconf.training.data.sampler import Rows, Sampler
from speechconf.training.group import Group
from speechconf.training.monitor import Monitor, StepLog, plot_curves
from speechconf.training.objectives.protocol import Objective
from speechconf.training.optimization.learner import Learner
from speechconf.training.optimization.optimizers import changing_tensors, rate_share, warmup_steps
from speechconf.training.settings import TrainSettings
from speechconf.training.validation import Validator

_BLANK_STAGE_STEPS = 1000
_ONLY_BLANKS = (
    "warning: the model outputs only blanks. If that lasts, check the transcripts and give it more steps. In `train`, "
    "also try a lower optimizer.learning_rate, fewer masks, a tokenizer of characters, or loss.intermediate=0.3."
)


class Trainer:
    def __init__(
        self,
        settings: TrainSettings,
        model: SpeechModel,
        objective: Objective,
        corpus: TrainingSet,
        valid: list[Utterance],
        group: Group,
        bfloat16: bool,
        base: StoredModel | None,
    ) -> None:
        """`base` is where the first weights came from."""
        self._settings, self._objective, self.corpus, self._group, self._base = settings, objective, corpus, group, base
        data = settings.data
        self.sampler = Sampler(corpus.samples, round(data.batch_seconds * SAMPLE_RATE), settings.seed)
        self._planned_steps = math.ceil(settings.schedule.epochs * self.sampler.steps_per_epoch)
        # Blanks alone are the usual first stage of CTC, and a fault only if they last until this step.
        warmup = warmup_steps(settings.schedule, self._planned_steps)
        self._blank_step = math.ceil(min(max(warmup, _BLANK_STAGE_STEPS), self._planned_steps / 4))
        self.learner = Learner(model, objective, settings, group, bfloat16)
        self._pass_samples = round(data.pass_seconds * SAMPLE_RATE)
        # On a CPU, reading is a small share of the work, and a thread for it would disturb torch's own.
        usual_workers = min(8, ranks.usable_cores()) if group.device.type == "cuda" else 0
        self._workers = usual_workers if data.workers is None else data.workers
        valid_samples = min(self._pass_samples, round(data.batch_seconds * SAMPLE_RATE))
        self.validator = Validator(valid, objective, group, valid_samples, self._workers)
        fingerprints = {
            "data.train": corpus.fingerprint(),
            "data.train.selections": corpus.selections_fingerprint(),
            "data.valid": self.validator.fingerprint(),
            **self.learner.augmenter.fingerprints,
        }
        self.progress = checkpoints.Progress(settings.resolved(model.config).defining() | fingerprints)

    @property
    def total_steps(self) -> int:
        return min(self._planned_steps, self.progress.last_step or self._planned_steps)

    def resume(self) -> None:
        """Load the newest checkpoint in the output folder, if there is one."""
        run = self._settings.output
        newest = checkpoints.checkpoints_of(run)[-1:]
        if len(set(self._group.gather(tuple(path.name for path in newest)))) > 1:
            raise UsageError(f"The ranks see different checkpoints in {run}. Put it on storage that they all share.")
        stored = checkpoints.read_progress(newest[0]) if newest else self.progress
        stored.require_same(self.progress.identity, run)
        stored.identity = self.progress.identity  # An older release recorded less.
        self.progress = stored
        if stored.step < self.total_steps and (run / "model").exists():
            raise UsageError(f"{run} holds a finished model, but not its last checkpoint. Set a new output.")
        if not newest:
            return
        self.learner.load(*checkpoints.read_tensors(newest[0]))
        if stored.step < self.total_steps:
            self._group.note(f"Resuming from step {stored.step:,} of {self.total_steps:,}.")

    def run(self, *, show_scores: bool = True) -> Path:
        """Train to the end, and return the model's folder. A signal saves, and then raises `SystemExit`."""
        run, state, group = self._settings.output, self.progress, self._group
        if state.step < self.total_steps:
            for rows in self.sampler.heaviest(group.size, self._pass_samples):
                self.learner.probe_memory(self.load(rows)[1][0])
            self.learner.use_graphs()
            monitor = Monitor(run / "tensorboard" if group.is_main else None, state.curves, state.step)
            bar = progress.bar("Training", self.total_steps, done=state.step)
            shown = bar if group.is_main else nullcontext(lambda *_: None)
            with group.deferring_signals() as received, shown as advance:
                self._loop(monitor, advance, received, show_scores)
                # The others wait here for the save, because torchrun kills every rank once one has left.
                if number := max(group.gather(max(received, default=0))):
                    group.note(f"Saved step {state.step:,}. Run the same command to go on.")
                    raise SystemExit(128 + number)
        if group.is_main and not (run / "model").exists():
            plot_curves(run / "curves.png", state.curves, self.sampler.steps_per_epoch)
            best = checkpoints.best_checkpoint(run, state) if self._settings.checkpoints.best else None
            with new_folder(run / "model") as draft:
                checkpoints.copy_model(best or checkpoints.checkpoints_of(run)[-1], draft)
        return run / "model"

    def load(self, rows: Rows) -> tuple[Rows, list[Batch]]:
        """This rank's passes of a global batch."""
        group = self._group
        parts = rows.share(group.rank, group.size, self._pass_samples)
        return rows, [load_batch(self.corpus, part, pinned=group.device.type == "cuda") for part in parts]

    def _loop(self, monitor: Monitor, advance: Callable[..., None], received: list[int], show_scores: bool) -> None:
        """Step until the end or a signal. The last step is always saved."""
        state, every = self.progress, self._settings.checkpoints
        step_log = StepLog(monitor, self._group, self._planned_steps, len(self.corpus))
        valid_steps = math.ceil(every.every_epochs * self.sampler.steps_per_epoch)
        started_at, saved_seconds = time.monotonic() - state.seconds, state.seconds
        plan = map(self.sampler.batch, range(state.step, self._planned_steps))
        for rows, passes in prefetched(self.load, plan, self._workers):
            self._step(rows, passes, step_log)
            stopping = self._synchronize(time.monotonic() - started_at, bool(received))
            advance(1, step_log.status, self.total_steps)
            finished = state.step == self.total_steps
            due = finished or state.step % valid_steps == 0
            if due or state.step == self._blank_step:
                self._validate(monitor, passes[0], step_log.status, show_scores)
            if due or stopping or state.seconds - saved_seconds > 60 * every.every_minutes:
                step_log.read()
                self._save()
                saved_seconds = state.seconds
            if finished or stopping:
                return

    def _synchronize(self, seconds: float, signalled: bool) -> bool:
        """Agree on the time, the last step and whether to stop. Clocks differ, and a signal may reach one rank."""
        state, minutes = self.progress, self._settings.schedule.max_minutes
        shares = torch.tensor([signalled, seconds / self._group.size], dtype=torch.float64)
        stopping, state.seconds = self._group.sum(shares).tolist()
        state.last_step = max(state.step, int(state.step * 60 * minutes / state.seconds)) if minutes else None
        return bool(stopping)

    def _step(self, rows: Rows, passes: list[Batch], step_log: StepLog) -> None:
        settings, state = self._settings, self.progress
        step_log.note_unreadable({problem for batch in passes for problem in batch.problems})
        rate = settings.optimizer.learning_rate * rate_share(settings.schedule, state.step, self.total_steps)
        target_count = int(self.corpus.target_lengths[rows.indices].clip(min=1).sum())
        figures = self.learner.step(passes, target_count, state.step, rate)
        state.step += 1
        step_log.record(state.step, figures, rate, int(self.corpus.samples[rows.indices].sum()) / SAMPLE_RATE)

    def _validate(self, monitor: Monitor, batch: Batch, status: str, show_scores: bool) -> None:
        state, augmenter = self.progress, self.learner.augmenter
        result = self.validator.run(self.learner.average.model)
        monitor.validation(state.step, result)
        waveforms, lengths = batch.on(self._group.device)
        features, frames = augmenter.features(self.learner.model.frontend, waveforms[:1], lengths[:1], 1.0)
        monitor.spectrogram(state.step, augmenter.mask(features, frames)[0, : max(1, int(frames))])
        left = timedelta(seconds=round(state.seconds * (self.total_steps / state.step - 1)))
        parts = [self._scores() if show_scores else "", status, f"{left} left"]
        self._group.note(f"Epoch {self._epochs():g}, step {state.step:,}: {', '.join(filter(None, parts))}")
        if state.step >= self._blank_step and not any(map(str.strip, result.predictions)):
            self._group.note(_ONLY_BLANKS)

    def _save(self) -> None:
        if self._group.is_main:
            run, keep = self._settings.output, self._settings.checkpoints
            checkpoints.save_checkpoint(run, self._write_model, self.progress, self.learner.state(), keep)

    def _write_model(self, folder: Path) -> None:
        model, tokenizer = self.learner.average.model, self._objective.tokenizer
        if self._base and self._settings.model.adapted:
            write_adapter(folder, model.config, tokenizer, self._card(), self._base, changing_tensors(model))
        else:
            write_description(folder, model.config, tokenizer, self._card())
            write_weights(folder, model)

    def _epochs(self) -> float:
        return round(self.progress.step / self.sampler.steps_per_epoch, 1)

    def _scores(self) -> str:
        """The last validation's."""
        curves = {name: curve for name, curve in self.progress.curves.items() if name.startswith("valid/")}
        return ", ".join(f"{name.removeprefix('valid/')} {curve[-1][1]:.2f}%" for name, curve in curves.items())

    def _card(self) -> str:
        origin = "It started from random weights."
        if self._base and self._settings.model.pretrained:
            origin = f"Its encoder is that of `{self._base.title}`, unchanged, and that model's licence applies."
        elif self._base:
            origin = f"It started from `{self._base.title}`, and that model's licence applies."
        return (
            f"# A model trained with speechconf\n\n{origin} It was trained for {self._epochs():g} epochs "
            f"({self.progress.step:,} steps) on {self.corpus.summary()}. "
            f"The licence of that data may apply.\n\n"
            f"Last validation: {self._scores() or 'none yet'}.\n"
        )
