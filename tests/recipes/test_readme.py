"""The README's snippets, as they stand. The model of tones takes the default model's place in the Hub's cache."""

import re
import shlex
import shutil
import sys

import pytest
import soundfile
from singing import TINY, sung_entries, write_manifest
from support import RATE, ROOT, TDT, melody, sing

from speechconf.store.hub import PINNED_REVISIONS

README = (ROOT / "README.md").read_text()
WORDS = melody(12)


@pytest.fixture
def home(tmp_path, tone_model, environment, recipes):
    """A folder with every file that the README names."""
    snapshots = tmp_path / "hub" / f"models--{TDT.replace('/', '--')}" / "snapshots"
    shutil.copytree(tone_model, snapshots / PINNED_REVISIONS[TDT])
    environment |= {"HF_HUB_CACHE": str(tmp_path / "hub"), "HF_HUB_OFFLINE": "1"}
    recipes.rename(tmp_path / "recipes")
    # A recording is known by its content, whatever its name.
    for name in "meeting.m4a", "call.wav", "talk.mp3", "chapter.mp3", "egs/demo.flac", "recordings/a.wav":
        (tmp_path / name).parent.mkdir(exist_ok=True)
        soundfile.write(tmp_path / name, sing(WORDS), RATE, format="FLAC")
    for name in "chapter.txt", "references/a.txt":
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(" ".join(WORDS))
    (tmp_path / "names.txt").write_text("sol\n")
    (tmp_path / "my_audio").mkdir()
    entries = sung_entries(tmp_path / "my_audio", 44)
    for index, entry in enumerate(entries):
        (tmp_path / "my_audio" / f"{index}.txt").write_text(entry["text"])
    write_manifest(tmp_path / "train.jsonl", entries[:6])
    write_manifest(tmp_path / "valid.jsonl", entries[6:8])
    return tmp_path


def test_commands(home, warm_start, shell, librispeech, an4):
    librispeech("test-clean").rename(home / "LibriSpeech")
    for name in "Makefile", "pyproject.toml", "constraints.txt", ".python-version":
        shutil.copy(ROOT / name, home)
    tiny = home / "recipes/librispeech/conf/tiny.yaml"
    # For each start of a command: what is added to keep it short and offline, and a sign that it did its job.
    checks = {
        "make demo": (["--dry-run"], "speechconf transcribe egs/demo.flac"),
        "make test": (["--dry-run"], "pytest"),
        "speechconf transcribe meeting": ([], home / "meeting.srt"),
        "speechconf transcribe recordings": ([], home / "transcripts/a.txt"),
        "speechconf transcribe talk": ([], " ".join(WORDS[:3])),
        "speechconf transcribe call": ([], "Speaker 1"),
        "speechconf transcribe --live": (["--help"], "--sample-rate"),
        "speechconf serve": (["--help"], "--port"),
        "speechconf wer": ([], home / "errors.html"),
        "speechconf finetune": (["--max-minutes", 1e-5], home / "my_model/model.safetensors"),
        "speechconf shrink": (["--help"], "--keep"),
        "speechconf evaluate": ([], "WER"),
        "speechconf align": ([], f'"text": "{" ".join(WORDS)}"'),
        "speechconf train": (TINY, home / "run/model/model.safetensors"),
        "recipes/an4/run.sh": (["--corpus", an4, "--config", tiny, "--stop-stage", 5], home / "work/an4-tiny/model"),
    }
    for line in map("".join, re.findall(r"^\$ (.*?)(?: +#.*)?$|\| `([^`]*)` \|$", README, re.MULTILINE)):
        (start,) = filter(line.startswith, checks)
        added, sign = checks.pop(start)
        done = shell("bash", "-c", f"{line} {shlex.join(map(str, added))}")
        assert sign in done.stdout if isinstance(sign, str) else sign.stat().st_size, line
    assert not checks
    assert "ONNX Runtime, int8" in (home / "my_model" / "README.md").read_text()


def test_python(home, shell):
    (snippet,) = re.findall(r"```python\n(.*?)```", README, re.DOTALL)
    assert shell(sys.executable, "-c", snippet).stdout.startswith(" ".join(WORDS[:3]))


@pytest.mark.parametrize(
    "page",
    [ROOT / "README.md", *sorted([*ROOT.glob("docs/*.md"), *ROOT.glob("recipes/**/*.md")])],
    ids=lambda p: p.name,
)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings], (path, anchor)
