"""The benchmark, at a tiny size on the CPU. Its times mean nothing here, and none is looked at."""

import json

import pytest
import singing

from speechconf.engines.pytorch import TorchEngine
from tools.benchmark import GROUPS, ROWS
from tools.benchmark.__main__ import main

TINY = "--device", "cpu", "--tiny", "--fast", "streams"


@pytest.fixture
def benchmark(tmp_path):
    def run(*arguments):
        status = main([*map(str, arguments), "--json", str(tmp_path / "a.json")])
        return status, json.loads((tmp_path / "a.json").read_text())["rows"]

    return run


@pytest.fixture
def corpus(tmp_path):
    for name, count in ("train", 6), ("valid", 1):
        singing.write_manifest(tmp_path / f"{name}.jsonl", singing.sung_entries(tmp_path, count))
    return tmp_path / "train.jsonl"


def test_every_row_is_listed_and_shows_its_options(capsys):
    assert main(["--list"]) == 0
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines()] == [*ROWS, *GROUPS]
    with pytest.raises(SystemExit, match="0"):
        main([*(row for row in ROWS if "kernel" not in row), "--help"])  # The others need Triton.
    assert "--data DATA" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [(["sped"], "no row sped"), (["speed"], "required: --data"), (["host", "--every", "2"], "unrecognized")],
)
def test_mistakes_are_named_before_any_work(capsys, arguments, cause):
    with pytest.raises(SystemExit, match="2"):
        main(arguments)
    assert cause in capsys.readouterr().err


def test_every_gpu_row_runs(benchmark):
    status, rows = benchmark("gpu", *TINY, "--systems", "speechconf", "transformers", "torchaudio")
    assert status == 0
    assert list(rows) == GROUPS["gpu"]
    assert all("ratio_to_transformers" in rows[row][-1] for row in rows.keys() - {"host"})
    for row in rows["ctc-files"], rows["tdt-files"]:
        assert row[-1]["error"] <= row[-1]["error_limit"]
        assert all(2 < result["words_a_second"] < 5 for result in row)


def test_a_wrong_output_fails_the_run(benchmark, monkeypatch):
    encode = TorchEngine.encode
    monkeypatch.setattr(TorchEngine, "encode", lambda *arguments: [1.2 * output for output in encode(*arguments)])
    status, rows = benchmark("clip", *TINY, "--systems", "speechconf-fast")
    assert status == 1
    assert rows["clip"][0]["failed"] == "its output is wrong"


def test_curves_tell_the_same_run_from_another(benchmark, corpus):
    status, rows = benchmark("curves", *TINY, "--train", *singing.arguments(corpus.parent, corpus.parent / "run"))
    assert status == 0
    gaps = {result["run"]: result["gap"] for result in rows["curves"]}
    assert gaps["fast"] == 0 < gaps["next seed"]


def test_a_command_is_measured_on_a_generated_input(benchmark, corpus, tmp_path):
    options = "--only", "wer {transcripts}", "--sizes", 1, "--work", tmp_path / "a folder"
    _, rows = benchmark("interfaces", "--data", corpus, *options)
    assert [(result["size"], result["peak_mib"] > 10) for result in rows["interfaces"]] == [(10, True)]
