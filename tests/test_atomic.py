import os
import subprocess
import sys
from pathlib import Path

import pytest

from speechconf import UsageError
from speechconf.atomic import new_file, new_folder, write_bytes

WRITER = """
import sys, pathlib, speechconf.atomic as atomic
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


def test_a_link_and_a_pipe_are_written_through():
    Path("link").symlink_to("target")
    write_bytes(Path("link"), b"linked")
    assert (Path("link").is_symlink(), Path("target").read_bytes()) == (True, b"linked")
    os.mkfifo("pipe")
    with os.fdopen(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)) as reader:
        with new_file(Path("pipe")) as file:
            file.write("piped")
        assert reader.read() == "piped"
