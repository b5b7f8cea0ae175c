import json
import shutil

import pytest
import torch
from safetensors.torch import load_file
from singing import PLAIN, arguments
from support import TOKENIZER, TONES, noise, tiny_model

import speechconf
from speechconf.errors import ModelError, UsageError
from speechconf.store import open_model
from speechconf.store.weights import load_network, save_model
from speechconf.text.vocabulary import extended
from speechconf.training.group import Group
from speechconf.training.run import create_trainer
from speechconf.training.settings_file import read_settings

COMMIT = "a" * 40
WAVEFORM = torch.from_numpy(noise(1))[None]


@pytest.fixture
def on_hub(model_folders, tmp_path, monkeypatch):
    """The tiny models as the Hub's cache would hold them."""
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    for head, folder in model_folders.items():
        shutil.copytree(folder, tmp_path / "hub" / f"models--tests--{head}" / "snapshots" / COMMIT)
    return {head: f"tests/{head}@{COMMIT}" for head in model_folders}


def continuing(sung, output, base, *changes):
    output.parent.mkdir(exist_ok=True)
    (tokenizer := output.parent / "tokenizer.model").write_bytes(bytes(extended(TOKENIZER, TOKENIZER.uncovered("f"))))
    plain = ["model=", f"model.base={base}", f"data.tokenizer={tokenizer}", "schedule.epochs=0.4", *PLAIN]
    config, *rest = arguments(sung, output, *plain, "optimizer.learning_rate=1e-2", *changes)
    return create_trainer(read_settings(config, rest), Group(torch.device("cpu")))


def assert_saved_as_trained(trainer, folder):
    with torch.no_grad():
        loaded, trained = (
            model(WAVEFORM)[0] for model in (load_network(open_model(folder)), trainer.learner.average.model)
        )
    torch.testing.assert_close(loaded, trained, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("head", ["ctc", "tdt", "rnnt"])
def test_an_adapter_names_its_base_and_holds_only_what_was_trained(sung, on_hub, tmp_path, head):
    assert TOKENIZER.uncovered("".join(TONES)) == ["f"]
    trainer = continuing(sung, tmp_path / "run", on_hub[head])
    folder = trainer.run()
    config = json.loads((folder / "config.json").read_text())
    assert config["format_version"] == (3 if head == "rnnt" else 2)
    assert config["base"] == {"name": f"tests/{head}", "revision": COMMIT}
    tensors = load_file(folder / "model.safetensors")
    assert all(name.endswith((".up", ".down")) or name.startswith("head.") for name in tensors)
    assert all(tensor.any() for tensor in tensors.values())
    assert_saved_as_trained(trainer, folder.rename(tmp_path / "moved"))

    # The new token's row goes before the blank's, and no other row changes.
    name = "head.output.weight" if head == "ctc" else "head.joint.output.weight"
    old, new, size = tiny_model(head).state_dict()[name], tensors[name], len(TOKENIZER)
    assert torch.equal(torch.cat([new[:size], new[size + 1 :]]), old)
    assert not torch.allclose(new[size], old[:size].mean(0))


def test_an_adapter_of_an_adapter_needs_only_the_first_base(sung, on_hub, tmp_path):
    first = continuing(sung, tmp_path / "first", on_hub["tdt"]).run()
    trainer = continuing(sung, tmp_path / "second", first, "model.head={kind: ctc, upsampling: 2}")
    second = trainer.run()
    shutil.rmtree(first)
    assert open_model(second).base.name == on_hub["tdt"]
    assert_saved_as_trained(trainer, second)
    waveforms = torch.from_numpy(noise(2))[None]
    with torch.no_grad():
        (wanted,) = trainer._objective.predict(load_network(open_model(second)), waveforms, torch.tensor([32000]))
    recognizer = speechconf.load(second, precision="float32")
    ids = [token.id for token in recognizer.head.greedy(recognizer.engine, [waveforms[0].numpy()])[0]]
    assert " ".join(open_model(second).tokenizer.decode(ids).split()) == wanted


def test_a_folder_as_the_base_is_merged_in(sung, model_folders, tmp_path):
    base = shutil.copytree(model_folders["tdt"], tmp_path / "base")
    trainer = continuing(sung, tmp_path / "run", base, "model.head.kind=classifier", "data.tokenizer=", *labelled(sung))
    folder = trainer.run()
    shutil.rmtree(base)
    assert json.loads((folder / "config.json").read_text())["format_version"] == 1
    assert_saved_as_trained(trainer, folder)


def labelled(sung):
    entries = [json.loads(line) for line in (sung / "train.jsonl").read_text().splitlines()]
    lines = [json.dumps(entry | {"label": str(entry["duration"] > 0.7)}) for entry in entries]
    (sung / "labelled.jsonl").write_text("\n".join(lines))
    return [f"data.{name}={sung}/labelled.jsonl" for name in ("train", "valid")]


def test_full_fine_tuning_leaves_batch_norm_alone(sung, model_folders, tmp_path):
    after = load_file(
        continuing(sung, tmp_path / "run", model_folders["ctc"], "model.adapter_rank=0").run() / "model.safetensors"
    )
    before = tiny_model().state_dict()
    same = {name for name in before if torch.equal(before[name], after[name])}
    assert same == {name for name in before if "depthwise_norm" in name}


@pytest.mark.parametrize("hub", [True, False])
def test_adapters_resume_bit_for_bit(sung, on_hub, model_folders, tmp_path, hub):
    base, changes = (on_hub if hub else model_folders)["ctc"], ["checkpoints.every_epochs=0.2", "precision=auto"]
    folder = continuing(sung, tmp_path / "run", base, *changes).run()
    wanted = (folder / "model.safetensors").read_bytes()
    shutil.rmtree(folder)
    shutil.rmtree(max((tmp_path / "run" / "checkpoints").iterdir()))
    trainer = continuing(sung, tmp_path / "run", base, *changes)
    trainer.resume()
    assert 0 < trainer.progress.step < trainer.total_steps
    assert (trainer.run() / "model.safetensors").read_bytes() == wanted


def test_the_best_checkpoint_outlives_later_ones(sung, on_hub, tmp_path):
    trainer = continuing(sung, tmp_path / "run", on_hub["ctc"], "checkpoints={every_epochs: 0.1, keep: 1, best: true}")
    errors = iter([50.0, 20.0, 30.0, 40.0])
    trainer._objective.measure = lambda *_: {"WER": next(errors)}
    folder = trainer.run()
    assert sorted(path.name for path in (tmp_path / "run" / "checkpoints").iterdir()) == ["step-2", "step-4"]
    assert "(2 steps)" in (folder / "README.md").read_text()


def test_a_limit_on_time_shortens_the_schedule(sung, on_hub, tmp_path, monkeypatch):
    changes = ["schedule={epochs: 50, max_minutes: 1}", "checkpoints.every_epochs=50"]
    trainer = continuing(sung, tmp_path / "run", on_hub["ctc"], *changes)
    clock = type("Clock", (), {"monotonic": staticmethod(lambda: 5.0 * trainer.progress.step)})
    monkeypatch.setattr("speechconf.training.trainer.time", clock)
    trainer.run()
    assert trainer.progress.step == 12
    assert trainer.progress.curves["train/learning rate"][-1][1] < 1e-3
    again = continuing(sung, tmp_path / "run", on_hub["ctc"], *changes)
    again.resume()
    assert again.total_steps == again.progress.step == 12


def test_a_tokenizer_must_continue_the_bases(sung, tmp_path):
    save_model(tmp_path / "base", tiny_model(), TOKENIZER, "")
    (tmp_path / "other.model").write_bytes(bytes(TOKENIZER).replace(b"\x01m\x15", b"\x01z\x15"))
    with pytest.raises(UsageError, match="does not start with the tokens"):
        continuing(sung, tmp_path / "run", tmp_path / "base", f"data.tokenizer={tmp_path}/other.model")


def test_a_base_must_be_a_commit_on_the_hub(model_folders, tmp_path):
    folder = shutil.copytree(model_folders["ctc"], tmp_path / "adapter")
    config = json.loads((folder / "config.json").read_text()) | {"base": {"name": "a/b", "revision": "main"}}
    (folder / "config.json").write_text(json.dumps(config))
    with pytest.raises(ModelError, match=r"config\.json: revision"):
        open_model(folder)
