import os
import platform
import subprocess
import sys
import time
from pathlib import Path

import pytest

from speechconf import UsageError
from speechconf.system.atomic import new_file, new_folder, remove_unless_held, write_bytes
from speechconf.text.files import read_lines
from speechconf.training.checkpoints import run_lock

WRITER = """
import sys, pathlib, speechconf.system.atomic as atomic
with atomic.new_file(pathlib.Path("text")), atomic.new_folder(pathlib.Path("folder")):
    print(flush=True)
    sys.stdin.read()
"""


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("killed", [False, True])
def test_only_a_dead_writers_drafts_are_cleared(tmp_path, killed):
    (foreign := tmp_path / f".another-machine.{'a' * 32}.partial").touch()
    with subprocess.Popen([sys.executable, "-c", WRITER], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        if killed:
            writer.kill()
            writer.wait()
        write_bytes(tmp_path / "mine", b"")
    finished = set() if killed else {"text", "folder"}
    assert {path.name for path in tmp_path.iterdir()} == {"mine", foreign.name} | finished


def test_without_locks_only_long_unchanged_partial_files_are_cleared(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "fcntl", None)  # As on Windows.
    old, old_folder, fresh, in_use = (tmp_path / f".{platform.node()}.{digit * 32}.partial" for digit in "0123")
    for path in (old, old_folder / "a", fresh, in_use / "a", cached := tmp_path / "cached"):
        path.parent.mkdir(exist_ok=True)
        path.touch()
    for path in (old, old_folder / "a", old_folder, in_use, cached):
        os.utime(path, (time.time() - 25 * 3600,) * 2)
    write_bytes(tmp_path / "mine", b"")
    remove_unless_held(tmp_path, [cached])
    assert set(tmp_path.iterdir()) == {fresh, in_use, cached, tmp_path / "mine"}


def test_the_current_folder_is_filled_and_not_replaced():
    with new_folder(Path()) as draft:
        (draft / "a").touch()
    assert list(Path().iterdir()) == [Path("a")]


@pytest.mark.parametrize("name", [".", "new"])
def test_of_two_writers_of_a_folder_the_first_to_finish_keeps_it(name):
    with pytest.raises(UsageError, match="already exists"), new_folder(Path(name)) as slow:
        (slow / "a").write_text("slow")
        with new_folder(Path(name)) as quick:
            (quick / "a").write_text("quick")
    assert [path.read_text() for path in Path(name).iterdir()] == ["quick"]


def test_a_gzipped_file_is_read_back():
    with new_file(Path("a.jsonl.gz")) as file:
        file.write("café\n")
    assert list(read_lines(Path("a.jsonl.gz"))) == [(1, "café")]


def test_a_new_volume_counts_as_empty():
    Path("lost+found").mkdir()
    with new_folder(Path()) as draft:
        (draft / "a").touch()
    assert Path("a").exists()


def test_what_is_behind_a_link_is_kept():
    Path("target").write_bytes(b"shared")
    Path("link").symlink_to("target")
    write_bytes(Path("link"), b"new")
    assert (Path("link").read_bytes(), Path("target").read_bytes()) == (b"new", b"shared")


def test_a_redirected_stream_is_added_to():
    with Path("log").open("a") as log:
        print("earlier", file=log, flush=True)
        write_bytes(Path(f"/dev/fd/{log.fileno()}"), b"new")
    assert Path("log").read_text() == "earlier\nnew"


def test_a_run_spares_the_drafts_of_a_living_writer():
    with run_lock(Path("run"), "training", ".mark", "sign"):
        Path("run/checkpoints/.dead.partial").mkdir(parents=True)
    with new_file(Path("run/dev.jsonl")) as file, run_lock(Path("run"), "training", ".mark", "sign"):
        file.write("kept")
    assert (Path("run/dev.jsonl").read_text(), list(Path("run/checkpoints").iterdir())) == ("kept", [])


def test_a_pipe_is_written_to():
    os.mkfifo("pipe")
    with os.fdopen(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)) as reader:
        with new_file(Path("pipe")) as file:
            file.write("piped")
        assert reader.read() == "piped"
