"""The cache of exported models. It is derived from their weights, and can be deleted at any time."""

import hashlib
import json
import os
import shutil
import time
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path

import platformdirs

from speechconf.config import ModelConfig
from speechconf.engines.heads import head_of
from speechconf.engines.ort.pieces import pieces_of
from speechconf.errors import UsageError
from speechconf.store import StoredModel
from speechconf.system import progress
from speechconf.system.atomic import hold, new_file, new_folder, remove_unless_held

# The source of all that fills a trace, and of all that makes one.
_FILLING = (
    *(f"store/{name}.py" for name in ("adapter", "parakeet", "tensors")),
    *(f"engines/ort/{name}.py" for name in ("export", "graphs", "pieces", "products", "templates")),
)
_TRACING = "nn/*.py", "nn/pooled/*.py", "engines/protocol.py", "engines/ort/stand_ins.py", "engines/ort/tracing.py"
_SIZES = "sizes.json"
# A classifier whose encoder has fewer weights takes a few milliseconds a clip anyway, so rounding could only cost.
_INT8_FROM_WEIGHTS = 5_000_000
_KEPT_BYTES = 4 * 10**9
# On a cache that machines share, another's lock may not show, so an entry is also safe for a while after each use.
_KEPT_SECONDS = 24 * 3600
_ENTRY = "*[78]bit-" + "[0-9a-f]" * 24
_UNTIL_EXIT = ExitStack()


def cache_root() -> Path:
    try:
        return Path(os.environ.get("SPEECHCONF_CACHE") or platformdirs.user_cache_path("speechconf"))
    except RuntimeError as error:  # As for a container's user, who may have only a number.
        raise UsageError("There is no home folder for the engine cache. Set SPEECHCONF_CACHE to a folder.") from error


def suits_int8(config: ModelConfig) -> bool:
    if not head_of(config).labels:
        return True
    return config.encoder is not None and config.encoder.block_weights >= _INT8_FROM_WEIGHTS


def exported(stored: StoredModel) -> Path:
    """The folder of the model's graphs, which are exported now if they are not there."""
    from speechconf.engines.ort.saturation import exact_weight_bits

    try:
        key = _digest(f"{_exporter_digest(stored.config)} {model_digest(stored)}")
        bits = exact_weight_bits(cache_root() / "saturation.onnx")
        folder = cache_root() / f"{bits}bit-{key}" / "graphs"
        _keep_until_exit(folder.parent)
        if not _is_whole(folder):
            _evict()
            _build(stored, folder, bits)
    except OSError as error:
        raise UsageError(
            f"The engine cache is not usable ({error}). "
            "Set SPEECHCONF_CACHE to a folder with 1 GB free, or use --precision float32."
        ) from error
    return folder


def model_digest(stored: StoredModel) -> str:
    base = f" {stored.base.hub_name}" if stored.base else ""
    return _digest(f"{_weights_digest(stored.weights)} {stored.config.model_dump_json()}{base}")


def _keep_until_exit(entry: Path) -> None:
    """An engine opens each graph only when it needs it, so the entry must last as long as the process."""
    entry.mkdir(parents=True, exist_ok=True)
    _hold_once(entry)
    with suppress(OSError):  # A warm cache may be read-only.
        os.utime(entry)


@cache
def _hold_once(entry: Path) -> None:
    hold(entry, _UNTIL_EXIT, wait=True)


def _evict() -> None:
    """Keep the entries that were used last, and any that may be in use."""
    total_bytes = 0
    with suppress(FileNotFoundError):  # Another process is at it too.
        for entry in sorted(cache_root().glob(_ENTRY), key=os.path.getmtime, reverse=True):
            total_bytes += sum(path.stat().st_size for path in entry.rglob("*"))
            if total_bytes > _KEPT_BYTES and entry.stat().st_mtime < time.time() - _KEPT_SECONDS:
                remove_unless_held(entry, [entry])


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:24]


def _exporter_digest(config: ModelConfig) -> str:
    """It is in every key, so that a release that would export other graphs never runs those of an earlier one."""
    package, traces = Path(__file__).parents[2], {piece.trace for piece in pieces_of(config)}
    shipped = set(filter(Path.exists, traces))
    patterns = _FILLING if shipped == traces else _FILLING + _TRACING
    paths = sorted(shipped.union(*map(package.glob, patterns)))
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()


def _weights_digest(weights: Path) -> str:
    """The SHA-256 of a file. That takes seconds, so it is remembered until the file changes."""
    real = weights.resolve()
    if real.parent.name == "blobs" and len(real.name) == 64:
        return real.name  # The Hub's cache names a file by it.
    stat = real.stat()
    memo = cache_root() / "digests" / _digest(repr((real, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)))
    if memo.exists():
        return memo.read_text()
    with real.open("rb") as source:
        digest = hashlib.file_digest(source, "sha256").hexdigest()
    with suppress(OSError), new_file(memo) as file:
        file.write(digest)
    return digest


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
    with FileLock(folder.with_name("lock")):
        if _is_whole(folder):
            return  # Another process held the lock, and finished.
        for remains in folder.parent.iterdir():
            if remains.is_dir():
                shutil.rmtree(remains)

        from speechconf.engines.ort.export import export

        with new_folder(folder) as draft:
            export(stored, draft, weight_bits=weight_bits if suits_int8(stored.config) else None, stages=True)
            (draft / _SIZES).write_text(json.dumps(_sizes(draft)))
