"""The GPU benchmark, at a tiny size on the CPU. Its times mean nothing here, and none is looked at."""

import json

import pytest
import singing

from speechconf.engines.choice import FAST_VARIABLE
from speechconf.engines.pytorch import TorchEngine
from tools.benchmark_gpu.__main__ import ROWS, main


@pytest.fixture
def benchmark(tmp_path, monkeypatch):
    monkeypatch.setenv(FAST_VARIABLE, "")  # So that it is put back.

    def run(*arguments):
        status = main(
            ["--device", "cpu", "--tiny", "--fast", "streams", "--json", str(tmp_path / "a.json"), *arguments]
        )
        return status, json.loads((tmp_path / "a.json").read_text())

    return run


def test_every_row_runs(benchmark):
    status, report = benchmark("--systems", "speechconf", "transformers", "torchaudio")
    assert status == 0
    rows = report["rows"]
    assert list(rows) == list(ROWS)
    assert not [result for row in rows.values() for result in row.values() if "failed" in result]
    assert all("transformers" in rows[row]["speechconf"]["bars_met"] for row in rows.keys() - {"host"})
    for row in rows["ctc-files"], rows["tdt-files"]:
        assert row["speechconf"]["right"]
        assert all(2 < result["words_a_second"] < 5 for result in row.values())


def test_a_wrong_output_fails_the_run(benchmark, monkeypatch):
    encode = TorchEngine.encode
    monkeypatch.setattr(TorchEngine, "encode", lambda *arguments: [1.2 * output for output in encode(*arguments)])
    status, report = benchmark("--rows", "clip", "--systems", "speechconf-fast")
    assert status == 1
    assert report["rows"]["clip"]["speechconf-fast"]["right"] is False


def test_curves_tell_the_same_run_from_another(benchmark, tmp_path):
    for name, count in ("train", 6), ("valid", 1):
        singing.write_manifest(tmp_path / f"{name}.jsonl", singing.sung_entries(tmp_path, count))
    status, report = benchmark("--curves", *singing.arguments(tmp_path, tmp_path / "run"))
    assert status == 0
    assert report["curves"]["fast"]["gap"] == 0 < report["curves"]["plain, next seed"]["gap"]
