"""Checks a GPU machine, offline: python -m tools.check_gpu FOLDER [--minutes 10]

The tests come first, with a recipe and `finetune` among them. Then come the benchmark's rows, the most informative
first: at default settings, and last with the fast paths, since compiling may take all the time that is left. It goes on
past a failure. FOLDER gets each step's output as it comes, and `summary.txt` a line as each ends.
"""

import argparse
import os
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

ROWS = "ctc-arrays", "train", "tdt-files", "clip", "finetune", "ctc-files", "host"
_TESTS = "tests/engines", "tests/nn", "tests/training", "tests/test_gpu_jobs.py"  # The others import av.
_TESTS_END, _DEFAULTS_END = 0.35, 0.7  # As shares of the time. What a step leaves goes to the next.


def run(name: str, arguments: Sequence[str], folder: Path, deadline: float) -> bool:
    """Whether Python ended well with these arguments, in time."""
    started, outcome = time.monotonic(), "out of time"
    command, environment = [sys.executable, *arguments], os.environ | {"PYTHONUNBUFFERED": "1", "HF_HUB_OFFLINE": "1"}
    with (
        (folder / f"{name}.txt").open("w") as log,
        subprocess.Popen(command, stdout=log, stderr=log, env=environment, start_new_session=True) as process,
    ):
        try:
            outcome = "failed" if process.wait(deadline - started) else "passed"
        except subprocess.TimeoutExpired:
            pass
        finally:
            if process.poll() is None:  # Its workers would go on using the card.
                os.killpg(process.pid, signal.SIGKILL)
    with (folder / "summary.txt").open("a") as summary:
        for stream in summary, sys.stdout:
            print(f"{name}: {outcome}, {time.monotonic() - started:.0f} s", file=stream, flush=True)
    return outcome == "passed"


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser("python -m tools.check_gpu", description=__doc__)
    parser.add_argument("folder", type=Path, help="a new or empty one")
    parser.add_argument("--minutes", type=float, default=10)
    given, for_benchmark = parser.parse_known_args(arguments)
    folder, started, seconds = given.folder, time.monotonic(), 60 * given.minutes
    if folder.exists() and any(folder.iterdir()):
        parser.error(f"{folder} is not empty")
    folder.mkdir(parents=True, exist_ok=True)

    card = "import torch; print(torch.__version__, torch.cuda.get_device_name())"  # The tests would only skip.
    workers = ["-n", str(min(12, os.cpu_count() or 1))] if find_spec("xdist") else []
    tests = ["-m", "pytest", "-v", "--tb=short", "-m", "gpu", *workers, *_TESTS]
    steps = [("card", ["-c", card], _TESTS_END), ("tests", tests, _TESTS_END)]
    for name, systems, end in (
        ("defaults", ["transformers", "torchaudio", "speechconf"], _DEFAULTS_END),
        ("fast-paths", ["transformers-compiled", "speechconf-fast"], 1),
    ):
        options = ["--json", str(folder / f"{name}.json"), "--systems", *systems, *for_benchmark]
        steps.append((name, ["-m", "tools.benchmark", *ROWS, *options], end))
    passed = [run(name, command, folder, started + share * seconds) for name, command, share in steps]
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
