import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from support import DEMO, TOKENIZER, tiny_classifier, tiny_model

import speechconf
from speechconf import ModelError, UsageError, audio
from speechconf.store import open_model
from speechconf.store.weights import load_network, save_model

HUGE_CLASSIFIER = {
    "kind": "classifier",
    "labels": ["a", "b"],
    "block": "multi-head-mr-cnn",
    "heads": 512,
    "layers": 512,
}


@pytest.fixture
def folder(model_folders, tmp_path):
    return shutil.copytree(model_folders["ctc"], tmp_path / "model")


@pytest.mark.parametrize("head", ["ctc", "tdt"])
def test_round_trip(model_folders, head):
    stored, original = open_model(model_folders[head]), tiny_model(head)
    assert stored.config == original.config
    assert bytes(stored.tokenizer) == bytes(TOKENIZER)
    assert stored.count_parameters() == sum(p.numel() for p in original.parameters())
    torch.testing.assert_close(load_network(stored).state_dict(), original.state_dict(), atol=0, rtol=0)
    names = {path.name for path in stored.folder.iterdir()}
    assert names == {"config.json", "model.safetensors", "tokenizer.model", "README.md"}


@pytest.mark.parametrize("head", ["ctc", "tdt"])
def test_format_1_opens_and_computes_the_same(head):
    """These folders were written by the first release. Never regenerate them."""
    folder = Path(__file__).parent / "format-1" / head
    expected = json.loads((folder.parent / "expected.json").read_text())[head]
    recognizer = speechconf.load(folder, device="cpu", precision="float32")
    (output,) = recognizer.engine.encode([audio.read(DEMO)])
    np.testing.assert_allclose(output[10, :8], expected["frame"], atol=1e-3)
    assert recognizer.transcribe(audio.read(DEMO)[:16000], sample_rate=16000).text == expected["text"]


def test_a_format_2_adapter_opens_and_computes_the_same(tmp_path, monkeypatch):
    """Its base is the format 1 transducer, and its own head upsamples. Never regenerate it."""
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    shutil.copytree(Path(__file__).parent / "format-1" / "tdt", tmp_path / "models--tests--tdt/snapshots" / ("a" * 40))
    recognizer = speechconf.load(Path(__file__).parent / "format-2" / "adapter", device="cpu", precision="float32")
    (output,) = recognizer.engine.encode([audio.read(DEMO)])
    assert output.shape == (126, 41)
    np.testing.assert_allclose(output[21, :4], [-10.6956, -2.978, -14.5793, -10.2097], atol=2e-3)


def test_a_run_is_told_from_its_model(tmp_path):
    (tmp_path / "model").mkdir()
    with pytest.raises(ModelError, match=f"Name its model, {tmp_path / 'model'}"):
        open_model(tmp_path)


def test_a_format_1_classifier_opens_and_computes_the_same():
    """Never regenerate this folder either."""
    folder = Path(__file__).parent / "format-1" / "classifier"
    result = speechconf.load_classifier(folder, device="cpu", precision="float32").classify(DEMO)
    assert result.scores == pytest.approx({"no": 0.37461, "go on": 0.34462, "yes": 0.28077}, abs=1e-4)


@pytest.mark.parametrize("head", ["ctc", "tdt"])
def test_a_recognisers_config_is_still_written_as_the_first_release_reads_it(head):
    stored = open_model(Path(__file__).parent / "format-1" / head)
    assert json.loads(stored.config.model_dump_json()) == json.loads((stored.folder / "config.json").read_text())


@pytest.mark.parametrize("encoder", [False, True])
def test_a_classifier_keeps_its_statistics_and_has_no_tokenizer(tmp_path, encoder):
    original = tiny_classifier(encoder, block="conformer")
    save_model(tmp_path, original, None, "")
    stored = open_model(tmp_path)
    assert (stored.config, stored.tokenizer) == (original.config, None)
    assert stored.count_parameters() == sum(p.numel() for p in original.parameters())
    torch.testing.assert_close(load_network(stored).frontend.mean, original.frontend.mean, atol=0, rtol=0)
    assert {path.name for path in tmp_path.iterdir()} == {"config.json", "model.safetensors", "README.md"}


def test_a_recogniser_is_not_saved_without_its_tokenizer(tmp_path):
    with pytest.raises(UsageError, match="with its tokenizer"):
        save_model(tmp_path / "model", tiny_model(), None, "")


def test_saving_overwrites_nothing(folder):
    before = (folder / "model.safetensors").read_bytes()
    with pytest.raises(UsageError, match="already exists"):
        save_model(folder, tiny_model("tdt"), TOKENIZER, "")
    assert (folder / "model.safetensors").read_bytes() == before


def test_a_failed_save_leaves_nothing(tmp_path):
    with pytest.raises(TypeError):
        save_model(tmp_path / "model", tiny_model(), TOKENIZER, None)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("name", ["config.json", "model.safetensors", "tokenizer.model"])
@pytest.mark.parametrize("damage", ["missing", "empty", "cut", "junk"])
def test_a_damaged_file_is_named(folder, name, damage):
    path = folder / name
    content = path.read_bytes()
    path.unlink()
    if damage != "missing":
        path.write_bytes({"empty": b"", "cut": content[: len(content) // 2], "junk": b"\xff\xfe\x00junk"}[damage])
    with pytest.raises(ModelError, match=name) as caught:
        open_model(folder)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda c: c.update(format_version=4, news=1), "format version 4.*Upgrade speechconf"),
        (lambda c: c.pop("format_version"), "lacks 'format_version'"),
        (lambda c: c.update(format_version="1"), "format_version: Input should be a valid integer"),
        (lambda c: c.pop("encoder"), "json: a ctc head needs an encoder"),
        (lambda c: c["encoder"].update(causal=True), "encoder.causal: Extra inputs"),
        (lambda c: c["encoder"].update(layers=10**9), "encoder.layers"),
        (lambda c: c["head"].update(upsampling=3), "upsampling: Input should be 1, 2 or 4"),
        (lambda c: c["head"].update(kind="tdt", durations=[0, 10**20]), "durations.1"),
        (lambda c: c.update(head=HUGE_CLASSIFIER), "more than 4096 convolutions"),
        (lambda c: c["encoder"].update(heads=5), "multiple of heads"),
        (lambda c: c["head"].update(vocabulary_size=7), "has 40 tokens, but the model has 7"),
        (lambda c: c["encoder"].update(layers=1), r"blocks\.1\..* should be absent"),
        (lambda c: c["encoder"].update(kernel_size=3), r"depthwise.weight is \(32, 1, 1, 9\)"),
    ],
)
def test_a_wrong_config_is_explained(folder, change, message):
    config = json.loads((folder / "config.json").read_text())
    change(config)
    (folder / "config.json").write_text(json.dumps(config))
    with pytest.raises(ModelError, match=message):
        load_network(open_model(folder))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_config_as_windows_saves_it(folder, encoding):
    expected, path = open_model(folder).config, folder / "config.json"
    path.write_text(path.read_text(), encoding=encoding, newline="\r\n")
    assert open_model(folder).config == expected


@pytest.mark.parametrize("name", ["config.json", "tokenizer.model"])
def test_a_huge_file_is_refused_unread(folder, name):
    os.truncate(folder / name, 10**11)
    with pytest.raises(ModelError, match=f"{name}: it has more than 64 MB"):
        open_model(folder)


@pytest.mark.parametrize("precision", ["float32", "int8"])
def test_weights_that_are_not_finite_are_refused(folder, precision):
    tensors = {name: tensor.clone() for name, tensor in load_file(folder / "model.safetensors").items()}
    tensors["encoder.blocks.1.attention.output.weight"][0, 0] = float("nan")
    save_file(tensors, folder / "model.safetensors")
    with pytest.raises(ModelError, match="NaN"):
        speechconf.load(folder, device="cpu", precision=precision).transcribe(DEMO)


def test_a_missing_model(folder):
    with pytest.raises(ModelError, match="no model folder"):
        open_model(folder / "absent")
    with pytest.raises(ModelError, match="no model folder"):
        open_model("~no such user/model")
    with pytest.raises(ModelError, match="is a file"):
        open_model(folder / "model.safetensors")


def test_a_token_that_is_not_utf_8_is_refused_at_once(folder):
    (folder / "tokenizer.model").write_bytes(bytes(TOKENIZER).replace("▁t".encode(), b"\xff\xff\xfft"))
    with pytest.raises(ModelError, match=r"tokenizer\.model is damaged"):
        open_model(folder)
