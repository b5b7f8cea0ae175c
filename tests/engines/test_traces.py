"""The shipped traces, and what a plain install does with them."""

import json
import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest
import torch
from onnx.numpy_helper import to_array
from support import DEMO, ROOT, TOKENIZER, noise, randomized

import speechconf
from speechconf import ModelError, UsageError
from speechconf.config import ModelConfig, TdtConfig
from speechconf.engines.ort import tracing
from speechconf.engines.ort.pieces import TRACES
from speechconf.nn import SpeechModel
from speechconf.store.weights import load_network, save_model

RELEASED_EXPORT = ROOT / "tests/store/onnx-1"
WITHOUT_TORCH = """
import sys
from speechconf.system.extras import TRAIN_MODULES
sys.modules |= dict.fromkeys(TRAIN_MODULES)
from speechconf.cli import main
main()
"""


def plain_cli(*arguments):
    return subprocess.run([sys.executable, "-c", WITHOUT_TORCH, *arguments], capture_output=True, text=True)


@pytest.mark.real
def test_the_shipped_traces_are_current():
    """If not, run `make traces`."""
    fresh = {piece.trace: model.graph for piece, model in tracing.pretrained_traces()}
    assert fresh.keys() == set(TRACES.iterdir())
    for path, graph in fresh.items():
        shipped = onnx.load(path).graph
        assert (graph.input, graph.node) == (shipped.input, shipped.node), f"{path.name} is stale: run `make traces`"
        for new, old in zip(graph.initializer, shipped.initializer, strict=True):  # Their last bit varies by CPU.
            np.testing.assert_allclose(to_array(new), to_array(old), rtol=1e-5, atol=1e-7)


@torch.no_grad()
def test_a_pruned_model_of_a_pretrained_shape_is_exported_without_torch(tmp_path):
    encoder = tracing.PRETRAINED[0].encoder.model_copy(update={"feed_forward_width": 40})
    torch.manual_seed(0)
    model = randomized(SpeechModel(ModelConfig(encoder=encoder, head=TdtConfig(vocabulary_size=len(TOKENIZER)))))
    save_model(tmp_path / "model", model, TOKENIZER, "")
    done = plain_cli("export", "--format=onnx", "--model", tmp_path / "model", "--output", tmp_path / "onnx")
    assert done.returncode == 0, done.stderr
    engine = speechconf.load(tmp_path / "onnx").engine
    (frames,), wanted = engine.encode([noise(1)]), model(torch.from_numpy(noise(1))[None])[0][0]
    assert "int8" in engine.description
    assert np.linalg.norm(frames - wanted.numpy()) < 0.05 * wanted.norm()
    for found, exact in zip(engine.joint(frames, frames), model.head.joint(wanted, wanted), strict=True):
        np.testing.assert_allclose(found, exact, atol=0.1)


def test_what_needs_torch_says_so_in_one_line(model_folders, tmp_path, monkeypatch):
    monkeypatch.setenv("SPEECHCONF_CACHE", str(tmp_path))
    model = model_folders["ctc"]
    for command in ("transcribe", DEMO, "--model", model), ("export", "--model", model, "--output", tmp_path / "copy"):
        done = plain_cli(*command)
        assert done.returncode == 1
        assert done.stderr.splitlines()[-1].startswith("error: ") and 'pip install ".[train]"' in done.stderr


def test_an_onnx_export_of_the_first_release_loads(tmp_path):
    recognizer = speechconf.load(RELEASED_EXPORT)
    assert recognizer.engine.description.startswith("ONNX Runtime, float32")
    wanted = json.loads((RELEASED_EXPORT / "expected.json").read_text())
    np.testing.assert_allclose(recognizer.engine.encode([noise(0.2)])[0], wanted, atol=1e-3)
    assert recognizer.transcribe_many([DEMO] * 2) == [recognizer.transcribe(DEMO)] * 2
    with pytest.raises(UsageError, match="is an ONNX export"):
        speechconf.load(RELEASED_EXPORT, precision="bfloat16")
    with pytest.raises(ModelError, match="is an ONNX export"):
        load_network(recognizer.model)


@pytest.mark.parametrize("name", ["encoder.onnx", "joint.onnx", "weights.bin"])
def test_a_damaged_onnx_export_is_refused(tmp_path, name):
    folder = shutil.copytree(RELEASED_EXPORT, tmp_path / "copy")
    (folder / name).write_bytes(b"cut")
    with pytest.raises(ModelError, match="damaged"):
        speechconf.load(folder).transcribe(DEMO)
    (folder / name).unlink()
    with pytest.raises(ModelError, match="missing"):
        speechconf.load(folder).transcribe(DEMO)
