"""The one training loop. It knows a head only as a `Task`."""

import math
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, nullcontext
from datetime import timedelta
from pathlib import Path
from statistics import fmean

import torch

from speechconf import progress, ranks
from speechconf.audio import SAMPLE_RATE
from speechconf.corpora import Utterance
from speechconf.errors import TrainingError, UsageError
from speechconf.nn import SpeechModel
from speechconf.store.weights import save_model
from speechconf.training import checkpoints
from speechconf.training.dataset import TrainingSet
from speechconf.training.group import Group
from speechconf.training.learner import Learner, Outcome
from speechconf.training.loader import Batch, load_batch, prefetched
from speechconf.training.monitor import Monitor, plot_curves
from speechconf.training.optimization import rate_share, warmup_steps
from speechconf.training.sampler import Rows, Sampler
from speechconf.training.settings import TrainSettings
from speechconf.training.task import Task
from speechconf.training.validation import Validator

_MAX_SKIPPED_STEPS = 10
_MAX_UNREADABLE_SHARE = 0.05
_LOGGED_POINTS = 400
_BLANK_STAGE_STEPS = 1000
_ONLY_BLANKS = (
    "warning: the model outputs only blanks. If that lasts, lower optimizer.learning_rate, or use fewer masks, "
    "a tokenizer of characters, or loss.intermediate=0.3."
)


class Trainer:
    def __init__(
        self,
        settings: TrainSettings,
        model: SpeechModel,
        task: Task,
        corpus: TrainingSet,
        valid: list[Utterance],
        group: Group,
        bfloat16: bool,
        origin: str,
    ) -> None:
        """`origin` says, for the model's README, where its first weights came from."""
        self._settings, self._task, self.corpus, self._group, self._origin = settings, task, corpus, group, origin
        data = settings.data
        self.sampler = Sampler(corpus.samples, round(data.batch_seconds * SAMPLE_RATE), settings.seed)
        self.total_steps = math.ceil(settings.schedule.epochs * self.sampler.steps_per_epoch)
        self.learner = Learner(model, task, settings, group, bfloat16)
        self._pass_samples = round(data.pass_seconds * SAMPLE_RATE)
        # On a CPU, reading is a small share of the work, and a thread for it would disturb torch's own.
        usual_workers = min(8, ranks.usable_cores()) if group.device.type == "cuda" else 0
        self._workers = usual_workers if data.workers is None else data.workers
        valid_samples = min(self._pass_samples, round(data.batch_seconds * SAMPLE_RATE))
        self.validator = Validator(valid, task, group, valid_samples, self._workers)
        identity = settings.resolved(model.config).defining() | {"data.train": corpus.fingerprint()}
        self.progress = checkpoints.Progress(identity)
        self._unreadable: set[str] = set()

    def resume(self) -> None:
        """Take up the newest checkpoint in the output folder, if there is one."""
        run = self._settings.output
        newest = checkpoints.checkpoints_of(run)[-1:]
        if len(set(self._group.gather(tuple(path.name for path in newest)))) > 1:
            raise UsageError(f"The ranks see different checkpoints in {run}. Put it on storage that they all share.")
        stored = checkpoints.read_progress(newest[0]) if newest else self.progress
        for name, before in stored.identity.items():
            if (now := self.progress.identity.get(name, before)) != before:
                change = "other utterances or tokens" if name == "data.train" else f"{name}={before}, not {now}"
                raise UsageError(f"The run in {run} was started with {change}. Undo that, or set a new output.")
        if stored.step < self.total_steps and (run / "model").exists():
            raise UsageError(f"{run} holds a finished model, but not its last checkpoint. Set a new output.")
        if not newest:
            return
        self.learner.load(*checkpoints.read_tensors(newest[0]))
        self.progress = stored
        if stored.step < self.total_steps:
            self._group.note(f"Resuming from step {stored.step:,} of {self.total_steps:,}.")

    def run(self) -> Path:
        """Train to the end, and return the model's folder. A signal saves, and then raises `SystemExit`."""
        run, state = self._settings.output, self.progress
        if state.step < self.total_steps:
            for rows in self.sampler.heaviest(self._group.size, self._pass_samples):
                self.learner.rehearse(self.load(rows)[1][0])
            monitor = Monitor(run / "tensorboard" if self._group.leads else None, state.curves, state.step)
            bar = progress.bar("Training", self.total_steps, done=state.step)
            shown = bar if self._group.leads else nullcontext(lambda *_: None)
            with closing(monitor), _deferred_signals() as received, shown as advance:
                self._loop(monitor, advance, received)
        if self._group.leads and not (run / "model").exists():
            plot_curves(run / "curves.png", state.curves, self.sampler.steps_per_epoch)
            save_model(run / "model", self.learner.average.model, self._task.tokenizer, self._card())
        return run / "model"

    def load(self, rows: Rows) -> tuple[Rows, list[Batch]]:
        """This rank's passes of a global batch."""
        group = self._group
        parts = rows.share(group.rank, group.size, self._pass_samples)
        return rows, [load_batch(self.corpus, part, pinned=group.device.type == "cuda") for part in parts]

    def _loop(self, monitor: Monitor, advance: Callable[..., None], received: list[int]) -> None:
        settings, state, group = self._settings, self.progress, self._group
        warmup = warmup_steps(settings.schedule, self.total_steps)
        log_steps = min(100, math.ceil(self.total_steps / _LOGGED_POINTS))
        valid_steps = math.ceil(settings.checkpoints.every_epochs * self.sampler.steps_per_epoch)
        # Blanks alone are the usual first stage of CTC, and a fault only if they last. This step looks for that.
        check_step = math.ceil(min(max(warmup, _BLANK_STAGE_STEPS), self.total_steps / 4))
        recent: list[Outcome] = []
        skipped, audio_seconds, status = 0, 0.0, ""
        logged_at = saved_at = time.monotonic()
        started_at = saved_at - state.seconds
        plan = map(self.sampler.batch, range(state.step, self.total_steps))
        for rows, passes in prefetched(self.load, plan, self._workers):
            self._report_unreadable(passes)
            rate = settings.optimizer.learning_rate * rate_share(settings.schedule, state.step, self.total_steps)
            target_count = int(self.corpus.target_lengths[rows.indices].clip(min=1).sum())
            outcome = self.learner.step(passes, target_count, state.step, rate)
            state.step += 1
            state.seconds = (now := time.monotonic()) - started_at
            audio_seconds += int(self.corpus.samples[rows.indices].sum()) / SAMPLE_RATE
            skipped = 0 if outcome.applied else skipped + 1
            if outcome.applied:
                recent.append(outcome)
            else:
                self._report_skip(outcome, skipped)
            if recent and state.step % log_steps == 0:
                loss, speed = fmean(o.loss for o in recent), audio_seconds / (now - logged_at)
                figures = {"loss": loss, "learning rate": rate, "audio seconds per second": speed}
                figures["gradient norm"] = fmean(o.gradient_norm for o in recent)
                monitor.scalars(state.step, {f"train/{name}": value for name, value in figures.items()})
                status = f"loss {loss:.3f}, {speed:,.0f} audio s/s"
                recent, audio_seconds, logged_at = [], 0.0, now
            advance(1, status)

            # A signal may reach one rank alone, and clocks differ, so the ranks decide together.
            overdue = now - saved_at > 60 * settings.checkpoints.every_minutes
            wishes = torch.tensor([bool(received), overdue], dtype=torch.float32, device=group.device)
            stopping, overdue = group.sum(wishes).tolist()
            validating = state.step % valid_steps == 0 or state.step == self.total_steps
            if validating or state.step == check_step:
                predictions = self._validate(monitor, passes[0], status)
                if state.step >= check_step and not any(map(str.strip, predictions)):
                    group.note(_ONLY_BLANKS)
            if validating or stopping or overdue:
                self._save()
                saved_at = time.monotonic()
            if stopping and state.step < self.total_steps:
                group.note(f"Saved step {state.step:,}. Run the same command to go on.")
                group.gather(None)  # torchrun kills every rank once one has left.
                raise SystemExit(128 + (received[0] if received else signal.SIGTERM))

    def _validate(self, monitor: Monitor, batch: Batch, status: str) -> list[str]:
        state, augmenter = self.progress, self.learner.augmenter
        result = self.validator.run(self.learner.average.model)
        monitor.validation(state.step, result)
        waveforms, lengths = batch.on(self._group.device)
        features, frames = augmenter.features(self.learner.model.frontend, waveforms[:1], lengths[:1], 1.0)
        monitor.spectrogram(state.step, augmenter.mask(features, frames)[0, : max(1, int(frames))])
        left = timedelta(seconds=round(state.seconds * (self.total_steps / state.step - 1)))
        parts = [self._scores(), status, f"{left} left"]
        self._group.note(f"Epoch {self._epochs():g}, step {state.step:,}: {', '.join(filter(None, parts))}")
        return result.predictions

    def _report_skip(self, outcome: Outcome, in_a_row: int) -> None:
        cause = "gradient" if math.isfinite(outcome.loss) else "loss"
        if in_a_row >= min(_MAX_SKIPPED_STEPS, self.total_steps):
            raise TrainingError(
                f"The {cause} was not finite for {in_a_row} steps in a row, up to step {self.progress.step:,}. "
                "Start a new run with a lower optimizer.learning_rate, or go on with precision=float32."
            )
        self._group.note(f"warning: skipped step {self.progress.step:,}, whose {cause} is not finite.")

    def _report_unreadable(self, passes: list[Batch]) -> None:
        for problem in {problem for batch in passes for problem in batch.problems} - self._unreadable:
            progress.note(f"warning: left out of its batch: {problem}")
            self._unreadable.add(problem)
        if len(self._unreadable) > max(1, _MAX_UNREADABLE_SHARE * len(self.corpus)) or len(self._unreadable) > 1000:
            raise TrainingError(
                f"The audio of {len(self._unreadable):,} utterances cannot be used. "
                f"`speechconf prepare {self._settings.data.train}` lists every problem."
            )

    def _save(self) -> None:
        if self._group.leads:
            settings, learner = self._settings, self.learner
            checkpoints.save_checkpoint(
                settings.output,
                learner.average.model,
                self._task.tokenizer,
                self._card(),
                self.progress,
                learner.state(),
                settings.checkpoints.keep,
            )

    def _epochs(self) -> float:
        return round(self.progress.step / self.sampler.steps_per_epoch, 1)

    def _scores(self) -> str:
        """The last validation's."""
        curves = {name: curve for name, curve in self.progress.curves.items() if name.startswith("valid/")}
        return ", ".join(f"{name.removeprefix('valid/')} {curve[-1][1]:.2f}%" for name, curve in curves.items())

    def _card(self) -> str:
        return (
            f"# A model trained with speechconf\n\n{self._origin} It was trained for {self._epochs():g} epochs "
            f"({self.progress.step:,} steps) on `{self._settings.data.train.name}`: {self.corpus.summary()}. "
            f"The licence of that data may apply.\n\n"
            f"Last validation, on `{self._settings.data.valid.name}`: {self._scores() or 'none yet'}.\n"
        )


@contextmanager
def _deferred_signals() -> Iterator[list[int]]:
    """Collect SIGINT and SIGTERM, so that the loop can stop between steps. A second Ctrl-C stops at once."""
    received: list[int] = []

    def collect(number: int, _: object) -> None:
        if number == signal.SIGINT and signal.SIGINT in received and ranks.world_size() == 1:
            raise KeyboardInterrupt
        received.append(number)

    before = {number: signal.signal(number, collect) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
