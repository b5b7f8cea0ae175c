import copy
import math
import signal
from dataclasses import replace

import numpy as np
import pytest
import soundfile
import torch
from support import DEMO, RATE, melody, noise, sing, tiny_model
from typer.testing import CliRunner

import speechconf
from speechconf.audio import read
from speechconf.cli.commands import app
from speechconf.corpora import read_corpus
from speechconf.errors import DataError, UsageError
from speechconf.store import open_model
from speechconf.training.optimization.learner import Learner
from speechconf.training.shrinking import pruning, run, sampling

CPU = torch.device("cpu")


@pytest.fixture(autouse=True)
def little_audio_will_do(monkeypatch):
    monkeypatch.setattr(sampling, "_LEAST_SECONDS", 10)
    monkeypatch.setattr(sampling, "_PART_SECONDS", 4)


@pytest.fixture
def job(tmp_path, tone_model, monkeypatch):
    """In PyTorch, since each export takes seconds."""
    monkeypatch.setattr(run.Request, "load", lambda _, model: speechconf.load(model, device="cpu", precision="float32"))
    (audio := tmp_path / "my audio").mkdir()
    for index in range(16):
        soundfile.write(audio / f"{index}.wav", sing(melody(4, index)), RATE)
    return run.Request([audio], tmp_path / "out", str(tone_model), 0.5, device="cpu", threads=1)


def clips(count, seed=0):
    return [sing(melody(8, seed + index)) + noise(8 * 0.32, index, 0.01) for index in range(count)]


@torch.no_grad()
def distance(model, base):
    waveforms = torch.from_numpy(np.stack(clips(4, seed=100)))
    found, wanted = (one.encoder(one.frontend(waveforms)[0])[0] for one in (model, base))
    return float((found - wanted).norm() / wanted.norm())


@pytest.mark.parametrize("bias", [True, False])
def test_refitting_brings_a_pruned_model_back_toward_its_base(bias, monkeypatch):
    base = tiny_model(bias=bias, scale_input=False)
    pruning.prune(fitted := copy.deepcopy(base), clips(20), 24, CPU, math.inf)
    monkeypatch.setattr(pruning, "_PRIOR_FRAMES", 1e9)
    pruning.prune(cut := copy.deepcopy(base), clips(20), 24, CPU, math.inf)
    assert distance(fitted, base) < 0.6 * distance(cut, base)
    type(base)(fitted.config).load_state_dict(fitted.state_dict())


@pytest.mark.parametrize("deadline", [math.inf, 0])
def test_units_that_do_nothing_go_first_however_late_it_is(deadline):
    base = tiny_model(bias=False, scale_input=False).requires_grad_(False)
    for block in base.encoder.blocks:
        block.feed_forward_in.expand.weight[::2] = block.feed_forward_out.output.weight[:, 1::2] = 0
    pruning.prune(model := copy.deepcopy(base), clips(6), 32, CPU, deadline)
    assert distance(model, base) < 0.01


def test_the_command_leaves_an_ordinary_model_and_nothing_else(job, tmp_path):
    (job.audio[0] / "broken.wav").write_text("not audio")
    arguments = ["shrink", *job.audio, "--output", job.output, "--model", job.model, "--keep", 0.75, "--device", "cpu"]
    done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == 0 and "broken.wav" in done.stderr
    assert done.stdout == (card := (job.output / "README.md").read_text())
    assert "48 of 64" in card and "times the base's" in card and "not for other languages" in card
    assert "my audio" not in card and str(tmp_path) not in card
    assert {path.name for path in tmp_path.iterdir()} == {"my audio", "out"}
    assert open_model(job.output).config.encoder.feed_forward_width == 48
    texts = [
        [one.text for one in job.load(model).transcribe_many(job.audio[0].glob("?.wav"))]
        for model in (job.model, job.output)
    ]
    assert speechconf.wer(*texts).wer < 0.1


@pytest.mark.parametrize(("after", "is_kept"), [(0.1, True), (0.2, False)])
def test_training_is_kept_only_if_it_helps(job, monkeypatch, after, is_kept):
    weights = {}

    def moved(_, model, valid):
        weights[is_trained := model.name != "pruned"] = (model / "model.safetensors").read_bytes()
        return after if is_trained else 0.2

    monkeypatch.setattr(run, "_moved", moved)
    card = run.shrink(job)
    assert (job.output / "model.safetensors").read_bytes() == weights[is_kept] != weights[not is_kept]
    assert ("and trained" in card, "try a higher --keep" in card) == (is_kept, not is_kept)


def test_a_transducer_resumes_after_ctrl_c(job, model_folders, monkeypatch):
    job, step = replace(job, audio=[DEMO], model=str(model_folders["tdt"])), Learner.step
    monkeypatch.setattr(sampling, "_LEAST_SECONDS", 2)
    monkeypatch.setattr(sampling, "_PART_SECONDS", 2)
    monkeypatch.setattr(run, "_moved", lambda *_: 0.5)
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Learner, "step", lambda *given: signal.raise_signal(signal.SIGINT) or step(*given))
        run.shrink(job)
    assert not job.output.exists()
    with pytest.raises(UsageError, match="another --model, --keep"):
        run.shrink(replace(job, keep=0.25))
    monkeypatch.delattr(run, "prune")
    run.shrink(job)
    assert open_model(job.output).config.head.kind == "tdt" and not job.work.exists()


def test_a_short_limit_skips_training(job, monkeypatch):
    monkeypatch.setattr(run, "_moved", lambda *_: 0.5)
    monkeypatch.delattr(run, "train")
    assert "and trained" not in run.shrink(replace(job, max_minutes=0.001))


def test_long_recordings_are_sampled_in_parts_up_to_a_limit(tmp_path, tones, monkeypatch):
    monkeypatch.setattr(sampling, "_MOST_SECONDS", 40)
    monkeypatch.setattr(sampling, "_WINDOWS_AT_ONCE", 1)
    soundfile.write(path := tmp_path / "long.wav", sing(melody(400)), RATE)
    sampling.write_sample(tmp_path / "sample", parts := sampling.shuffled_parts([path]), tones, None, math.inf)
    train, valid = (read_corpus(tmp_path / "sample" / name) for name in (sampling.TRAIN, sampling.VALID))
    assert sorted(part.offset_seconds for part in parts) == list(range(0, 128, 4))
    assert 40 <= sum(len(read(one.audio)) for one in (*train, *valid)) / RATE < 45
    assert valid and not {one.text for one in train} & {one.text for one in valid}


def test_refusals_leave_everything_as_it_was(job, classifier_folder, tmp_path):
    soundfile.write(silence := job.audio[0] / "silence.wav", np.zeros(12 * RATE), RATE)
    before = set(tmp_path.rglob("*"))
    for changes, error, message in [
        ({"audio": [job.audio[0] / "0.wav"]}, DataError, "only 1 seconds of readable audio"),
        ({"audio": [silence]}, DataError, "no speech"),
        ({"model": str(classifier_folder)}, UsageError, "is a classifier"),
        ({"keep": 0.999}, UsageError, "64 of 64"),
        ({"output": job.audio[0]}, UsageError, "already exists"),
        ({"language": "fr"}, UsageError, "cannot be held to the language"),
    ]:
        with pytest.raises(error, match=message):
            run.shrink(replace(job, **changes))
        assert set(tmp_path.rglob("*")) == before
