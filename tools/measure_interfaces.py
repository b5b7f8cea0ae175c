"""Times every command and public call on a tiny input, a usual one and ten times that, with peak memory.

    python tools/measure_interfaces.py LibriSpeech/train-clean-5 WORK [--only wer lm]

The inputs are made from the corpus, and kept in WORK for the next run. A command is timed as a whole process with
warm caches. A call is timed by itself, after its model is loaded, and its memory is that of the whole process.
"""

import argparse
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from processes import measure
from workloads import Workloads, kept

CALL = """
import sys, time, speechconf
from pathlib import Path
path = Path(sys.argv[1])
{}
started = time.perf_counter()
{}
print(time.perf_counter() - started)
"""
# Stands for a new path, in a folder that is deleted after the run.
OUT = "{out}"
COUNTS, LINES, MINUTES = (1, 1000, 10_000), (10, 100_000, 1_000_000), (0.2, 3, 30)


class Case(NamedTuple):
    name: str
    unit: str
    sizes: Sequence[float]
    arguments: Callable[[float], list]
    """Those of `python`, for a size."""


class Inputs(Workloads):
    @kept
    def lm(self, folder: Path, lines: int) -> Path:
        run(cli("lm", self.text(lines), "--output", folder / "lm.arpa", "--overwrite"))
        return folder / "lm.arpa"


def cli(*arguments) -> list:
    return ["-m", "speechconf", *arguments]


def call(path: Path, set_up: str, timed: str) -> list:
    return ["-c", CALL.format(set_up, timed), path]


def commands(make: Inputs) -> list[Case]:
    def talk(minutes, container="flac"):
        return make.recording(minutes, container)

    def wer(lines, words, *options):
        return cli("wer", (folder := make.transcripts(lines, words)) / "ref.tsv", folder / "hyp.tsv", *options)

    def train(lines):
        data = f"data.train={make.manifest(lines)}", f"data.valid={make.manifest(1)}"
        return cli("train", "conformer-xs", f"output={OUT}", *data, "schedule.epochs=1e-9")

    def finetune(lines):
        return cli("finetune", make.manifest(lines), "--output", OUT, "--max-minutes", 2)

    def each(count, *model):
        return cli("transcribe", make.seconds(count), "--output-dir", OUT, *model)

    small = "--model", make.small_model()
    return [
        Case("--help", "", [1], lambda _: cli("--help")),
        Case("info", "", [1], lambda _: cli("info")),
        Case("transcribe, MP3", "minutes", (0.2, 18, 180), lambda n: cli("transcribe", talk(n, "mp3"))),
        Case("transcribe, small model", "minutes", (0.2, 18, 180), lambda n: cli("transcribe", talk(n, "mp3"), *small)),
        Case("transcribe, video", "minutes", MINUTES, lambda n: cli("transcribe", talk(n, "mp4"), "--format=srt")),
        Case("transcribe --output-dir", "files of 1 s", COUNTS, each),
        Case("transcribe --output-dir, small model", "files of 1 s", COUNTS, lambda n: each(n, *small)),
        Case(
            "transcribe --hotwords, 3 minutes",
            "words",
            (10, 1000, 10_000),
            lambda n: cli("transcribe", talk(3), "--hotwords", make.hotwords(n)),
        ),
        Case(
            "transcribe --lm, 3 minutes",
            "lines of text",
            (100, 20_000, 200_000),
            lambda n: cli("transcribe", talk(3), "--lm", make.lm(n)),
        ),
        Case("align", "minutes", MINUTES, lambda n: cli("align", talk(n), talk(n).with_suffix(".txt"))),
        Case(
            "classify",
            "files of 1 s",
            COUNTS,
            lambda n: cli("classify", make.seconds(n), "--model", make.classifier()),
        ),
        Case("evaluate", "utterances", (1, 20, 200), lambda n: cli("evaluate", make.manifest(n))),
        Case("tune", "utterances", (1, 10, 100), lambda n: cli("tune", make.manifest(n), "--lm", make.lm(20_000))),
        Case("wer", "utterances", LINES, lambda n: wer(n, 20)),
        Case("wer, one transcript", "words", LINES, lambda n: wer(1, n)),
        Case("wer --report", "utterances", (10, 10_000, 100_000), lambda n: wer(n, 20, "--report", f"{OUT}.html")),
        Case("lm", "lines", LINES, lambda n: cli("lm", make.text(n), "--output", f"{OUT}.arpa")),
        Case("prepare", "lines", LINES, lambda n: cli("prepare", make.manifest(n), "--output", f"{OUT}.jsonl")),
        Case("prepare, folder", "files of 1 s", COUNTS, lambda n: cli("prepare", make.seconds(n))),
        Case("tokenizer", "lines", LINES, lambda n: cli("tokenizer", make.manifest(n), "--output", OUT, "--size=100")),
        Case("pack", "files of 1 s", COUNTS, lambda n: cli("pack", make.seconds(n), "--output", OUT)),
        Case("train, one step", "lines", LINES, train),
        Case("finetune --max-minutes 2", "utterances", (20, 150, 1500), finetune),
        Case(
            "average, conformer-s",
            "models",
            (2, 5, 50),
            lambda n: cli("average", *map(make.conformer_s, range(n)), "--output", OUT),
        ),
        Case("export", "", [1], lambda _: cli("export", "--output", OUT)),
        Case("export --format onnx", "", [1], lambda _: cli("export", "--format=onnx", "--output", OUT)),
    ]


def calls(make: Inputs) -> list[Case]:
    load, files = "model = speechconf.load()", "files = sorted(path.glob('*.wav'))"
    classifier = f"model = speechconf.load_classifier({str(make.classifier())!r}); {files}"
    sides = "sides = [[line.split('\\t')[1] for line in (path / name).open()] for name in ('ref.tsv', 'hyp.tsv')]"
    encoder = "import torch, speechconf.config as c; model = speechconf.nn.ConformerEncoder(c.CONFORMER_S).eval()"

    def on_talk(set_up, timed):
        return lambda minutes: call(make.recording(minutes, "flac"), set_up, timed)

    def on_files(set_up, timed):
        return lambda count: call(make.seconds(count), set_up, timed)

    return [
        Case("import speechconf", "", [1], lambda _: ["-c", "import speechconf"]),
        Case("load()", "", [1], lambda _: call(Path(), "", load)),
        Case("transcribe()", "minutes", MINUTES, on_talk(load, "model.transcribe(path)")),
        Case(
            "transcribe(), one call each",
            "files of 1 s",
            (1, 100, 1000),
            on_files(f"{load}; {files}", "list(map(model.transcribe, files))"),
        ),
        Case(
            "transcribe_many()",
            "files of 1 s",
            (1, 100, 1000),
            on_files(f"{load}; {files}", "model.transcribe_many(files)"),
        ),
        Case("align()", "minutes", MINUTES, on_talk(load, "model.align(path, path.with_suffix('.txt').read_text())")),
        Case(
            "classify(), one call each",
            "files of 1 s",
            COUNTS,
            on_files(classifier, "list(map(model.classify, files))"),
        ),
        Case("classify_many()", "files of 1 s", COUNTS, on_files(classifier, "model.classify_many(files)")),
        Case("wer()", "utterances", LINES, lambda n: call(make.transcripts(n, 20), sides, "speechconf.wer(*sides)")),
        Case(
            "load_lm()",
            "lines of text",
            (100, 20_000, 200_000),
            lambda n: call(make.lm(n), "", "speechconf.load_lm(path)"),
        ),
        Case(
            "audio.read(), MP3",
            "minutes",
            (0.2, 18, 180),
            lambda n: call(make.recording(n, "mp3"), "", "speechconf.audio.read(path)"),
        ),
        Case(
            "nn.ConformerEncoder, conformer-s",
            "clips of 10 s",
            (1, 3, 30),
            lambda n: call(Path(), encoder, f"torch.no_grad()(model)(torch.randn({n}, 1000, 80))"),
        ),
    ]


def run(arguments: list) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        seconds, gib, output = measure([sys.executable, *(str(a).replace(OUT, f"{scratch}/out") for a in arguments)])
    if "perf_counter" in str(arguments[1]):
        seconds = float(output)
    return f"{seconds:.{2 if seconds < 1 else 1 if seconds < 100 else 0}f} s, {gib * 1024:,.0f} MiB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--only", nargs="+", default=[""], help="the rows that start with one of these")
    parser.add_argument("--sizes", type=int, choices=[1, 2, 3], default=3, help="how many of the sizes to run")
    args = parser.parse_args()
    make = Inputs(args.corpus.resolve(), args.work)
    for model in [], ["--model", make.small_model()], ["--model", make.classifier()]:
        run(cli("transcribe", make.seconds(1), *model))  # Fills the engine cache.
    print("| | Sizes | Tiny | Usual | Ten times that |\n|---|---|---|---|---|")
    for case in [*commands(make), *calls(make)]:
        if case.name.startswith(tuple(args.only)):
            cells = [run(case.arguments(size)) for size in case.sizes[: args.sizes]]
            sizes = f"{' / '.join(f'{size:,}' for size in case.sizes)} {case.unit}" if case.unit else ""
            command, comma, remark = case.name.partition(",")
            print(f"| `{command}`{comma}{remark} | {sizes} | {' | '.join([*cells, '', ''][:3])} |", flush=True)


if __name__ == "__main__":
    main()
