import json
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from support import DEMO

import speechconf
from speechconf import DataError, UsageError


def write_manifest(*entries):
    Path("data.jsonl").write_text("".join(json.dumps(entry) + "\n" for entry in entries))


def test_evaluate_a_manifest(run, record):
    record("a.wav", "do re mi fa")
    write_manifest(
        {"audio_filepath": "a.wav", "text": "Do, re, sol fa la.", "id": "whole"},
        {"audio_filepath": "a.wav", "text": "re mi", "offset": 0.32, "duration": 0.64, "id": "part"},
    )
    score = json.loads(run("evaluate data.jsonl --json --output hyp.jsonl").stdout)
    expected = {"wer": 2 / 7, "substitutions": 1, "deletions": 1, "insertions": 0, "reference_words": 7}
    assert score.items() >= (expected | {"normalize": "basic", "audio_seconds": 1.92}).items()
    assert json.loads(run("wer data.jsonl hyp.jsonl --json").stdout).items() >= expected.items()
    with pytest.raises(UsageError, match="already exists"):
        run("evaluate data.jsonl --output hyp.jsonl")


def test_evaluate_librispeech(run, record):
    record("dev/1/2/1-2-0000.flac", "do re")
    Path("dev/1/2/1-2.trans.txt").write_text("1-2-0000 DO MI\n")
    assert run("evaluate dev").stdout.startswith("WER 50.00%")


def test_evaluate_scores_the_rest_and_fails_on_unreadable_audio(run, record, capsys):
    record("a.wav", "do re")
    write_manifest({"audio_filepath": "absent.wav", "text": "mi"}, {"audio_filepath": "a.wav", "text": "do re"})
    with pytest.raises(DataError, match="leaves out 1 of 2"):
        run("evaluate data.jsonl --output hyp.jsonl")
    assert json.loads(Path("hyp.jsonl").read_text()) == {"id": "a", "text": "do re"}


def test_align(run, record):
    record("a.wav", "do re mi fa sol la")
    Path("a.txt").write_text("\ufeffDo, re — mi.\r\n\r\nNever sung here. Fa sol LA!\r\n")
    done = run("align a.wav a.txt")
    result = json.loads(done.stdout)
    assert result["text"] == "Do, re — mi. Never sung here. Fa sol LA!"
    assert [word["text"] for word in result["words"] if word.get("matched") is False] == [
        "Never",
        "sung",
        "here.",
    ]
    assert [(m["written"], m["heard"]) for m in result["mismatches"]] == [("Never sung here.", "")]
    assert 'the text has "Never sung here.", the audio nothing' in done.stderr
    subtitles = run("align a.wav a.txt --format srt").stdout
    assert "Fa sol LA!" in subtitles
    assert "Never" not in subtitles
    Path("old.srt").write_text(
        "1\n00:00:09,000 --> 00:00:11,000\n<i>Do re mi</i>\n\n2\n00:00:12,000 --> 00:00:13,000\nfa sol la\n"
    )
    assert json.loads(run("align a.wav old.srt").stdout)["text"] == "Do re mi fa sol la"


def test_export_a_folder(run, model_folders):
    run(f"export --model {model_folders['tdt']} --output copy")
    for path in model_folders["tdt"].iterdir():
        assert Path("copy", path.name).read_bytes() == path.read_bytes()
    with pytest.raises(UsageError, match="already exists"):
        run(f"export --model {model_folders['ctc']} --output copy")


def test_export_onnx_runs_without_speechconf(run, model_folders, monkeypatch):
    run(f"export --model {model_folders['ctc']} --output onnx --format onnx")
    waveform = speechconf.audio.read(DEMO)
    (output,) = onnxruntime.InferenceSession("onnx/encoder.onnx").run(["output"], {"waveform": waveform[None]})
    monkeypatch.undo()
    engine = speechconf.load(model_folders["ctc"], device="cpu", precision="float32").engine
    np.testing.assert_allclose(output[0], engine.encode([waveform])[0], atol=0.1)


def test_info(run, model_folders):
    facts = json.loads(run(f"info --model {model_folders['tdt']} --json").stdout)
    assert facts.items() >= {"head": "tdt", "layers": 2, "vocabulary_size": 40}.items()
    assert "engine cache" in run("info").stdout


def test_evaluate_scores_the_rest_of_a_table_that_names_a_missing_file(run, record, tmp_path):
    record("a.wav", "do re")
    (tmp_path / "metadata.csv").write_text("file_name,text\na.wav,do re\ngone.wav,mi\n")
    with pytest.raises(DataError, match="leaves out 1 of 2"):
        run("evaluate metadata.csv --output hyp.jsonl")
    assert json.loads(Path("hyp.jsonl").read_text())["text"] == "do re"
