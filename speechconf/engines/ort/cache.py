"""The cache of exported models. It is derived from their weights, and can be deleted at any time."""

import hashlib
import json
import os
import shutil
from pathlib import Path

import platformdirs

from speechconf import progress
from speechconf.atomic import new_file, new_folder
from speechconf.config import ClassifierConfig, ModelConfig
from speechconf.engines.ort.saturation import exact_weight_bits
from speechconf.errors import UsageError
from speechconf.store import StoredModel

# Raise this with any change to what the exporter writes, or to what the modules compute.
EXPORTER_VERSION = 2
_SIZES = "sizes.json"
# An empty file in an entry that was not rounded to int8.
FLOAT32_MARK = "float32"
# A classifier whose encoder has fewer weights takes a few milliseconds a clip anyway, so rounding could only cost.
_INT8_FROM_WEIGHTS = 5_000_000


def cache_root() -> Path:
    return Path(os.environ.get("SPEECHCONF_CACHE") or platformdirs.user_cache_path("speechconf"))


def suits_int8(config: ModelConfig) -> bool:
    if not isinstance(config.head, ClassifierConfig):
        return True
    return config.encoder is not None and config.encoder.block_weights >= _INT8_FROM_WEIGHTS


def exported(stored: StoredModel) -> Path:
    """The folder of the model's graphs, which are exported now if they are not there."""
    try:
        base = f" {stored.base.hub_name}" if stored.base else ""
        key = _digest(f"{_weights_digest(stored.weights)} {stored.config.model_dump_json()}{base}")
        bits = exact_weight_bits(cache_root() / "saturation.onnx")
        folder = cache_root() / f"v{EXPORTER_VERSION}-{bits}bit-{key}" / "graphs"
        if not _is_whole(folder):
            _build(stored, folder, bits)
    except OSError as error:
        raise UsageError(
            f"The engine cache is not usable ({error}). "
            "Set SPEECHCONF_CACHE to a folder with 1 GB free, or use --precision float32."
        ) from error
    return folder


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:24]


def _weights_digest(weights: Path) -> str:
    """The SHA-256 of a file. That takes seconds, so it is remembered until the file changes."""
    real = weights.resolve()
    if real.parent.name == "blobs" and len(real.name) == 64:
        return real.name  # The Hub's cache names a file by it.
    stat = real.stat()
    memo = cache_root() / "digests" / _digest(repr((real, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)))
    if not memo.exists():
        with real.open("rb") as source, new_file(memo) as file:
            file.write(hashlib.file_digest(source, "sha256").hexdigest())
    return memo.read_text()


def _sizes(folder: Path) -> dict[str, int]:
    return {path.name: path.stat().st_size for path in folder.iterdir() if path.suffix in (".onnx", ".bin")}


def _is_whole(folder: Path) -> bool:
    """A cleaner or an unfinished copy may have taken part of an entry."""
    try:
        return json.loads((folder / _SIZES).read_bytes()) == _sizes(folder)
    except (FileNotFoundError, ValueError):
        return False


def _build(stored: StoredModel, folder: Path, weight_bits: int) -> None:
    from filelock import FileLock

    progress.note(f"Preparing {stored.name} for this CPU (first use only)")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_name("lock")):
        if _is_whole(folder):
            return  # Another process held the lock, and finished.
        for remains in folder.parent.iterdir():
            if remains.is_dir():
                shutil.rmtree(remains)

        from speechconf.engines.ort.export import export
        from speechconf.store.weights import load_network

        with new_folder(folder) as draft:
            int8 = suits_int8(stored.config)
            export(load_network(stored), draft, weight_bits=weight_bits if int8 else None, stages=True)
            if not int8:
                (draft / FLOAT32_MARK).touch()
            (draft / _SIZES).write_text(json.dumps(_sizes(draft)))
