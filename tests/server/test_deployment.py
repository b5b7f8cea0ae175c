"""The command as a process, and two servers behind a load balancer."""

import os
import pickle
import re
import shutil
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx2
import openai
import pytest
from support import ROOT, melody, sing

from speechconf.cli import serve
from speechconf.errors import UsageError

# The command itself, but for the model, and with a start that does not wait for torch.
PROGRAM = """
import pickle, sys
from speechconf import cli
from speechconf.pipeline import loading
from speechconf.pipeline.recognizer import Recognizer

class Slow:
    workers, batch_samples = 1, 10**6

    def encode(self, waveforms, alone):
        print("decoding", file=sys.stderr, flush=True)
        sys.stdin.read()
        return [outputs] * len(waveforms)

model, outputs = pickle.load(open(sys.argv.pop(), "rb"))
loading.load = lambda *arguments, **options: Recognizer(model, Slow())
cli.main()
"""


def test_sigterm_finishes_a_request_and_nothing_of_it_is_logged(tones, encoded, tmp_path):
    tones.model.title, song = "tones", sing(["do", "mi"])
    (tmp_path / "model").write_bytes(pickle.dumps((tones.model, tones.engine.hear(song))))
    command = sys.executable, "-c", PROGRAM, "serve", "--port", "0", tmp_path / "model"
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    environment = os.environ | {"SPEECHCONF_API_KEY": "key"}
    with ThreadPoolExecutor() as pool, subprocess.Popen(command, cwd=ROOT, env=environment, **pipes) as process:
        try:
            url = re.fullmatch(r"Serving tones at (http://127\.0\.0\.1:\d+)\n", process.stderr.readline())[1]
            http = httpx2.Client(base_url=url, trust_env=False, verify=False, headers={"Authorization": "Bearer key"})
            assert http.get("/v1/models", headers={"Authorization": ""}).status_code == 401
            form = {"files": {"file": encoded(song)}, "data": {"keywords[]": "秘密"}}  # The model cannot spell it.
            answer = pool.submit(http.post, "/v1/audio/transcriptions", **form)
            assert process.stderr.readline() == "decoding\n"
            process.send_signal(signal.SIGTERM)
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(0.4)
            assert not process.communicate(timeout=20)[1].replace("decoding\n", "")
        finally:
            process.kill()
    assert (answer.result().json()["text"], process.returncode) == ("do mi", 143)


def test_faults_are_told_before_a_model_is_loaded(server, monkeypatch):
    monkeypatch.delenv("SPEECHCONF_API_KEY", raising=False)
    with pytest.raises(UsageError, match="Cannot listen"):
        serve.serve("no model", port=server.port)
    with pytest.raises(UsageError, match="SPEECHCONF_API_KEY"):
        serve.serve("no model", host="0.0.0.0")
    monkeypatch.setitem(sys.modules, "starlette", None)
    with pytest.raises(UsageError, match=r'pip install "\.\[server\]"'):
        serve.serve("no model")


def test_two_servers_share_the_work_behind_the_nginx_of_the_docs(start, tmp_path, encoded, until):
    if not (nginx := shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")):
        pytest.skip("nginx is not installed")
    servers = start(key="key"), start(key="key")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    site = re.search(r"(?s)```nginx\n(.*?)```", (ROOT / "docs" / "server.md").read_text())[1]
    ports = {"8001": servers[0].port, "8002": servers[1].port, "8080": port}
    site = re.sub("|".join(ports), lambda found: str(ports[found[0]]), site)
    folders = "".join(f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    settings = f"daemon off; master_process off; pid pid; events {{}} http {{access_log off; {folders} {site}}}"
    (tmp_path / "nginx.conf").write_text(settings)
    with subprocess.Popen([nginx, "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"]) as process:
        try:
            until((tmp_path / "pid").exists)
            url = f"http://127.0.0.1:{port}"
            http = httpx2.Client(trust_env=False, verify=False, headers={"Origin": url})
            client = openai.OpenAI(base_url=f"{url}/v1", api_key="key", http_client=http, max_retries=0)

            def words(song):
                events = client.audio.transcriptions.create(file=encoded(sing(song)), model="whisper-1", stream=True)
                return list(events)[-1].text.split()

            songs = [melody(6, seed) for seed in range(16)]
            with ThreadPoolExecutor(8) as pool:
                assert list(pool.map(words, songs)) == songs
            assert all(one.service.registry.get_sample_value("speechconf_audio_seconds_total") for one in servers)
            with client.realtime.connect(model="any", websocket_connection_options={"proxy": None}) as connection:
                assert connection.recv().type == "session.created"
            servers[0].stop()
            until(servers[0].service.stopping.is_set)
            assert list(map(words, songs[:3])) == songs[:3]
        finally:
            process.kill()
