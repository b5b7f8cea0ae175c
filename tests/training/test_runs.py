import errno
import operator
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
import soundfile
import torch
from safetensors.torch import load_file
from singing import arguments, settings, sung_entries, trainer, write_manifest
from support import RATE, noise, sing
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from warm import Command, cli

import speechconf
from speechconf.errors import UsageError, WriteError
from speechconf.training import checkpoints
from speechconf.training.averaging import average_models, chosen_models
from speechconf.training.checkpoints import checkpoints_of, read_progress, run_lock
from speechconf.training.monitor import Monitor
from speechconf.training.run import train
from speechconf.training.settings_file import read_settings

# Every source of randomness is on.
RUN = [
    "augment={speeds: [0.98, 1.02], noise_share: 0.3, reverb_share: 0.1, gain_db: 6, time_warp_frames: 3}",
    "model.frontend.statistics=corpus",
    "schedule.epochs=30",
    "optimizer={kind: muon, learning_rate: 1e-2}",
    "checkpoints={every_epochs: 6.5, keep: 3}",
    "data.workers=2",
]


@pytest.fixture(scope="module")
def finished(sung, tmp_path_factory):
    return train(settings(sung, tmp_path_factory.mktemp("run"), *RUN)).parent


def weights(folder):
    return load_file(folder / "model.safetensors")


def test_the_model_and_its_checkpoints_transcribe(finished):
    for folder in (finished / "model", checkpoints_of(finished)[-2]):
        recognizer = speechconf.load(folder, device="cpu", precision="float32")
        assert recognizer.transcribe(sing(["mi", "do", "la"]), sample_rate=16000).text == "mi do la"
    card = (finished / "model" / "README.md").read_text()
    assert "WER 0.00%" in card and str(finished.parent) not in card


def test_a_run_can_be_watched_and_repeated(finished):
    events = EventAccumulator(str(finished / "tensorboard")).Reload()
    names = {"train/loss", "train/learning rate", "train/gradient norm", "train/audio seconds per second", "valid/WER"}
    assert names <= set(events.Tags()["scalars"])
    assert events.Scalars("train/loss")[-1].value < events.Scalars("train/loss")[0].value / 5
    assert b"    reference:  " in events.Tensors("valid/samples/text_summary")[-1].tensor_proto.string_val[0]
    assert events.Images("train/augmented spectrogram")[-1].height == 24
    assert (finished / "curves.png").read_bytes().startswith(b"\x89PNG")
    assert len(checkpoints_of(finished)) == 3
    saved = read_settings(str(finished / "settings.yaml"))
    assert "    width: 32\n" in (finished / "settings.yaml").read_text() and train(saved) == finished / "model"


def test_kills_and_signals_leave_the_weights_of_an_uninterrupted_run(finished, sung, tmp_path):
    log = tmp_path.with_suffix(".log")
    for number in (signal.SIGKILL, signal.SIGINT, signal.SIGTERM):
        before = checkpoints_of(tmp_path)
        with log.open("w") as file:
            process = Command(["train", *arguments(sung, tmp_path, *RUN)], [file.fileno()] * 2)
        while checkpoints_of(tmp_path) == before:
            os.kill(process.pid, 0)  # It raises if the process has ended.
            time.sleep(0.01)
        time.sleep(0.05)
        os.kill(process.pid, number)
        status, messages = process.wait(), log.read_text()
        assert "Traceback" not in messages and not (tmp_path / "model").exists()
        if number != signal.SIGKILL:
            assert status == 128 + number
            assert f"Saved step {read_progress(checkpoints_of(tmp_path)[-1]).step}." in messages

    # A kill in the middle of a save leaves this.
    (draft := tmp_path / "checkpoints" / ".0123.partial").mkdir()
    (tmp_path / ".0123.partial").touch()
    train(settings(sung, tmp_path, *RUN, "data.workers=0"))
    assert not draft.exists() and not (tmp_path / ".0123.partial").exists()
    torch.testing.assert_close(weights(tmp_path / "model"), weights(finished / "model"), atol=0, rtol=0)
    logs = (EventAccumulator(str(run / "tensorboard")).Reload().Scalars("train/loss") for run in (tmp_path, finished))
    assert operator.eq(*([event.step for event in log] for log in logs))


@pytest.mark.parametrize("options", [["optimizer.kind=adamw"], ["model.encoder.conv_norm=batch", "precision=bfloat16"]])
def test_a_full_disk_spares_the_last_checkpoint_and_the_run_resumes_exactly(sung, tmp_path, monkeypatch, options):
    whole, broken = (settings(sung, tmp_path / name, *options) for name in "ab")
    write_tensors = checkpoints.write_tensors

    def fill_disk(path, tensors):
        write_tensors(path, tensors)
        if checkpoints_of(broken.output):
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(WriteError, match="No space left"):
        patch.setattr(checkpoints, "write_tensors", fill_disk)
        train(settings(sung, broken.output, *options, "checkpoints.keep=1"))
    assert len(list((broken.output / "checkpoints").iterdir())) == 1
    torch.testing.assert_close(weights(train(broken)), weights(train(whole)), atol=0, rtol=0)


def test_a_signal_during_the_last_validation_still_stops_the_command(sung, tmp_path):
    made = trainer(sung, tmp_path, "schedule.epochs=0.2")
    made._objective.measure = lambda *_: signal.raise_signal(signal.SIGTERM) or {"WER": 1.0}
    with pytest.raises(SystemExit, match="143"):
        made.run()
    assert read_progress(checkpoints_of(tmp_path)[-1]).step == made.total_steps


def test_thresholds_may_be_turned_off_by_huge_values(sung, tmp_path):
    names = "optimizer.max_gradient_norm", "data.pass_seconds", "schedule.max_minutes"
    huge = [f"{name}=1e30" for name in (*names, "checkpoints.every_minutes", "checkpoints.every_epochs")]
    assert (trainer(sung, tmp_path, "schedule.epochs=0.2", *huge).run() / "model.safetensors").exists()


def test_a_finished_run_is_left_as_it_is(finished, sung):
    before = (finished / "model" / "model.safetensors").stat().st_mtime_ns
    assert train(settings(sung, finished, *RUN)) == finished / "model"
    assert (finished / "model" / "model.safetensors").stat().st_mtime_ns == before


def test_a_model_without_its_checkpoints_is_not_passed_off_as_a_new_run(finished, sung, tmp_path):
    shutil.copytree(finished, tmp_path / "run", ignore=shutil.ignore_patterns("checkpoints"))
    with pytest.raises(UsageError, match="holds a finished model"):
        train(settings(sung, tmp_path / "run"))


def test_other_settings_or_data_do_not_resume_a_run(finished, sung):
    with pytest.raises(UsageError, match=r"started with schedule.epochs=30.0, not 31.0"):
        train(settings(sung, finished, *RUN, "schedule.epochs=31"))
    with pytest.raises(UsageError, match="other utterances"):
        train(settings(sung, finished, *RUN, f"data.train={sung / 'valid.jsonl'}"))


def test_other_validation_data_or_noise_under_the_same_path_does_not_resume_a_run(sung, tmp_path):
    (data := tmp_path / "data").mkdir()
    entries = [entry | {"audio_filepath": f"{index}.wav"} for index, entry in enumerate(sung_entries(data, 3))]
    write_manifest(data / "valid.jsonl", entries)
    soundfile.write(data / "noise.wav", noise(1), RATE)

    def resumed(folder):
        options = f"data.valid={folder}/valid.jsonl", f"augment.noise={folder}/noise.wav", "augment.noise_share=1"
        return train(settings(sung, tmp_path / "run", "schedule.epochs=0.1", *options))

    model = resumed(data)
    assert resumed(shutil.copytree(data, tmp_path / "copy")) == model
    for change, name in [
        (lambda: write_manifest(data / "valid.jsonl", [entries[0] | {"text": "do re"}, *entries[1:]]), "data.valid"),
        (lambda: soundfile.write(data / "0.wav", noise(0.32), RATE), "data.valid"),
        (lambda: soundfile.write(data / "noise.wav", noise(1, seed=1), RATE), "augment.noise"),
    ]:
        shutil.copytree(tmp_path / "copy", data, dirs_exist_ok=True)
        change()
        with pytest.raises(UsageError, match=f"started with other .* {name}"):
            resumed(data)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="no device that is always full")
def test_a_full_disk_under_tensorboard_names_the_file(tmp_path, monkeypatch):
    monkeypatch.setattr("speechconf.training.monitor.time", SimpleNamespace(time=lambda: 1))
    (log := tmp_path / "events.out.tfevents.1.000000").symlink_to("/dev/full")
    with pytest.raises(WriteError, match=f"Cannot write {log}: No space left"):
        Monitor(tmp_path, {}, 0)


def test_a_folder_that_is_in_use_is_refused(sung, tmp_path):
    with run_lock(tmp_path / "run", "training", ".lock", "-"), pytest.raises(UsageError, match="Another process"):
        train(settings(sung, tmp_path / "run"))
    with pytest.raises(UsageError, match="something other than a training run"):
        train(settings(sung, tmp_path))


def test_average_is_the_mean_of_the_last_checkpoints(finished, tmp_path):
    assert cli("average", finished, "--last", 2, "--output", tmp_path / "mean").returncode == 0
    first, second = map(weights, checkpoints_of(finished)[-2:])
    torch.testing.assert_close(weights(tmp_path / "mean"), {name: (first[name] + second[name]) / 2 for name in first})
    assert chosen_models([finished, tmp_path / "mean"], None) == [*checkpoints_of(finished), tmp_path / "mean"]
    assert chosen_models([finished / "checkpoints"], 2) == checkpoints_of(finished)[-2:]
    with pytest.raises(UsageError, match="neither a model's folder nor a run"):
        chosen_models([tmp_path], None)


def test_different_models_have_no_average(finished, model_folders, tmp_path):
    with pytest.raises(UsageError, match="differ in shape or tokens"):
        average_models([finished / "model", model_folders["ctc"]], tmp_path / "mean")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("model.encoder.layer=3", "no setting model.encoder.layer. Do you mean model.encoder.layers"),
        ("model.encoder.heads=5", "multiple of heads"),
        ("model.head.kind=attention", "ctc, rnnt, tdt or classifier"),
        ("loss={intermediate: 0.3, intermediate_layers: [2]}", "before the last layer"),
        ("data.tokenizer=gone.model", "Cannot read data.tokenizer"),
    ],
)
def test_a_model_that_cannot_be_built_is_explained(sung, tmp_path, override, message):
    with pytest.raises(UsageError, match=message):
        trainer(sung, tmp_path, override)


def test_a_real_preset_trains_on_several_threads(tmp_path):
    """In the default precision, and on many shapes: oneDNN has hung on some in bfloat16, though never on one thread."""
    manifest = write_manifest(tmp_path / "data.jsonl", sung_entries(tmp_path, 12, max_words=12))
    paths = [f"output={tmp_path / 'run'}", f"data.train={manifest}", f"data.valid={manifest}"]
    options = ["device=cpu", "threads=4", "data.batch_seconds=6", "schedule.epochs=1"]
    command = [sys.executable, "-m", "speechconf", "train", "conformer-xs", *paths, *options]
    environment = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"}
    # Threads that spin would take minutes beside other tests.
    subprocess.run(command, env=environment | {"OMP_WAIT_POLICY": "passive"}, timeout=120, check=True)
    losses = read_progress(checkpoints_of(tmp_path / "run")[-1]).curves["train/loss"]
    assert len(losses) >= 5 and losses[-1][1] < losses[0][1]
