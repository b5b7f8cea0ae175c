"""What a person sees of a run: TensorBoard while it goes, and a plot when it ends."""

from pathlib import Path

import torch
from torch import Tensor

from speechconf.training.validation import Validation

_SAMPLE_TRANSCRIPTS = 8

Curves = dict[str, list[tuple[int, float]]]


class Monitor:
    """Writes to TensorBoard and to `curves`. Without a folder, as on all ranks but one, it only fills `curves`."""

    def __init__(self, folder: Path | None, curves: Curves, step: int) -> None:
        self._curves = curves
        self._writer = None
        if folder:
            from torch.utils.tensorboard import SummaryWriter

            # What a killed run logged after its last checkpoint is about to be done again.
            self._writer = SummaryWriter(str(folder), purge_step=step + 1, flush_secs=30)

    def scalars(self, step: int, values: dict[str, float]) -> None:
        for name, value in values.items():
            self._curves.setdefault(name, []).append((step, value))
            if self._writer:
                self._writer.add_scalar(name, value, step)

    def validation(self, step: int, result: Validation) -> None:
        self.scalars(step, {f"valid/{name}": value for name, value in result.metrics.items()})
        if self._writer:
            pairs = list(zip(result.references, result.predictions, strict=True))
            shown = pairs[:: -(-len(pairs) // _SAMPLE_TRANSCRIPTS)]
            # TensorBoard renders Markdown, but not in an indented block.
            blocks = [f"    reference:  {said}\n    prediction: {heard}" for said, heard in shown]
            self._writer.add_text("valid/samples", "\n\n".join(blocks), step)

    def spectrogram(self, step: int, features: Tensor) -> None:
        """`(time, mel_bins)` normalised features, drawn with low frequencies at the bottom."""
        if self._writer:
            from matplotlib import colormaps

            levels = (features.T.flip(0).float().cpu() / 5 + 0.5).clamp(0, 1)
            image = torch.from_numpy(colormaps["magma"](levels.numpy())[..., :3])
            self._writer.add_image("train/augmented spectrogram", image, step, dataformats="HWC")

    def close(self) -> None:
        if self._writer:
            self._writer.close()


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
