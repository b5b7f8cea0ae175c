import os
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pytest
import soundfile
import warm

TEXTS = ["YES", "NO GO", "ONE TWO", "STOP"]


@pytest.fixture
def recipes(tmp_path):
    """A copy of the recipes, in which a test may change checksums and configs."""
    return shutil.copytree(Path(__file__).parents[2] / "recipes", tmp_path / "my recipes")


@pytest.fixture
def work(tmp_path):
    return tmp_path / "my work"


@pytest.fixture
def environment(tmp_path):
    """Programs that a test puts in `stubs` take the place of the real ones."""
    path = os.pathsep.join([str(tmp_path / "stubs"), str(Path(sys.executable).parent), os.environ["PATH"]])
    return os.environ | {"PATH": path, "no_proxy": "127.0.0.1", "OMP_NUM_THREADS": "1"}


@pytest.fixture
def warm_start(tmp_path):
    """A whole recipe would import torch five times."""
    (tmp_path / "stubs").mkdir()
    (tmp_path / "stubs" / "speechconf").write_text(warm.script())
    (tmp_path / "stubs" / "speechconf").chmod(0o755)


@pytest.fixture
def shell(tmp_path, environment):
    def shell(*command, status=0):
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=300)
        assert done.returncode == status and "Traceback" not in done.stderr, done.stderr
        return done

    return shell


def _record(path, index):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, np.random.default_rng(index).integers(-3000, 3000, 16000, np.int16), 16000)


@pytest.fixture
def librispeech(tmp_path):
    """Makes subsets of noise. Each has 3 speakers, 12 utterances and 18 words."""

    def librispeech(*subsets):
        root = tmp_path / "my corpus" / "LibriSpeech"
        for number, subset in enumerate(subsets):
            for speaker in range(3 * number, 3 * number + 3):
                folder, lines = root / subset / str(speaker) / "1", []
                for index, text in enumerate(TEXTS):
                    _record(folder / f"{speaker}-1-{index:04}.flac", len(TEXTS) * speaker + index)
                    lines.append(f"{speaker}-1-{index:04} {text}\n")
                (folder / f"{speaker}-1.trans.txt").write_text("".join(lines))
        return root

    return librispeech


@pytest.fixture
def an4(tmp_path):
    """The same noise and texts in AN4's layout."""
    root = tmp_path / "my corpus" / "an4"
    (root / "etc").mkdir(parents=True)
    for number, (part, folder) in enumerate([("train", "an4_clstk"), ("test", "an4test_clstk")]):
        names, lines = [], []
        for speaker in range(3 * number, 3 * number + 3):
            for index, text in enumerate(TEXTS):
                names.append(f"{folder}/s{speaker}/an{index}-s{speaker}-b")
                _record(root / "wav" / f"{names[-1]}.wav", len(TEXTS) * speaker + index)
                lines.append(f"<s> {text} </s> (an{index}-s{speaker}-b)")
        (root / "etc" / f"an4_{part}.fileids").write_text("\n".join(names))
        (root / "etc" / f"an4_{part}.transcription").write_text("\n".join(lines))
    return root


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, wanted = self.server, self.headers["Range"]
        server.requests.append((self.path, wanted))
        if (content := server.files.get(self.path)) is None:
            return self.send_error(404)
        if wanted and server.resumes:
            start = int(wanted.removeprefix("bytes=").removesuffix("-"))
            self.send_response(206)
            self.send_header("Content-Range", f"bytes {start}-{len(content) - 1}/{len(content)}")
            content = content[start:]
        else:
            self.send_response(200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content[: server.breaks_after])

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server():
    """Serves `files`, and keeps the path and the range of each of the `requests`."""
    with HTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.files, server.requests, server.resumes, server.breaks_after = {}, [], True, None
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
