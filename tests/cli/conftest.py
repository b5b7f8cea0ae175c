import pytest
import soundfile
from support import RATE, sing
from typer.testing import CliRunner

from speechconf.cli import app


@pytest.fixture
def run(tones, tmp_path, monkeypatch):
    """Runs a command in this process, in a folder of its own, on the recogniser of tones."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("speechconf.pipeline.loading.load", lambda model, device, precision, threads: tones)
    monkeypatch.setattr("speechconf.pipeline.jobs.provenance.model_fingerprint", str)
    return lambda line, stdin=None: CliRunner().invoke(app, line.split(), input=stdin, catch_exceptions=False)


@pytest.fixture
def record(tmp_path):
    def record(name, text):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(path, sing(text.split()), RATE)
        return path

    return record
