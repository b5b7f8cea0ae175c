"""Train a classifier from one folder per label, and use it. The two "words" are a rising and a falling tone."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import soundfile

import speechconf

SETTINGS = """
output: run
data: {train: train.jsonl, valid: valid.jsonl, batch_seconds: 4}
model: {head: {kind: classifier, block: mr-cnn, width: 16}}
augment: {frequency_mask_bins: 4, time_masks: 2}
optimizer: {learning_rate: 5e-3}
schedule: {epochs: 20}
checkpoints: {every_epochs: 10}
"""
random = np.random.default_rng(0)


def say(label):
    hz = np.geomspace(random.uniform(300, 500), random.uniform(2000, 3000), 6000)
    phase = 2 * np.pi * np.cumsum(hz if label == "up" else hz[::-1]) / 16000
    return 0.2 * np.sin(phase) + random.normal(0, 0.01, len(hz))


with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    for label in ("up", "down"):
        (folder / "clips" / label).mkdir(parents=True)
        for take in range(20):
            soundfile.write(folder / "clips" / label / f"{take}.wav", say(label), 16000)
    (folder / "settings.yaml").write_text(SETTINGS)
    for command in ("prepare clips --output train.jsonl --valid valid.jsonl", "train settings.yaml"):
        subprocess.run([sys.executable, "-m", "speechconf", *command.split()], cwd=folder, check=True)

    classifier = speechconf.load_classifier(folder / "run" / "model")
    results = classifier.classify_many([say("down"), say("up")], sample_rate=16000)
    print("Labels:", *(result.label for result in results))
