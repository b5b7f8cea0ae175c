"""Whole jobs on a GPU, through the command line and with its defaults, in the language of tones."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import soundfile
import torch
from singing import PLAIN, TINY, arguments, sung_entries, write_manifest
from support import RATE, cli, melody, sing

import speechconf

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")]
QUICK = [*PLAIN, "optimizer.learning_rate=1e-2", "schedule={epochs: 12, warmup_steps: 20}"]
QUICK += ["checkpoints.every_epochs=12", "device=auto", "precision=auto"]


def test_the_an4_recipe_learns(tmp_path):
    (etc := tmp_path / "an4" / "etc").mkdir(parents=True)
    for part, indices in {"train": range(130), "test": range(130, 150)}.items():
        songs = {f"{part}/s{index // 10}/an{index}-s{index // 10}-b": melody(1 + index % 4, index) for index in indices}
        for name, song in songs.items():
            (path := etc.parent / "wav" / f"{name}.wav").parent.mkdir(parents=True, exist_ok=True)
            soundfile.write(path, sing(song), RATE)
        lines = [f"{' '.join(song)} ({Path(name).name})" for name, song in songs.items()]
        (etc / f"an4_{part}.fileids").write_text("\n".join(songs))
        (etc / f"an4_{part}.transcription").write_text("\n".join(lines))
    # The package need not be installed.
    (program := tmp_path / "speechconf").write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -m speechconf "$@"')
    program.chmod(0o755)
    root = Path(__file__).parents[1]
    command = root / "recipes/an4/run.sh", "--corpus", etc.parent, "--work", tmp_path / "work", "--stop-stage", "7"
    environment = os.environ | {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}
    settings = [*TINY, *QUICK, "augment={noise_share: 0, time_warp_frames: 0, frequency_warp_bins: 0}"]
    done = subprocess.run([*command, *settings], cwd=root, env=environment, capture_output=True, text=True)
    assert done.returncode == 0 and "x cuda" in done.stderr, done.stderr
    assert float(done.stdout.split("| test |")[1].split()[0]) < 30


@pytest.mark.parametrize(
    "head", ["{kind: ctc}", "{kind: tdt, width: 32, layers: 1}", "{kind: rnnt, width: 32, layers: 1}"]
)
def test_a_model_is_trained_and_then_learns_a_spelling(tmp_path, head):
    entries = sung_entries(tmp_path, 200, max_words=8)
    write_manifest(tmp_path / "train.jsonl", entries)
    write_manifest(tmp_path / "valid.jsonl", entries[:4])
    done = cli("train", *arguments(tmp_path, tmp_path / "run", *QUICK, f"model.head={head}", "loss.ctc=0.3"))
    assert done.returncode == 0, done.stderr

    entries = [entry | {"text": entry["text"].replace("ti", "si")} for entry in sung_entries(tmp_path, 120, 200, 8)]
    data, base, tuned = write_manifest(tmp_path / "new.jsonl", entries), tmp_path / "run" / "model", tmp_path / "tuned"
    done = cli("finetune", data, "--model", base, "--output", tuned)
    assert done.returncode == 0, done.stderr

    def errors(model, **options):
        found = speechconf.load(model).transcribe_many([entry["audio_filepath"] for entry in entries], **options)
        return speechconf.wer([entry["text"] for entry in entries], [transcript.text for transcript in found]).wer

    assert max(errors(tuned), errors(tuned, beam=4)) < errors(base) < 0.5
