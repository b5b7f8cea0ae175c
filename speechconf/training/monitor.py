"""Watches a run: its losses and gradients, TensorBoard while it goes, and a plot when it ends."""

import math
import time
from io import BytesIO
from pathlib import Path
from statistics import fmean

from matplotlib import colormaps
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.summary.writer.record_writer import RecordWriter
from torch import Tensor
from torch.utils.tensorboard import summary

from speechconf.errors import TrainingError
from speechconf.system import progress
from speechconf.system.atomic import write_bytes
from speechconf.training.checkpoints import append_bytes
from speechconf.training.group import Group
from speechconf.training.validation import Validation

_SAMPLE_TRANSCRIPTS = 8

Curves = dict[str, list[tuple[int, float]]]
_MAX_SKIPPED_STEPS = 10
_MAX_UNREADABLE, _MAX_UNREADABLE_SHARE = 1000, 0.05
_LOGGED_POINTS = 400
_MAX_LOG_STEPS = 100
_MAX_UNREAD_STEPS = 20


class Monitor:
    """Writes to TensorBoard and to `curves`. Without a folder, as on all ranks but one, it only fills `curves`."""

    def __init__(self, folder: Path | None, curves: Curves, step: int) -> None:
        self._curves = curves
        self._path = folder / f"events.out.tfevents.{time.time():.6f}" if folder else None
        self._write(Event(file_version="brain.Event:2"))
        # What a killed run logged after its last checkpoint is about to be done again, and this makes it void.
        self._write(Event(step=step + 1, session_log=SessionLog(status=SessionLog.START)))

    def scalars(self, step: int, values: dict[str, float]) -> None:
        for name, value in values.items():
            self._curves.setdefault(name, []).append((step, value))
            self._write(Event(step=step, summary=summary.scalar(name, value)))

    def validation(self, step: int, result: Validation) -> None:
        self.scalars(step, {f"valid/{name}": value for name, value in result.metrics.items()})
        pairs = list(zip(result.references, result.predictions, strict=True))
        shown = pairs[:: -(-len(pairs) // _SAMPLE_TRANSCRIPTS)]
        # TensorBoard renders Markdown, but not in an indented block.
        blocks = [f"    reference:  {reference}\n    prediction: {prediction}" for reference, prediction in shown]
        self._write(Event(step=step, summary=summary.text("valid/samples", "\n\n".join(blocks))))

    def spectrogram(self, step: int, features: Tensor) -> None:
        """`(time, mel_bins)` normalised features, drawn with low frequencies at the bottom."""
        levels = (features.T.flip(0).float().cpu() / 5 + 0.5).clamp(0, 1)
        colours = colormaps["magma"](levels.numpy())[..., :3]
        self._write(Event(step=step, summary=summary.image("train/augmented spectrogram", colours, dataformats="HWC")))

    def _write(self, event: Event) -> None:
        """SummaryWriter would do this in a thread, which on a full disk dies with a traceback."""
        if self._path:
            event.wall_time = time.time()
            RecordWriter(record := BytesIO()).write(event.SerializeToString())
            append_bytes(self._path, record.getvalue())


def plot_curves(path: Path, curves: Curves, steps_per_epoch: int) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 6.5), layout="constrained")
    panels = {
        "Training loss": ["train/loss"],
        "Validation error (%)": [name for name in curves if name.startswith("valid/")],
        "Learning rate": ["train/learning rate"],
        "Gradient norm": ["train/gradient norm"],
    }
    for axes, (title, names) in zip(figure.subplots(2, 2, sharex=True).flat, panels.items(), strict=True):
        validation = title.startswith("Validation")
        for name in filter(curves.get, names):
            epochs, values = [step / steps_per_epoch for step, _ in curves[name]], [value for _, value in curves[name]]
            label = f"{name.removeprefix('valid/')}, last {values[-1]:.1f}"
            axes.plot(epochs, values, marker="." if validation else "", label=label)
        axes.set(title=title, ylim=(0, None))
        axes.grid(alpha=0.3)
        if validation:
            axes.legend()
    figure.supxlabel("Epoch", fontsize="medium")
    figure.savefig(image := BytesIO(), format="png", dpi=110)
    write_bytes(path, image.getvalue())


class StepLog:
    """Checks and logs the steps' losses and gradient norms. Reading one waits for the device, so they are buffered."""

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
