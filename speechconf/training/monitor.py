"""What a person sees of a run: TensorBoard while it goes, and a plot when it ends."""

import time
from pathlib import Path

from matplotlib import colormaps
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.summary.writer.record_writer import RecordWriter
from torch import Tensor
from torch.utils.tensorboard import summary

from speechconf.training.validation import Validation

_SAMPLE_TRANSCRIPTS = 8

Curves = dict[str, list[tuple[int, float]]]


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
        blocks = [f"    reference:  {said}\n    prediction: {heard}" for said, heard in shown]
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
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with self._path.open("ab") as file:
                RecordWriter(file).write(event.SerializeToString())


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
    figure.savefig(path, dpi=110)
