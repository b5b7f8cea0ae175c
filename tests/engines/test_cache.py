import os
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack
from subprocess import PIPE

import pytest
from support import DEMO, ROOT, TOKENIZER, tiny_model

import speechconf
from speechconf.engines.ort import cache
from speechconf.engines.ort.export import export
from speechconf.engines.ort.tracing import PRETRAINED
from speechconf.store import open_model
from speechconf.store.weights import save_model
from speechconf.system.atomic import hold

# A first use that gets stuck halfway, without the seconds that torch and a real export take.
STUCK_EXPORT = """
import sys, time, types, speechconf
def export(model, folder, **options):
    (folder / "weights.bin").write_bytes(b"half")
    print("exporting", flush=True)
    time.sleep(300)
sys.modules["speechconf.engines.ort.export"] = types.SimpleNamespace(export=export)
speechconf.load(sys.argv[1], device="cpu")
"""


@pytest.fixture
def exports(tmp_path, monkeypatch):
    """An empty cache, and the list of what a stand-in has exported into it."""
    folders = []

    def export(model, folder, **options):
        folders.append(folder)
        (folder / "weights.bin").write_bytes(b"weights")

    monkeypatch.setattr("speechconf.engines.ort.export.export", export)
    monkeypatch.setenv("SPEECHCONF_CACHE", str(tmp_path / "cache"))
    return folders


@pytest.fixture
def real_cache(engine_cache, monkeypatch):
    """One for the tests here that need a real export, which takes seconds."""
    monkeypatch.setenv("SPEECHCONF_CACHE", str(folder := engine_cache / "real"))
    return folder


def test_interrupted_and_concurrent_first_uses_leave_a_sound_cache(model_folders, real_cache, monkeypatch):
    model = model_folders["tdt"]
    shutil.rmtree(real_cache, ignore_errors=True)
    with subprocess.Popen([sys.executable, "-c", STUCK_EXPORT, model], stdout=PIPE) as victim:
        assert victim.stdout.readline() == b"exporting\n"
        victim.kill()
    assert list(real_cache.glob("*/.*.partial/weights.bin"))

    command = [sys.executable, "-m", "speechconf", "transcribe", DEMO, "--model", model, "--device", "cpu"]
    rivals = []

    def export_beside_a_rival(*arguments, **options):
        rivals.append(subprocess.Popen(command, stdout=PIPE, stderr=PIPE, text=True))
        assert "Preparing" in rivals[0].stderr.readline()
        export(*arguments, **options)

    monkeypatch.setattr("speechconf.engines.ort.export.export", export_beside_a_rival)
    text = speechconf.load(model, device="cpu").transcribe(DEMO).text
    assert rivals[0].communicate() == (text + "\n", "")
    assert sorted(path.name for path in real_cache.glob("*bit-*/*") if path.is_dir()) == ["graphs"]


def test_a_warm_cache_needs_no_torch_and_sends_no_reports(model_folders, real_cache, tmp_path):
    speechconf.load(model_folders["tdt"], device="cpu")
    script = (
        "import sys, speechconf; speechconf.load(sys.argv[1], device='cpu').transcribe(sys.argv[2]);"
        "print({'torch', 'transformers', 'onnx', 'av', 'onnxruntime'} & sys.modules.keys())"
    )
    # With its telemetry on, ONNX Runtime keeps an identifier and a queue of reports in the home folder.
    env = {key: value for key, value in os.environ.items() if not key.startswith(("ORT_", "XDG_"))}
    env["HOME"] = str(tmp_path)
    imported = subprocess.check_output([sys.executable, "-c", script, model_folders["tdt"], DEMO], env=env)
    assert (imported, list(tmp_path.iterdir())) == (b"{'onnxruntime'}\n", [])


def test_entries_follow_the_weights_and_mend_themselves(model_folders, tmp_path, exports):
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


def test_entries_follow_the_exporter_and_the_models_source_unless_it_is_traced_already(tmp_path, monkeypatch):
    def digests():
        return [cache._exporter_digest(config) for config in (tiny_model().config, PRETRAINED[0])]

    shutil.copytree(ROOT / "speechconf", tmp_path / "copy", ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.setattr(cache, "__file__", str(tmp_path / "copy/engines/ort/cache.py"))
    changes = {}
    for name in "cli/wer.py", "nn/attention.py", "engines/ort/products.py":
        before = digests()
        (tmp_path / "copy" / name).write_text("changed = True")
        changes[name] = [old != new for old, new in zip(before, digests(), strict=True)]
    assert list(changes.values()) == [[False, False], [True, False], [True, True]]
    assert all(list((ROOT / "speechconf").glob(pattern)) for pattern in cache._FILLING + cache._TRACING)


def test_a_cache_that_cannot_be_written(model_folders, monkeypatch):
    monkeypatch.setenv("SPEECHCONF_CACHE", str(DEMO / "cache"))
    with pytest.raises(speechconf.UsageError, match="Set SPEECHCONF_CACHE"):
        speechconf.load(model_folders["ctc"], device="cpu")


def test_a_warm_entry_is_found_where_nothing_can_be_written(model_folders, tmp_path, exports):
    entry = cache.exported(open_model(model_folders["ctc"]))
    shutil.rmtree(tmp_path / "cache/digests")
    (tmp_path / "cache/digests").touch()
    assert (cache.exported(open_model(model_folders["ctc"])), len(exports)) == (entry, 1)


def test_only_our_own_idle_entries_past_the_limit_are_evicted(model_folders, tmp_path, exports):
    def age(path, days):
        os.utime(path, (time.time() - days * 86400,) * 2)
        return path

    def entry(name, gigabytes, days):
        (folder := tmp_path / "cache" / name / "graphs").mkdir(parents=True)
        with (folder / "weights.bin").open("wb") as file:
            file.truncate(int(gigabytes * 10**9))  # It takes no room.
        return age(folder.parent, days)

    running = age(cache.exported(open_model(model_folders["ctc"])).parent, days=90)
    fitting, beyond = entry("v2-8bit-" + "a" * 24, 3, days=2), entry("v1-7bit-" + "b" * 24, 3, days=3)
    foreign = entry("v2-8bit-notes", 3, days=90)
    cache.exported(open_model(model_folders["tdt"]))
    assert [path.exists() for path in (running, fitting, beyond, foreign)] == [True, True, False, True]

    today = entry("v2-8bit-" + "c" * 24, 9, days=0.9)
    with ExitStack() as stack:
        hold(held := entry("v2-8bit-" + "d" * 24, 1, days=5), stack)
        save_model(tmp_path / "another", tiny_model(layers=1), TOKENIZER, "")
        cache.exported(open_model(tmp_path / "another"))
    assert [path.exists() for path in (today, held, fitting)] == [True, True, False]


def test_a_user_without_a_home_folder(model_folders, monkeypatch):
    def fail(name):
        raise RuntimeError("could not determine the home directory")

    monkeypatch.delenv("SPEECHCONF_CACHE")
    monkeypatch.setattr("platformdirs.user_cache_path", fail)
    with pytest.raises(speechconf.UsageError, match=r"no home folder.*Set SPEECHCONF_CACHE"):
        speechconf.load(model_folders["ctc"], device="cpu")
