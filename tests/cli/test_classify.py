"""Every command, with a classifier as its model."""

import json
from pathlib import Path

import numpy as np
import pytest
import soundfile
from support import RATE, sing
from typer.testing import CliRunner

import speechconf
from speechconf import DataError, UsageError
from speechconf.cli import app
from speechconf.engines.ort.session import open_session


@pytest.fixture
def run(classifier_folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(line, stdin=None, model=classifier_folder):
        device = [] if line.startswith(("info", "export")) else ["--device", "cpu"]
        arguments = [*line.split(), "--model", str(model), *device]
        return CliRunner().invoke(app, arguments, input=stdin, catch_exceptions=False)

    return run


@pytest.fixture
def manifest(record):
    def manifest(*rows):
        lines = (
            json.dumps({"audio_filepath": record(f"{index}.wav", sung).name, **fields}) + "\n"
            for index, (sung, fields) in enumerate(rows)
        )
        Path("data.jsonl").write_text("".join(lines))

    return manifest


def test_one_file_or_standard_input(run, record):
    path = record("a.wav", "la ti")
    label, probability = run("classify a.wav").stdout.split("\t")
    assert label == "la ti"
    assert 0.9 < float(probability) <= 1
    result = json.loads(run("classify - --json", path.read_bytes()).stdout)
    assert (result["audio"], result["label"], result["duration"]) == ("-", "la ti", 0.64)
    assert result["scores"]["la ti"] == pytest.approx(float(probability), abs=1e-4)


def test_bad_files_among_many(run, record):
    record("clips/a.wav", "mi")
    Path("clips/b.wav").write_text("not audio")
    soundfile.write("clips/c.wav", np.empty(0), RATE)
    record("clips/d.wav", "do")
    result = run("classify clips")
    rows = [line.split("\t")[:2] for line in result.stdout.splitlines()]
    assert (result.exit_code, rows) == (1, [["clips/a.wav", "mi"], ["clips/d.wav", "do"]])
    assert "clips/b.wav" in result.stderr
    assert "clips/c.wav" in result.stderr


@pytest.mark.parametrize(
    ("format", "expected"),
    [
        ("txt", "mi\n"),
        ("json", '"text": "mi", "language": null, "duration": 0.32'),
        ("srt", "00:00:00,000 --> "),
        ("vtt", "\nmi\n"),
        ("ctm", "a 1 0.000 0.320 mi "),
    ],
)
def test_transcribe_prints_the_label(run, record, format, expected):
    record("a.wav", "mi")
    output = run(f"transcribe a.wav --format {format}").stdout
    assert expected in output
    assert "mi" in output


def test_evaluate(run, manifest):
    manifest(("do", {"text": "do"}), ("mi", {"text": "mi"}), ("do", {"text": "la ti"}), ("do", {"text": "do"}))
    score = json.loads(run("evaluate data.jsonl --json --confusion c.png --output out.jsonl").stdout)
    assert (score["accuracy"], score["macro_f1"], score["wer"]) == pytest.approx((3 / 4, 1.8 / 3, 2 / 5))
    assert score["confusions"] == [{"reference": "la ti", "predicted": "do", "count": 1}]
    kept = [json.loads(line)["label"] for line in Path("out.jsonl").read_text().splitlines()]
    assert kept == ["do", "mi", "do", "do"]
    assert Path("c.png").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(UsageError, match=r"c\.png already exists"):
        run("evaluate data.jsonl --confusion c.png")


def test_no_wer_where_the_labels_are_not_what_is_said(run, manifest):
    manifest(("do", {"label": "do", "text": "hello"}), ("do", {"label": "mi", "text": "goodbye"}))
    output = run("evaluate data.jsonl").stdout
    assert output.startswith("Accuracy 50.00%: 1 of 2.")
    assert "WER" not in output


def test_an_unknown_label(run, manifest):
    manifest(("do", {"label": "do"}), ("re", {"label": "re"}))
    with pytest.raises(DataError, match=r"data\.jsonl: utterance .* the label 're'.*'do', 'mi', 'la ti'.*1 of 2"):
        run("evaluate data.jsonl")


def test_the_wrong_kind_of_model(run, manifest, model_folders):
    manifest(("do", {"text": "do"}))
    Path("a.txt").write_text("do")
    with pytest.raises(UsageError, match="is a classifier"):
        run("align 0.wav a.txt")
    for line in ("classify 0.wav", "evaluate data.jsonl --confusion c.png --precision float32"):
        with pytest.raises(UsageError, match="is a speech recogniser"):
            run(line, model=model_folders["ctc"])


def test_info_and_export(run):
    facts = json.loads(run("info --json").stdout)
    assert (facts["labels"], facts["head_block"], facts["parameters"]) == (["do", "mi", "la ti"], "pooling", 123)
    assert "do, mi, la ti" in run("info").stdout
    run("export --output copy")
    assert speechconf.load_classifier("copy", device="cpu").classify(sing(["mi"]), sample_rate=RATE).label == "mi"
    run("export --output graphs --format onnx")
    (output,) = open_session(Path("graphs/encoder.onnx")).run(None, {"waveform": sing(["mi"])[None]})
    assert (output.shape, output.argmax()) == ((1, 1, 3), 1)
