"""One process at a time works in a run's folder."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from speechconf.errors import UsageError

_DRAFTS = ".*.partial"


@contextmanager
def claimed(folder: Path, job: str, mark: str, sign: str) -> Iterator[None]:
    """Hold a folder against a second process, and clear away what a kill left half written.

    The folder must be empty, or one that `job` has used: it then has the file `mark`, or files that match `sign`.
    """
    if folder.exists() and not (_is_empty(folder) or (folder / mark).exists() or any(folder.glob(sign))):
        raise UsageError(f"{folder} holds something other than a {job} run. Name a new folder as the output.")
    (folder / mark).parent.mkdir(parents=True, exist_ok=True)
    (folder / mark).touch()
    try:
        held = FileLock(folder / f"{mark}.held").acquire(blocking=False)
    except Timeout:
        raise UsageError(f"Another process is {job} in {folder}. Wait for it, or name another output.") from None
    with held:
        for draft in [*folder.glob(_DRAFTS), *folder.glob(f"*/{_DRAFTS}")]:
            shutil.rmtree(draft) if draft.is_dir() else draft.unlink()
        yield


def _is_empty(folder: Path) -> bool:
    """But for what a file manager, a new disk or a killed run has left."""
    litter = (".DS_Store", "lost+found", _DRAFTS)
    return folder.is_dir() and all(any(map(path.match, litter)) for path in folder.iterdir())
