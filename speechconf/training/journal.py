"""Follows the steps' losses and gradients. Reading one waits for the device, so they are read in bunches."""

import math
import time
from statistics import fmean

from torch import Tensor

from speechconf.errors import TrainingError
from speechconf.system import progress
from speechconf.training.group import Group
from speechconf.training.monitor import Monitor

_MAX_SKIPPED_STEPS = 10
_MAX_UNREADABLE, _MAX_UNREADABLE_SHARE = 1000, 0.05
_LOGGED_POINTS = 400
_MAX_LOG_STEPS = 100
_MAX_UNREAD_STEPS = 20


class Journal:
    def __init__(self, monitor: Monitor, group: Group, total_steps: int, utterances: int) -> None:
        self._monitor, self._group = monitor, group
        self._unread_steps = 1 if group.device.type == "cpu" else _MAX_UNREAD_STEPS
        self._log_steps = min(_MAX_LOG_STEPS, math.ceil(total_steps / _LOGGED_POINTS))
        self._max_skipped = min(_MAX_SKIPPED_STEPS, total_steps)
        self._max_unreadable = min(_MAX_UNREADABLE, max(1, _MAX_UNREADABLE_SHARE * utterances))
        self._unreadable: set[str] = set()
        self._unread: list[tuple[int, Tensor]] = []
        self._applied: list[tuple[float, float]] = []
        self._skipped, self._audio_seconds, self._logged_at = 0, 0.0, time.monotonic()
        self.status = ""

    def note_unreadable(self, problems: set[str]) -> None:
        """Report each recording once, on the rank that has met it, and end the run if there are too many."""
        for problem in problems - self._unreadable:
            progress.note(f"warning: left out of its batch: {problem}")
        self._unreadable |= problems
        if len(self._unreadable) > self._max_unreadable:
            raise TrainingError(
                f"The audio of {len(self._unreadable):,} utterances cannot be used. "
                "Give the training data to `speechconf prepare`, which lists every problem."
            )

    def record(self, step: int, figures: Tensor, rate: float, audio_seconds: float) -> None:
        self._unread.append((step, figures))
        self._audio_seconds += audio_seconds
        if len(self._unread) >= self._unread_steps:
            self.read()
        if self._applied and step % self._log_steps == 0:
            now = time.monotonic()
            loss, norm = map(fmean, zip(*self._applied, strict=True))
            speed = self._audio_seconds / (now - self._logged_at)
            logged = {"loss": loss, "learning rate": rate, "audio seconds per second": speed, "gradient norm": norm}
            self._monitor.scalars(step, {f"train/{name}": value for name, value in logged.items()})
            self.status = f"loss {loss:.3f}, {speed:,.0f} audio s/s"
            self._applied, self._audio_seconds, self._logged_at = [], 0.0, now

    def read(self) -> None:
        """Report the steps that were skipped, and end the run if too many were."""
        unread, self._unread = self._unread, []
        for step, figures in unread:
            loss, norm = figures.tolist()
            if math.isfinite(loss) and math.isfinite(norm):
                self._applied.append((loss, norm))
                self._skipped = 0
                continue
            self._skipped += 1
            cause = "gradient" if math.isfinite(loss) else "loss"
            if self._skipped >= self._max_skipped:
                raise TrainingError(
                    f"The {cause} was not finite for {self._skipped} steps in a row, up to step {step:,}. "
                    "Start a new run with a lower optimizer.learning_rate, or go on with precision=float32."
                )
            self._group.note(f"warning: skipped step {step:,}, whose {cause} is not finite.")
