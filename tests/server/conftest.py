import io
import threading
import time
from contextlib import ExitStack
from types import SimpleNamespace

import httpx2
import openai
import pytest
import soundfile
from support import RATE

from speechconf.server.access import Access
from speechconf.server.limits import Limits
from speechconf.server.running import Server, listen
from speechconf.server.service import Service


def until(condition, seconds=10):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.005)


def encoded(samples, format="WAV"):
    soundfile.write(file := io.BytesIO(), samples, RATE, format=format)
    return file.getvalue()


@pytest.fixture(name="until")
def until_fixture():
    return until


@pytest.fixture(name="encoded", scope="session")
def encoded_fixture():
    return encoded


@pytest.fixture
def gate(tones):
    """The recogniser of tones decodes only while `gate.open` is set. `gate.reached` tells that it was asked to."""
    gate, hear = SimpleNamespace(open=threading.Event(), reached=threading.Event()), tones.engine.hear

    def held(waveform):
        gate.reached.set()
        assert gate.open.wait(20)
        return hear(waveform)

    tones.engine.hear = held
    yield gate
    gate.open.set()


@pytest.fixture
def start(tones):
    """Starts a server of tones on a thread, with these limits."""
    tones.model.name = tones.model.title = "tones"

    def start(key=None, names=(), **limits):
        service, listener = Service(tones, Limits(**limits)), listen("127.0.0.1", 0)
        server, port = Server(service, Access(key=key, names=names)), listener.getsockname()[1]
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()

        def stop():
            server.should_exit = True

        stack.callback(stop)
        url = f"http://127.0.0.1:{port}"
        http = stack.enter_context(httpx2.Client(base_url=url, trust_env=False, verify=False, timeout=20))
        client = openai.OpenAI(
            base_url=f"{url}/v1",
            api_key=key or "none",
            http_client=http,
            max_retries=0,
            _strict_response_validation=True,
        )

        def transcribe(file, **options):
            file = file if isinstance(file, bytes) else encoded(file)
            return client.audio.transcriptions.create(file=("a.wav", file), **{"model": "whisper-1"} | options)

        return SimpleNamespace(
            url=url,
            port=port,
            service=service,
            http=http,
            client=client,
            transcribe=transcribe,
            stop=stop,
            thread=thread,
        )

    with ExitStack() as stack:
        yield start


@pytest.fixture
def server(start):
    return start()
