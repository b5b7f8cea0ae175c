"""Follows the steps' outcomes. Reading one waits for the device, so they are read in bunches."""

import math
import time
from statistics import fmean

from speechconf.errors import TrainingError
from speechconf.training.group import Group
from speechconf.training.learner import Outcome
from speechconf.training.monitor import Monitor

_MAX_SKIPPED_STEPS = 10
_LOGGED_POINTS = 400
_MAX_LOG_STEPS = 100
_MAX_UNREAD_STEPS = 20


class Journal:
    def __init__(self, monitor: Monitor, group: Group, total_steps: int) -> None:
        self._monitor, self._group = monitor, group
        self._unread_steps = 1 if group.device.type == "cpu" else _MAX_UNREAD_STEPS
        self._log_steps = min(_MAX_LOG_STEPS, math.ceil(total_steps / _LOGGED_POINTS))
        self._max_skipped = min(_MAX_SKIPPED_STEPS, total_steps)
        self._unread: list[tuple[int, Outcome]] = []
        self._applied: list[Outcome] = []
        self._skipped, self._audio_seconds, self._logged_at = 0, 0.0, time.monotonic()
        self.status = ""

    def record(self, step: int, outcome: Outcome, rate: float, audio_seconds: float) -> None:
        self._unread.append((step, outcome))
        self._audio_seconds += audio_seconds
        if len(self._unread) >= self._unread_steps:
            self.read()
        if self._applied and step % self._log_steps == 0:
            now = time.monotonic()
            loss, speed = fmean(o.loss for o in self._applied), self._audio_seconds / (now - self._logged_at)
            figures = {"loss": loss, "learning rate": rate, "audio seconds per second": speed}
            figures["gradient norm"] = fmean(o.gradient_norm for o in self._applied)
            self._monitor.scalars(step, {f"train/{name}": value for name, value in figures.items()})
            self.status = f"loss {loss:.3f}, {speed:,.0f} audio s/s"
            self._applied, self._audio_seconds, self._logged_at = [], 0.0, now

    def read(self) -> None:
        """Report the steps that were skipped, and end the run if too many were."""
        unread, self._unread = self._unread, []
        for step, queued in unread:
            outcome = Outcome(queued.figures.cpu())
            self._skipped = 0 if outcome.applied else self._skipped + 1
            if outcome.applied:
                self._applied.append(outcome)
                continue
            cause = "gradient" if math.isfinite(outcome.loss) else "loss"
            if self._skipped >= self._max_skipped:
                raise TrainingError(
                    f"The {cause} was not finite for {self._skipped} steps in a row, up to step {step:,}. "
                    "Start a new run with a lower optimizer.learning_rate, or go on with precision=float32."
                )
            self._group.note(f"warning: skipped step {step:,}, whose {cause} is not finite.")
