"""Rows that time whole processes on a CPU."""

import json
import re
import shlex
import statistics
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import speechconf
from speechconf import audio
from speechconf.corpora import read_corpus
from speechconf.errors import UsageError
from speechconf.options import DEFAULT_MODEL
from speechconf.system.ranks import usable_cores
from tools.benchmark import Results
from tools.benchmark.inputs import CTC_MODEL, Inputs
from tools.benchmark.measuring import measure
from tools.peers import transcribers

_CLI = sys.executable, "-m", "speechconf"
_FILES, _LINES, _MINUTES, _LONG = (1, 1000, 10_000), (10, 100_000, 1_000_000), (0.2, 3, 30), (0.2, 18, 180)
_CLIPS = 1, 100, 1000
# The arguments of `speechconf`, or a program whose second line is timed, and the sizes.
# {name} is that input at each size, {name:3} is that input at size 3, and {out} is a new path.
_CASES = {
    "--help": [0],
    "info": [0],
    "transcribe {mp3}": _LONG,
    "transcribe {mp3} --model {small_model:1}": _LONG,
    "transcribe {clips} --output-dir {out}": _FILES,
    "transcribe {flac:3} --hotwords {hotwords}": (10, 1000, 10_000),
    "transcribe {flac:3} --lm {lm}": (100, 20_000, 200_000),
    "align {flac} {flac}.txt": _MINUTES,
    "classify {clips} --model {classifier:1}": _FILES,
    "evaluate {manifest}": (1, 20, 200),
    "tune {manifest} --lm {lm:20000}": (1, 10, 100),
    "wer {transcripts}/ref.tsv {transcripts}/hyp.tsv": _LINES,
    "wer {transcript}/ref.tsv {transcript}/hyp.tsv": _LINES,
    "lm {text} --output {out}.arpa": _LINES,
    "prepare {manifest} --output {out}.jsonl": _LINES,
    "tokenizer {manifest} --output {out} --size=100": _LINES,
    "pack {clips} --output {out}": _FILES,
    "train conformer-xs output={out} data.train={manifest} data.valid={manifest:1} schedule.epochs=1e-9": _LINES,
    "finetune {manifest} --output {out} --max-minutes 2": (20, 150, 1500),
    "export --output {out}": [0],
    "export --format=onnx --output {out}": [0],
    "model = speechconf.load(); files = glob({clips} + '/*.wav')\nlist(map(model.transcribe, files))": _CLIPS,
    "model = speechconf.load(); files = glob({clips} + '/*.wav')\nmodel.transcribe_many(files)": _CLIPS,
    "model = speechconf.load(); files = glob({clips} + '/*.wav')\nlist(Pool(16).map(model.transcribe, files))": _CLIPS,
    "pass\nspeechconf.audio.read({mp3})": _LONG,
}
_PROGRAM = """import speechconf; from concurrent.futures import ThreadPoolExecutor as Pool
from glob import glob; from time import time\n{}\nt = time()\n{}\nprint(time() - t)"""


def peers(
    data: Path,
    systems: Sequence[str] = ("speechconf", "onnx-int8-workers"),
    model: str = CTC_MODEL,
    every: int = 1,
    rounds: int = 3,
    threads: int | None = None,
    nemo: str | None = None,
    shrunk: Path | None = None,
) -> Results:
    """From whole 16 kHz mono files to text, each system in a process of its own.

    Rounds are interleaved, so that a noisy machine affects all systems alike, and the last results are their medians.
    Start-up is a whole process on the clip nearest to 5 s: our command line, or a peer's shortest script.
    --nemo is the Python of NeMo's environment. NeMo has random weights, so its WER means nothing.
    --shrunk is a model that `shrink` made, which is timed in the same rounds.
    """
    if unknown := set(systems) - {name for name in transcribers.SYSTEMS if nemo or "nemo" not in name}:
        raise UsageError(f"No system {min(unknown)}. There are {', '.join(transcribers.SYSTEMS)}; NeMo's need --nemo.")
    utterances, folder = read_corpus(data)[::every], transcribers.folder_for_peers(model)
    seconds = {u.audio.path: audio.probe(u.audio).duration_seconds for u in utterances}
    clip = min(seconds, key=lambda file: abs(seconds[file] - 5))
    if any("onnx" in system for system in systems) and not transcribers.onnx_peer_path(str(folder)).exists():
        measure(sys.executable, transcribers.__file__, "export", folder)
    results: dict[str, list[dict[str, float]]] = {system: [] for system in [*systems, *["shrunk"] * bool(shrunk)]}
    for number in range(1, rounds + 1):
        for system, found in results.items():
            python = nemo if "nemo" in system else sys.executable
            kind, weights, name = ("speechconf", shrunk, shrunk) if system == "shrunk" else (system, folder, model)
            job = python, transcribers.__file__, kind, weights, threads or usable_cores()
            start_up = (*_CLI, "transcribe", "--device", "cpu", "--model", name) if "speechconf" in kind else job
            if not found:
                measure(*start_up, clip)  # Warms the engine cache and the operating system's file cache.
            start_seconds, start_mib, _ = measure(*start_up, clip)
            _, mib, output = measure(*job, *seconds)
            report = json.loads(output.splitlines()[-1])
            score = speechconf.wer([u.text for u in utterances], report["texts"], normalize="english")
            found.append({"rtfx": sum(seconds.values()) / report["seconds"], "wer": 100 * score.wer, "peak_mib": mib})
            found[-1] |= {"start_up_seconds": start_seconds, "start_up_mib": start_mib}
            yield {"system": system, "round": number} | found[-1]
    for system, found in results.items() if rounds > 1 else ():
        yield {"system": system, "round": "median"} | {k: statistics.median(r[k] for r in found) for k in found[0]}


def interfaces(inputs: Inputs, only: Sequence[str] = ("",), sizes: int = 3) -> Results:
    """One run of each case that contains one of --only, at its first --sizes sizes, with warm caches.

    A command is timed as a whole process. A call is timed by itself, and its memory is that of its process.
    """
    for case in [case for case in _CASES if any(part in case for part in only)]:
        if not case.startswith(("finetune", "export")):
            _run(inputs, case, _CASES[case][0])  # Fills the engine cache.
        for size in _CASES[case][:sizes]:
            seconds, mib = _run(inputs, case, size)
            yield {"case": case.splitlines()[-1], "size": size, "seconds": seconds, "peak_mib": mib}


def memory(
    inputs: Inputs,
    minutes: Sequence[float] = (10, 180),
    model: str = DEFAULT_MODEL,
    container: Literal["flac", "m4a", "mp3"] = "flac",
) -> Results:
    """One recording to subtitles. With `--model small`, 2 M random weights let any growth show clearly."""
    case = f"transcribe {{{container}}} --format srt --model {'{small_model:1}' if model == 'small' else model}"
    _run(inputs, case, 0.1)  # Fills the engine cache.
    for length in minutes:
        seconds, mib = _run(inputs, case, length)
        yield {"minutes": length, "seconds": seconds, "peak_mib": mib}


def _run(inputs: Inputs, case: str, size: float) -> tuple[float, float]:
    is_call = "\n" in case
    with tempfile.TemporaryDirectory() as scratch:

        def quoted_path(field: re.Match[str]) -> str:
            kind, fixed_size = field[1], int(field[2] or 0)
            path = f"{scratch}/out" if kind == "out" else str(inputs.path(kind, fixed_size or size))
            return repr(path) if is_call else shlex.quote(path)

        filled = re.sub(r"\{(\w+):?(\d+)?\}", quoted_path, case)
        if is_call:
            _, mib, output = measure(sys.executable, "-c", _PROGRAM.format(*filled.splitlines()))
            return float(output), mib
        return measure(*_CLI, *shlex.split(filled))[:2]
