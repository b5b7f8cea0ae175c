"""The command line as a process: signals, and streams that are full or closed."""

import os
import signal
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest
from support import cli

# `speechconf work`, where the body of the command comes from the test.
PROGRAM = """
import os, signal, sys, threading, time
from pathlib import Path
from speechconf.system import atomic, progress
from speechconf.cli import app, main
app.command("work")(lambda: exec(os.environ["BODY"], globals()))
main()
"""
INTERRUPT = "signal.raise_signal(signal.SIGINT)"
needs_full_device = pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no /dev/full")


@pytest.fixture
def work(tmp_path):
    def work(body, redirection="", stdout=subprocess.PIPE):
        done = subprocess.run(
            ["sh", "-c", f'exec "$@" {redirection}', "sh", sys.executable, "-c", PROGRAM, "work"],
            env=os.environ | {"BODY": body},
            cwd=tmp_path,
            stdout=stdout,
            stderr=subprocess.PIPE,
            text=True,
            timeout=60,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # The tests may run in the background.
        )
        return done.returncode, done.stdout, done.stderr

    return work


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_removes_the_draft_and_waits_for_no_thread(work, tmp_path, number):
    body = "threading.Thread(target=time.sleep, args=[300]).start()\n"
    body += f"with atomic.new_file(Path('result')): signal.raise_signal({int(number)})"
    assert work(body) == (128 + number, "", "")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    "body",
    [
        f"try: {INTERRUPT}\nexcept BaseException: raise ImportError('initialization failed')",
        f"class Dropped:\n def __del__(self): {INTERRUPT}\nDropped()\nprint('went on')",
    ],
)
def test_ctrl_c_that_a_library_disguises_or_drops(work, body):
    assert work(body) == (130, "", "")


def test_ctrl_c_is_handled_before_anything_slow_is_imported():
    script = "import sys, speechconf.cli; print({'typer', 'numpy', 'pydantic'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", script]) == b"set()\n"


@pytest.mark.parametrize(
    ("redirection", "reason"),
    [pytest.param(">/dev/full", "No space left on device", marks=needs_full_device), (">&-", "Bad file descriptor")],
)
def test_a_result_that_cannot_be_printed_is_an_error(work, redirection, reason):
    assert work("print('result')", redirection) == (1, "", f"error: Cannot write to standard output: {reason}\n")


def test_a_closed_pipe_ends_the_command_quietly(work):
    reader, writer = os.pipe()
    os.close(reader)
    assert work("print('result'); time.sleep(300)", stdout=writer) == (1, None, "")
    os.close(writer)


@pytest.mark.parametrize("redirection", [pytest.param("2>/dev/full", marks=needs_full_device), "2>&-"])
def test_messages_that_cannot_be_written_spare_the_result(work, redirection):
    body = "with progress.bar('Working', 1): progress.note('message')\nprint('result')"
    assert work(body, redirection) == (0, "result\n", "")


def test_running_out_of_memory(work):
    status, _, message = work("bytes(10**18)")
    assert (status, message.startswith("error: There is not enough memory"), message.count("\n")) == (1, True, 1)


def test_the_version():
    assert cli("--version").stdout == f"speechconf {version('speechconf')}\n"
