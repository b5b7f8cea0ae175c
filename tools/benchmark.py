"""Runs speechconf and its peers in turn on the CPU, on the same files, from file to text.

    python tools/benchmark.py LibriSpeech/dev-other

Each run is a process of its own. Rounds are interleaved and the median is reported, so that a noisy machine
affects all systems alike. Start-up is a whole process on the corpus's clip that is nearest to 5 s: for speechconf
that is its command line, and for the others the shortest script that does the job.

NeMo runs in an environment of its own (see `nemo_peer.py`), with random weights. So it has no WER, and its start-up
holds the drawing of those weights in place of their loading.
"""

import argparse
import json
import statistics
import subprocess
import sys
from pathlib import Path

import systems
from processes import measure

import speechconf
from speechconf import audio
from speechconf.corpora import read_corpus
from speechconf.system import ranks

MODELS = {"ctc": "nvidia/parakeet-ctc-0.6b", "tdt": "nvidia/parakeet-tdt-0.6b-v3"}
RUNS = [f"ctc/{name}" for name in systems.SYSTEMS]
RUNS += [f"tdt/{name}" for name in systems.SYSTEMS if not name.startswith(("onnx", "nemo"))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, help="a corpus of whole 16 kHz mono files")
    parser.add_argument("--only", nargs="+", choices=RUNS, metavar="RUN", help=", ".join(RUNS))
    parser.add_argument("--every", type=int, default=1, help="take every Nth utterance")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--threads", type=int, default=ranks.usable_cores())
    parser.add_argument("--nemo", metavar="PYTHON", help="the interpreter of an environment that has NeMo")
    args = parser.parse_args()
    runs = args.only or [run for run in RUNS if args.nemo or "nemo" not in run]
    if not args.nemo and any("nemo" in run for run in runs):
        parser.error("NeMo's runs need --nemo")

    utterances = read_corpus(args.data)[:: args.every]
    files = [str(utterance.audio.path) for utterance in utterances]
    seconds = {file: audio.probe(file).duration_seconds for file in files}
    clip = min(files, key=lambda file: abs(seconds[file] - 5))
    commands = {}
    for run in runs:
        head, system = run.split("/")
        folder = str(systems.folder_for_peers(MODELS[head]))
        if "onnx" in system and not systems.onnx_peer_path(folder).exists():
            subprocess.run([sys.executable, systems.__file__, "export", folder], check=True)
        job = [args.nemo if "nemo" in system else sys.executable, systems.__file__, system, folder, str(args.threads)]
        cli = [sys.executable, "-m", "speechconf", "transcribe", "--device", "cpu", "--model", MODELS[head]]
        commands[run] = [*job, *files], [*(cli if "speechconf" in system else job), clip]

    results = {run: [] for run in commands}
    for _ in range(args.rounds):
        for run, (job, start_up) in commands.items():
            if not results[run]:
                measure(start_up)  # Warms the engine cache and the operating system's file cache.
            start_seconds, start_gib, _ = measure(start_up)
            _, job_gib, output = measure(job)
            report = json.loads(output.splitlines()[-1])
            score = speechconf.wer([u.text for u in utterances], report["texts"], normalize="english")
            rtfx = sum(seconds.values()) / report["seconds"]
            results[run].append((rtfx, 100 * score.wer, job_gib, start_seconds, start_gib))
            print(f"{run}: RTFx {rtfx:.1f}", file=sys.stderr)

    print(f"{len(files)} files, {sum(seconds.values()) / 60:.1f} minutes, {args.threads} threads; ", end="")
    print(f"start-up on a clip of {seconds[clip]:.1f} s\n")
    print("| System | RTFx (range) | WER | Peak GiB | Start-up s | Start-up GiB |\n|---|---|---|---|---|---|")
    for run, rows in results.items():
        rtfx, wer, job_gib, start_seconds, start_gib = map(statistics.median, zip(*rows, strict=True))
        spread = f"{min(rows)[0]:.1f} to {max(rows)[0]:.1f}"
        wer = "" if "nemo" in run else f"{wer:.2f}"
        print(f"| {run} | {rtfx:.1f} ({spread}) | {wer} | {job_gib:.2f} | {start_seconds:.2f} | {start_gib:.2f} |")


if __name__ == "__main__":
    main()
