"""Times a call, or a whole process."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

# A child inherits its parent's peak memory, so the command is started from a small process that reports on it.
_REPORTER = """
import resource, subprocess, sys
status = subprocess.call(sys.argv[2:])
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=open(sys.argv[1], "w"))
sys.exit(status)
"""


def timed[T](function: Callable[..., T], *arguments: object) -> tuple[T, float]:
    """The result and the wall seconds."""
    start = time.perf_counter()
    return function(*arguments), time.perf_counter() - start


def measure(*command: object) -> tuple[float, float, str]:
    """The wall seconds, peak resident MiB and standard output of a command, on Linux."""
    with tempfile.NamedTemporaryFile() as report:
        reporter = [sys.executable, "-S", "-c", _REPORTER, report.name, *map(str, command)]
        done, seconds = timed(lambda: subprocess.run(reporter, capture_output=True, text=True))
        if done.returncode:
            raise SystemExit(f"{' '.join(map(str, command[:6]))} failed:\n{done.stderr}")
        return seconds, int(Path(report.name).read_text()) / 1024, done.stdout
