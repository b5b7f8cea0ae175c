"""Runs the command line in forks of one process that has imported torch, which saves seconds for each command.

As a program, `warm.py ADDRESS ARGUMENT...` stands in for `speechconf`, and `warm.py ADDRESS` is the server.
"""

import atexit
import gc
import json
import os
import shlex
import signal
import socket
import subprocess
import sys
import tempfile
from functools import cache
from importlib import import_module
from pathlib import Path

IMPORTS = ["speechconf.cli.commands", "speechconf.training.finetuning.run", "torch._dynamo", "matplotlib.figure"]


class Command:
    """A running `speechconf`, with its own `pid`. `streams` are the descriptors of its stdout and stderr."""

    def __init__(self, arguments, streams, address=None):
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(address or server())
            socket.send_fds(connection, [b"."], streams)
            connection.sendall(json.dumps([list(map(str, arguments)), str(Path.cwd()), dict(os.environ)]).encode())
            connection.shutdown(socket.SHUT_WR)
            self._answers = connection.makefile()
        self.pid = int(self._answers.readline())

    def wait(self):
        with self._answers:
            return int(self._answers.readline())


def cli(*arguments):
    """Like `support.cli`."""
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as errors:
        status = Command(arguments, [out.fileno(), errors.fileno()]).wait()
        out.seek(0), errors.seek(0)
        done = subprocess.CompletedProcess(arguments, status, out.read(), errors.read())
    assert "Traceback" not in done.stderr, done.stderr
    return done


def script():
    """The text of a program that stands in for `speechconf`."""
    return f'#!/bin/sh\nexec {shlex.join([sys.executable, "-S", __file__, server()])} "$@"\n'


@cache
def server():
    folder = tempfile.TemporaryDirectory()
    address, environment = f"{folder.name}/socket", os.environ | {"OMP_NUM_THREADS": "1"}
    process = subprocess.Popen([sys.executable, __file__, address], stdout=subprocess.PIPE, env=environment)
    atexit.register(lambda: (process.kill(), process.communicate(), folder.cleanup()))
    assert process.stdout.readline()
    return address


def _serve(address):
    for name in IMPORTS:
        import_module(name)
    gc.freeze()  # Or each fork's collections would go through all of torch, and copy its pages.
    with socket.create_server(address, family=socket.AF_UNIX) as listener:
        listener.settimeout(5)
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        parent = os.getppid()
        print(flush=True)
        while os.getppid() == parent:  # The tests may be killed.
            try:
                connection, _ = listener.accept()
            except TimeoutError:
                continue
            with connection:
                if not os.fork():  # Ranks run at the same time.
                    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                    _answer(connection)
                    os._exit(0)


def _answer(connection):
    streams = socket.recv_fds(connection, 1, 2)[1]
    arguments, folder, environment = json.load(connection.makefile())
    if not (pid := os.fork()):
        for number, stream in enumerate(streams, start=1):
            os.dup2(stream, number)
        os.chdir(folder)
        os.environ.update(environment)
        sys.argv[1:] = arguments
        import_module("speechconf.cli").main()
        os._exit(0)  # Python's own way out takes a second with torch.
    for stream in streams:
        os.close(stream)
    connection.sendall(b"%d\n" % pid)
    connection.sendall(b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))


if __name__ == "__main__":
    sys.exit(Command(sys.argv[2:], [1, 2], sys.argv[1]).wait() if sys.argv[2:] else _serve(sys.argv[1]))
