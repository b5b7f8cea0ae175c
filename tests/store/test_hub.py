"""Downloads, from a Hub of our own on the loopback interface."""

import hashlib
import os
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import repeat

import pytest
from support import cli

from speechconf.store import open_model
from speechconf.store.hub import PINNED_REVISIONS

NAME = "nvidia/parakeet-ctc-0.6b"


@pytest.fixture
def hub(model_folders, tmp_path):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests.append(f"{self.command} {self.path}")
            prefix, _, name = self.path.rpartition("/")
            if refusal := next(server.refusals.get(name, iter(())), None):
                self.send_response(refusal[0])
                for header in (refusal[1] | {"Content-Length": "0"}).items():
                    self.send_header(*header)
                return self.end_headers()
            known = prefix == f"/{NAME}/resolve/{PINNED_REVISIONS[NAME]}"
            path = server.folder / name
            body = path.read_bytes() if known and path.is_file() else b""
            self.send_response(200 if body else 404)
            if not body and not server.is_mirror:
                self.send_header("X-Error-Code", "EntryNotFound" if known else "RepoNotFound")
            self.send_header("X-Repo-Commit", PINNED_REVISIONS[NAME])
            self.send_header("ETag", hashlib.sha256(body).hexdigest())
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(body)

        do_HEAD = do_GET

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.folder, server.is_mirror = [], model_folders["ctc"], False
        server.refusals = {}
        server.env = {key: value for key, value in os.environ.items() if not key.startswith("HF_")} | {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": str(tmp_path),
            "HF_HUB_DISABLE_TELEMETRY": "1",
        }
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("is_mirror", [False, True])
def test_downloads_the_pinned_revision_once(hub, is_mirror):
    hub.is_mirror = is_mirror
    first = cli("info", "--model", NAME, env=hub.env)
    assert first.returncode == 0, first.stderr
    assert PINNED_REVISIONS[NAME] in first.stdout
    assert "Downloading" in first.stderr
    hub.requests.clear()
    again = cli("info", "--model", NAME, env=hub.env)
    assert (again.stdout, again.stderr, hub.requests) == (first.stdout, "", [])


def test_a_model_of_another_kind_is_refused_before_its_weights_are_fetched(hub, tmp_path):
    hub.folder = shutil.copytree(hub.folder, tmp_path / "whisper")
    (hub.folder / "config.json").write_text('{"model_type": "whisper"}')
    assert "'whisper' is not implemented" in cli("info", "--model", NAME, env=hub.env).stderr
    assert [line.rpartition("/")[2] for line in hub.requests if line.startswith("GET")] == ["config.json"]


def test_a_download_cache_that_cannot_be_written(hub):
    done = cli("info", "--model", NAME, env=hub.env | {"HF_HOME": str(hub.folder / "config.json")})
    assert "Not a directory. Set HF_HOME" in done.stderr


def test_a_branch_is_found_in_the_cache(model_folders, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    folder = shutil.copytree(model_folders["ctc"], tmp_path / "models--tests--ctc/snapshots" / ("a" * 40))
    (refs := tmp_path / "models--tests--ctc/refs").mkdir()
    (refs / "main").write_text("a" * 40)
    assert open_model("tests/ctc").folder == folder


def test_an_unknown_name(hub):
    done = cli("info", "--model", "nobody/nothing", env=hub.env)
    assert done.returncode == 1
    assert done.stderr.startswith("error: nobody/nothing is not a folder")
    assert done.stderr.count("\n") == 1


@pytest.mark.parametrize("offline", ["0", "1"])
def test_no_network(hub, offline):
    hub.shutdown()
    hub.server_close()
    done = cli("info", "--model", NAME, env=hub.env | {"HF_HUB_OFFLINE": offline})
    assert done.returncode == 1
    assert "Check the network" in done.stderr
    assert done.stderr.count("\n") == 1


LOCATE = """
import sys, time
from speechconf.errors import ModelError
from speechconf.store.hub import locate
time.sleep = lambda seconds: print("waited", seconds)
for _ in sys.stdin:
    try:
        print("found", locate(sys.argv[1], id).name, flush=True)
    except ModelError as error:
        print("error", error, flush=True)
"""


def test_a_busy_hub_is_asked_again_and_a_refusal_gives_its_cause(hub):
    """One process serves every case, and reports its waits in place of waiting."""
    command, pipe = [sys.executable, "-c", LOCATE, NAME], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, env=hub.env, text=True) as process:

        def attempt(refusals):
            hub.refusals, waits = refusals, []
            print(file=process.stdin, flush=True)
            while (line := process.stdout.readline()).startswith("waited"):
                waits.append(float(line.split()[1]))
            return line, waits

        for file, status, headers, cause in [
            ("model.safetensors", 401, {"X-Error-Message": "Invalid credentials in Authorization header"}, "token"),
            ("model.safetensors", 401, {"X-Error-Code": "GatedRepo"}, "gated"),
            ("model.safetensors", 401, {}, "For a private one, run `hf auth login`"),
            ("model.safetensors", 403, {}, "permissions"),
            ("model.safetensors", 404, {"X-Error-Code": "RevisionNotFound"}, "has no revision ad09"),
            ("model.safetensors", 404, {"X-Error-Code": "EntryNotFound"}, "has no model.safetensors"),
            ("model.safetensors", 429, {}, "limiting your requests"),
            ("config.json", 503, {}, "unavailable"),
            ("tokenizer.model", 503, {}, "unavailable"),
        ]:
            line, waits = attempt({file: repeat((status, headers))})
            assert line.startswith("error") and cause in line and f"HTTP {status}" in line
            assert len(waits) == (5 if status in (429, 503) else 0)

        limited, busy = (429, {"RateLimit": '"resolvers";r=0;t=40'}), (503, {"Retry-After": "7"})
        line, waits = attempt({"model.safetensors": repeat(limited, 2), "tokenizer.model": repeat(busy, 2)})
        assert (line, waits) == (f"found {PINNED_REVISIONS[NAME]}\n", [41, 8])
