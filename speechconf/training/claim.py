"""One process at a time works in a run's folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from speechconf.errors import UsageError
from speechconf.system.atomic import DRAFTS, is_empty, remove_unless_held


@contextmanager
def claimed(folder: Path, job: str, mark: str, sign: str) -> Iterator[None]:
    """Hold a folder against a second process, and clear away what a kill left half written.

    The folder must be empty, or one that `job` has used: it then has the file `mark`, or files that match `sign`.
    """
    if folder.exists() and not (is_empty(folder) or (folder / mark).exists() or any(folder.glob(sign))):
        raise UsageError(f"{folder} holds something other than a {job} run. Name a new folder as the output.")
    (folder / mark).parent.mkdir(parents=True, exist_ok=True)
    (folder / mark).touch()
    try:
        held = FileLock(folder / f"{mark}.held").acquire(blocking=False)
    except Timeout:
        raise UsageError(f"Another process is {job} in {folder}. Wait for it, or name another output.") from None
    with held:
        for draft in [*folder.glob(DRAFTS), *folder.glob(f"*/{DRAFTS}")]:
            remove_unless_held(draft.parent, [draft])
        yield
