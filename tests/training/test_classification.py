import shutil

import pytest
import soundfile
import torch
from safetensors.torch import load_file
from singing import write_manifest
from support import RATE, noise, sing

import speechconf
from speechconf.corpora import read_corpus
from speechconf.errors import DataError
from speechconf.nn import ConformerEncoder
from speechconf.store import open_model
from speechconf.store.weights import load_network
from speechconf.training.checkpoints import checkpoints_of
from speechconf.training.data.augment import Augmenter
from speechconf.training.run import train
from speechconf.training.settings import AugmentSettings
from speechconf.training.settings_file import read_settings

WORDS = ["do", "fa", "ti"]


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    """One folder for each label."""
    root = tmp_path_factory.mktemp("labels")
    for word in WORDS:
        (root / word).mkdir()
        for take in range(8):
            soundfile.write(root / word / f"{take}.wav", sing([word]) + noise(0.32, take, 0.01), RATE)
    return root


def fit(data, output, *overrides, valid=None):
    config = output.with_suffix(".yaml")
    config.write_text(
        "model: {head: {kind: classifier, block: cnn, width: 16}}\n"
        "augment: {speeds: [1], frequency_masks: 0, time_masks: 0}\n"
        "optimizer: {learning_rate: 1e-2}\nschedule: {epochs: 15}\ncheckpoints: {every_epochs: 15}\n"
        "data: {batch_seconds: 3}\ndevice: cpu\nthreads: 1\n"
    )
    paths = [f"data.train={data}", f"data.valid={valid or data}", f"output={output}"]
    return train(read_settings(str(config), [*paths, *overrides]))


def predicted(model):
    classifier = speechconf.load_classifier(model, device="cpu", precision="float32")
    return [classifier.classify(sing([word]) + noise(0.32, 99, 0.01), sample_rate=RATE).label for word in WORDS]


def test_a_classifier_learns_from_scratch_and_keeps_the_corpus_statistics(folders, tmp_path):
    model = fit(folders, tmp_path / "run")
    assert predicted(model) == WORDS
    clips = torch.stack([torch.from_numpy(speechconf.audio.read(one.audio)) for one in read_corpus(folders)])
    features = load_network(open_model(model)).frontend(clips)[0].flatten(0, 1)
    assert features.mean(0).abs().max() < 1e-3 and (features.std(0) - 1).abs().max() < 1e-3


def test_a_pretrained_encoder_stays_frozen_with_its_statistics(folders, model_folders, tmp_path):
    model = fit(folders, tmp_path / "run", f"model.pretrained={model_folders['ctc']}", "schedule.epochs=2")
    base, trained = (load_file(folder / "model.safetensors") for folder in (model_folders["ctc"], model))
    assert all(trained[name].equal(tensor) for name, tensor in base.items() if name.startswith("encoder."))
    state = load_file(checkpoints_of(tmp_path / "run")[-1] / "trainer.safetensors")
    assert state["exp_avg/head.output.weight"].any()
    assert not any("encoder" in name and "running" not in name for name in state)


def test_a_frozen_encoder_runs_once_for_each_clip_and_speed(folders, model_folders, tmp_path, monkeypatch):
    rows, forward = [], ConformerEncoder.forward
    monkeypatch.setattr(ConformerEncoder, "forward", lambda self, x, n: rows.append(len(x)) or forward(self, x, n))
    options = f"model.pretrained={model_folders['ctc']}", "schedule.epochs=6", "checkpoints.every_epochs=3"
    options += "augment.speeds=[0.9,1]", "augment.time_masks=1", "precision=float32"

    def head_and_rows(name, *more):
        rows.clear()
        return load_file(fit(folders, tmp_path / name, *options, *more) / "model.safetensors")[
            "head.output.weight"
        ], sum(rows)

    kept, encoded = head_and_rows("kept")
    assert encoded <= 3 * 24  # Two speeds, and the validation.
    assert head_and_rows("noisy", "augment.noise_share=0.5")[1] > 6 * 24
    monkeypatch.setattr("speechconf.training.objectives.classification._MAX_KEPT_BYTES", 0)
    fresh, encoded = head_and_rows("full")
    assert encoded > 6 * 24
    torch.testing.assert_close(kept, fresh, atol=1e-3, rtol=0)


@pytest.mark.parametrize(("bins", "widest"), [(40, 13), (80, 27), (128, 27)])
def test_the_default_frequency_masks_fit_the_bins(bins, widest):
    torch.manual_seed(0)
    augmenter = Augmenter(AugmentSettings(frequency_masks=1, time_masks=0), torch.device("cpu"))
    masked = augmenter.mask(torch.ones(1000, 1, bins), torch.ones(1000, dtype=torch.int64))
    assert (masked == 0).sum(2).max() == widest


def test_a_run_that_began_with_the_fixed_default_resumes_with_it(folders, tmp_path):
    options = "augment.frequency_masks=1", "schedule.epochs=2", "checkpoints.every_epochs=1"
    model = fit(folders, tmp_path / "run", *options, "augment.frequency_mask_bins=27")
    whole = load_file(model / "model.safetensors")
    for folder in model, checkpoints_of(tmp_path / "run")[-1]:
        shutil.rmtree(folder)
    torch.testing.assert_close(load_file(fit(folders, tmp_path / "run", *options) / "model.safetensors"), whole)


@pytest.mark.parametrize(
    ("labels", "valid", "message"),
    [
        ("aabbc", "a", "1 of the 3 labels have fewer than 2 examples: 'c'"),
        ("aabb", "aB", "labels that the training data lacks: 'B'"),
        (["a", "a", "b\tc", "b\tc"], "a", "hold a tab or a line break"),
        ("aa", "a", "at least two labels"),
    ],
)
def test_labels_that_cannot_be_trained_are_named(folders, tmp_path, labels, valid, message):
    paths = [
        write_manifest(tmp_path / name, [{"audio_filepath": str(folders / "do/0.wav"), "label": one} for one in names])
        for name, names in {"train.jsonl": labels, "valid.jsonl": valid}.items()
    ]
    with pytest.raises(DataError, match=message):
        fit(paths[0], tmp_path / "run", valid=paths[1])
