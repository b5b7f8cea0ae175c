"""A run's folder. A checkpoint is a model folder of the averaged weights, plus the trainer's state."""

import json
import re
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from safetensors.torch import load_file
from torch import Tensor

from speechconf.errors import UsageError, WriteError
from speechconf.store import hub
from speechconf.store.folder import reading
from speechconf.store.weights import write_tensors
from speechconf.system.atomic import DRAFTS, is_empty, new_folder, remove_unless_held
from speechconf.training.settings import CheckpointSettings

FORMAT_VERSION = 1
_PROGRESS, _TENSORS = "trainer.json", "trainer.safetensors"
_FINGERPRINTED = {
    "data.train": "other utterances or tokens in data.train",
    "data.train.selections": "other channels or members of shards in data.train",
    "data.valid": "other utterances or audio in data.valid",
    "augment.noise": "other recordings as augment.noise",
    "augment.reverb": "other recordings as augment.reverb",
}


@dataclass
class Progress:
    """What `trainer.json` holds."""

    identity: dict[str, Any]
    """The settings and the data that the run must keep."""
    step: int = 0
    seconds: float = 0.0
    curves: dict[str, list[tuple[int, float]]] = field(default_factory=dict)
    format_version: int = FORMAT_VERSION
    last_step: int | None = None
    """Where a limit on time cuts the run short, at its pace so far."""

    def require_same(self, identity: dict[str, Any], run: Path) -> None:
        for name, before in self.identity.items():
            if (now := identity.get(name, before)) != before:
                change = _FINGERPRINTED.get(name) or f"{name}={before}, not {now}"
                raise UsageError(f"The run in {run} was started with {change}. Undo that, or set a new output.")


@contextmanager
def run_lock(folder: Path, job: str, marker: str, pattern: str) -> Iterator[None]:
    """Lock a folder against a second process, and remove the partial files that a kill has left.

    The folder must be empty, or one that `job` has used: it then has the file `marker`, or files that match `pattern`.
    """
    if folder.exists() and not (is_empty(folder) or (folder / marker).exists() or any(folder.glob(pattern))):
        raise UsageError(f"{folder} holds something other than a {job} run. Name a new folder as the output.")
    (folder / marker).parent.mkdir(parents=True, exist_ok=True)
    (folder / marker).touch()
    try:
        held = FileLock(folder / f"{marker}.held").acquire(blocking=False)
    except Timeout:
        raise UsageError(f"Another process is {job} in {folder}. Wait for it, or name another output.") from None
    with held:
        for draft in [*folder.glob(DRAFTS), *folder.glob(f"*/{DRAFTS}")]:
            remove_unless_held(draft.parent, [draft])
        yield


def append_bytes(path: Path, content: bytes) -> None:
    """Add to a log. The system's error for a full disk would not name the file."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("ab") as file:
            file.write(content)
    except OSError as error:
        raise WriteError(f"Cannot write {path}: {error.strerror or error}") from error


def checkpoints_of(run: Path) -> list[Path]:
    """Oldest first."""
    found = [path for path in run.glob("checkpoints/step-*") if re.fullmatch(r"step-\d+", path.name)]
    return sorted(found, key=lambda path: int(path.name.removeprefix("step-")))


def save_checkpoint(
    run: Path,
    write_model: Callable[[Path], None],
    progress: Progress,
    tensors: dict[str, Tensor],
    keep: CheckpointSettings,
) -> None:
    """Older checkpoints go only once the new one is whole."""
    with new_folder(run / "checkpoints" / f"step-{progress.step}") as draft:
        write_model(draft)
        write_tensors(draft / _TENSORS, tensors)
        (draft / _PROGRESS).write_text(json.dumps(asdict(progress)), encoding="utf-8")
    best = best_checkpoint(run, progress) if keep.best else None
    for old in set(checkpoints_of(run)[: -keep.keep]) - {best}:
        # Renamed first, so that a kill cannot leave half a checkpoint under its name.
        shutil.rmtree(old.rename(old.with_name(f".{old.name}.partial")))


def best_checkpoint(run: Path, progress: Progress) -> Path | None:
    """The newest of those with the least validation error. WER and CER together vary less by chance than either."""
    errors: dict[str, float] = defaultdict(float)
    for name, curve in progress.curves.items():
        for step, value in curve if name.startswith("valid/") else ():
            errors[f"step-{step}"] += value
    validated = [path for path in reversed(checkpoints_of(run)) if path.name in errors]
    return min(validated, key=lambda path: errors[path.name], default=None)


def copy_model(checkpoint: Path, folder: Path) -> None:
    for file in checkpoint.iterdir():
        if file.is_file() and file.name not in (_PROGRESS, _TENSORS):
            shutil.copyfile(file, folder / file.name)


def read_progress(checkpoint: Path) -> Progress:
    with reading(checkpoint / _PROGRESS) as path:
        stored = json.loads(path.read_bytes())
        if stored["format_version"] > FORMAT_VERSION:
            raise ValueError("a newer speechconf wrote this checkpoint. Upgrade speechconf")
        return Progress(**stored)


def read_tensors(checkpoint: Path) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """The averaged weights, and the trainer's own tensors."""
    with reading(checkpoint / hub.WEIGHTS) as path:
        averaged = load_file(path)
    with reading(checkpoint / _TENSORS) as path:
        return averaged, load_file(path)
