"""Times a whole process."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

# A child inherits its parent's peak memory, so the command is started from a small process that reports on it.
_REPORTER = """
import resource, subprocess, sys
status = subprocess.call(sys.argv[2:])
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=open(sys.argv[1], "w"))
sys.exit(status)
"""


def measure(command: list[str]) -> tuple[float, float, str]:
    """The wall seconds, peak resident GiB and standard output of a command, on Linux."""
    with tempfile.NamedTemporaryFile() as report:
        start = time.perf_counter()
        done = subprocess.run(
            [sys.executable, "-S", "-c", _REPORTER, report.name, *command], capture_output=True, text=True
        )
        seconds = time.perf_counter() - start
        if done.returncode:
            raise SystemExit(f"{' '.join(command[:6])} failed:\n{done.stderr}")
        return seconds, int(Path(report.name).read_text()) / 2**20, done.stdout
