"""Says what to install for a job that a plain install cannot do."""

from importlib.util import find_spec

from speechconf.errors import UsageError

INSTALL_TRAIN = 'pip install ".[train]" in the folder of speechconf'
# What the extra brings, by the names that are imported.
TRAIN_MODULES = ("torch", "torchaudio", "tensorboard", "onnxscript", "psutil")


def has_torch() -> bool:
    return find_spec("torch") is not None


def require_torch(job: str) -> None:
    if not has_torch():
        raise UsageError(f"{job} needs torch: run {INSTALL_TRAIN}.")
