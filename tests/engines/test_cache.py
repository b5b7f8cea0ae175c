import os
import shutil
import subprocess
import sys
import time

import pytest
from support import DEMO, TOKENIZER, tiny_model

import speechconf
from speechconf.engines.ort import cache
from speechconf.store import open_model
from speechconf.store.weights import save_model


def test_interrupted_and_concurrent_first_uses_leave_a_sound_cache(model_folders, tmp_path):
    def start():
        command = [sys.executable, "-m", "speechconf", "transcribe", DEMO, "--model", model_folders["ctc"]]
        env = os.environ | {"SPEECHCONF_CACHE": str(tmp_path)}
        return subprocess.Popen([*command, "--device", "cpu"], env=env, stdout=subprocess.PIPE, text=True)

    with start() as victim:
        while not list(tmp_path.glob("*/.*.partial/weights.bin")):
            assert victim.poll() is None
            time.sleep(0.02)
        victim.kill()
    texts = [process.communicate()[0] for process in [start(), start()]]
    assert texts == [speechconf.load(model_folders["ctc"], device="cpu").transcribe(DEMO).text + "\n"] * 2
    assert sorted(path.name for path in tmp_path.glob("v*/*") if path.is_dir()) == ["graphs"]


def test_a_warm_cache_needs_neither_torch_nor_transformers(model_folders):
    speechconf.load(model_folders["tdt"], device="cpu")
    script = (
        "import sys, speechconf; speechconf.load(sys.argv[1], device='cpu').transcribe(sys.argv[2]);"
        "print({'torch', 'transformers', 'onnx', 'av', 'onnxruntime'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", script, model_folders["tdt"], DEMO]) == b"{'onnxruntime'}\n"


def test_entries_follow_the_weights_and_mend_themselves(model_folders, tmp_path, monkeypatch):
    exports = []

    def export(model, folder, weight_bits, stages):
        exports.append(folder)
        (folder / "weights.bin").write_bytes(b"weights")

    monkeypatch.setattr("speechconf.engines.ort.export.export", export)
    monkeypatch.setenv("SPEECHCONF_CACHE", str(tmp_path / "cache"))
    entry = cache.exported(open_model(model_folders["ctc"]))
    moved = shutil.copytree(model_folders["ctc"], tmp_path / "moved")
    assert (cache.exported(open_model(moved)), len(exports)) == (entry, 1)

    (entry / "weights.bin").write_bytes(b"cut")
    assert (cache.exported(open_model(moved)), len(exports)) == (entry, 2)

    tuned = tiny_model()
    tuned.head.output.bias.data[0] += 1
    save_model(tmp_path / "tuned", tuned, TOKENIZER, "")
    stat = (moved / "model.safetensors").stat()
    shutil.copyfile(tmp_path / "tuned" / "model.safetensors", moved / "model.safetensors")
    os.utime(moved / "model.safetensors", ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert cache.exported(open_model(moved)) != entry


def test_a_cache_that_cannot_be_written(model_folders, monkeypatch):
    monkeypatch.setenv("SPEECHCONF_CACHE", str(DEMO / "cache"))
    with pytest.raises(speechconf.UsageError, match="Set SPEECHCONF_CACHE"):
        speechconf.load(model_folders["ctc"], device="cpu")
