import json
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from speechconf.cli import app

HYPOTHESES = "bob good knight\nann hello world\n"


@pytest.fixture
def wer(tmp_path):
    (tmp_path / "ref").write_text("ann Hello, world.\nbob Good night\n")
    (tmp_path / "hyp").write_text(HYPOTHESES)

    def run(*arguments, python=(), stdin=None):
        command = [sys.executable, *python, "-m", "speechconf", "wer", *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, input=stdin)

    return run


def test_a_hypothesis_from_a_pipe_gets_a_summary(wer):
    result = wer("ref", "-", "--ids", stdin=HYPOTHESES)
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout.startswith("WER 25.00%: 1 error in 4 words")
    assert "normaliser: basic" in result.stdout


def test_json_with_options(wer, tmp_path):
    options = ["--ids", "--json", "--cer", "--normalize", "none"]
    score = json.loads(CliRunner().invoke(app, ["wer", str(tmp_path / "ref"), str(tmp_path / "hyp"), *options]).stdout)
    assert (score["wer"], score["normalize"], score["unit"]) == (5 / 23, "none", "character")


@pytest.mark.parametrize(("hypothesis", "message"), [("hyp", "--no-ids"), ("absent", "Cannot read absent")])
def test_a_mistake_gives_one_message_and_no_score(wer, hypothesis, message):
    result = wer("ref", hypothesis)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert message in result.stderr


def test_nothing_heavy_is_imported(wer):
    result = wer("ref", "hyp", "--ids", "--normalize", "english", python=["-X", "importtime"])
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "rapidfuzz" in imported
    assert not imported & {"torch", "numpy"}
