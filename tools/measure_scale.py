"""Measures how the time and peak memory of the commands grow with the length of one recording.

    python tools/measure_scale.py LibriSpeech/dev-other --minutes 10 180

The corpus's clips are joined, and repeated as needed. Without --model it uses a small model with random weights,
beside which any growth in memory shows clearly.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from processes import measure
from workloads import CODECS, Workloads


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model")
    parser.add_argument("--minutes", type=float, nargs="+", default=[10, 180])
    parser.add_argument("--container", choices=CODECS, default="flac")
    parser.add_argument("--command", choices=["transcribe", "align"], default="transcribe")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        make = Workloads(args.data, Path(scratch))
        model = args.model or make.small_model()
        command = [sys.executable, "-m", "speechconf", args.command, "--model", str(model), "--format", "srt"]
        for index, minutes in enumerate([0.1, *args.minutes]):
            path = make.recording(minutes, args.container)
            inputs = [path, path.with_suffix(".txt")] if args.command == "align" else [path]
            seconds, gib, _ = measure([*command, *map(str, inputs)])
            if index:  # The first only fills the engine cache.
                print(f"{minutes:g} minutes: {seconds:.1f} s, {gib * 1024:.0f} MiB", flush=True)


if __name__ == "__main__":
    main()
