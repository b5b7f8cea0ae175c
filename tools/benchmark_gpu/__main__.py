"""Runs speechconf and its peers side by side, on random weights and synthetic audio. It needs no network.

    python -m tools.benchmark_gpu [--rows ROW ...] [--systems SYSTEM ...] [--fast LIST] [--json FILE]
    python -m tools.benchmark_gpu --curves CONFIG [key=value ...]

The exit status is 1 if a system of ours failed, or its output was wrong. docs/gpu.md explains the rows.
"""

import argparse
import json
import os
import tempfile
from functools import partial
from pathlib import Path

import torch
import transformers

from speechconf.engines.choice import FAST_VARIABLE, fast_paths, torch_device
from speechconf.errors import SpeechconfError

from . import inference, training
from .measuring import SYSTEMS, matrix_rate
from .workload import REAL, TINY, Workload

# Each row's function, and its bars as ratios to a peer.
ROWS = {
    "ctc-arrays": (inference.arrays, {"transformers": 3}),
    "ctc-files": (partial(inference.files, head="ctc"), {"transformers": 3}),
    "tdt-files": (partial(inference.files, head="tdt"), {"transformers": 3}),
    "clip": (inference.clip, {"transformers": 8}),
    "train": (training.from_scratch, {"transformers": 3, "torchaudio": 2}),
    "finetune": (training.fine_tuning, {"transformers": 2}),
    "host": (inference.host, {}),
}


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--systems", nargs="+", choices=SYSTEMS, default=SYSTEMS)
    parser.add_argument("--fast", default="all", help=f"the {FAST_VARIABLE} of speechconf-fast")
    parser.add_argument("--curves", nargs="+", metavar="ARGUMENT", help="train both ways, as `speechconf train` would")
    parser.add_argument("--json", type=Path, help="rewritten after each row")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--tiny", action="store_true", help="tiny models and little audio, to try the tool itself")
    args = parser.parse_args(arguments)

    device = torch_device(args.device)
    os.environ[FAST_VARIABLE] = args.fast
    transformers.logging.disable_progress_bar()
    report = {
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu",
        "versions": {"torch": torch.__version__, "transformers": transformers.__version__},
        "fast": sorted(fast_paths()),
        "tiny": args.tiny,
    }

    def save() -> None:
        if args.json:
            args.json.write_text(json.dumps(report, indent=2) + "\n")

    with tempfile.TemporaryDirectory() as folder, torch.cuda.device(device if device.type == "cuda" else -1):
        work = Workload(TINY if args.tiny else REAL, Path(folder), device, fast_paths(), args.systems)
        if args.curves:
            report["curves"] = training.curves(work, *args.curves)
            save()
            return int(not report["curves"]["follows"])
        report |= {"matrix_flops": (rate := matrix_rate(device, work.size.encoder["hidden_size"])), "rows": {}}
        print(f"{report['device']}: {rate / 1e12:.3g} TFLOP/s in bfloat16 matrix products")
        wrong = False
        for row in args.rows:
            run, bars = ROWS[row]
            results = report["rows"][row] = {}
            for name, result in run(work):
                results[name] = result
                wrong |= name.startswith("speechconf") and ("failed" in result or not result.get("right", True))
                save()
            compare(results, bars, rate)
            print(f"\n{row}", *(f"  {name:26}{line(result)}" for name, result in results.items()), sep="\n", flush=True)
            save()
    return int(wrong)


def compare(results: dict[str, dict], bars: dict[str, int], matrix_flops: float) -> None:
    """Add each system's share of the matrix rate, and to ours the ratios to the peers."""
    timed = {name: result for name, result in results.items() if "rtfx" in result}
    peers = {name: result["rtfx"] for name, result in timed.items() if not name.startswith("speechconf")}
    for name, result in timed.items():
        result["matrix_share"] = result["flops"] / matrix_flops
        if name not in peers:
            result["ratios"] = ratios = {peer: result["rtfx"] / rtfx for peer, rtfx in peers.items()}
            result["bars_met"] = {peer: ratios[peer] >= bar for peer, bar in bars.items() if peer in ratios}


def line(result: dict) -> str:
    if "rtfx" not in result:
        return result.get("absent") or f"FAILED: {result['failed']}"
    parts = [f"RTFx {result['rtfx']:7,.0f}", f"warm-up {result['warm_up_seconds']:.1f} s"]
    if result["peak_bytes"]:
        parts += [f"{result['peak_bytes'] / 2**30:.1f} GiB", f"{result['matrix_share']:.0%} of the matrix rate"]
    if "error" in result:
        parts.append(f"error {result['error']:.2g}{'' if result.get('right', True) else ' (WRONG)'}")
    verdicts = {peer: " (bar met)" if met else " (bar missed)" for peer, met in result.get("bars_met", {}).items()}
    parts += [f"{ratio:.2f}x {peer}{verdicts.get(peer, '')}" for peer, ratio in result.get("ratios", {}).items()]
    return ", ".join(parts)


if __name__ == "__main__":
    try:
        raise SystemExit(main())
    except SpeechconfError as error:
        raise SystemExit(f"error: {error}") from None
