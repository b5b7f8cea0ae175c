"""Access, limits, and clients that stall or leave."""

import socket
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest
from starlette.requests import HTTPConnection
from support import RATE, melody, sing

from speechconf.errors import UsageError
from speechconf.server.access import Access

SONG, PATH = sing(["do", "mi"]), "/v1/audio/transcriptions"


def upload(server, file, sent_bytes=None, declared_bytes=None):
    """The socket of a request, of whose body this much has been sent."""
    body = b'--x\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n' + file + b"\r\n--x--\r\n"
    head = f"POST {PATH} HTTP/1.1\r\nHost: localhost\r\nContent-Type: multipart/form-data; boundary=x\r\n"
    connection = socket.create_connection(("127.0.0.1", server.port), timeout=10)
    connection.sendall(f"{head}Content-Length: {declared_bytes or len(body)}\r\n\r\n".encode() + body[:sent_bytes])
    return connection


def test_other_sites_are_refused(start):
    server = start(names=["Speech.example"])
    for headers, status in [
        ({"Origin": server.url}, 200),
        ({"Host": "localhost:1"}, 200),
        ({"Host": "[::1]:1"}, 200),
        ({"Host": "speech.example", "Origin": "https://speech.example"}, 200),
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "other.example", "Origin": "http://other.example"}, 403),
        ({"Host": "localhost.other.example"}, 403),
    ]:
        assert server.http.get("/v1/models", headers=headers).status_code == status, headers
    assert server.http.post(PATH, headers={"Origin": "https://other.example"}).status_code == 403


def test_another_address_needs_a_key_and_then_takes_any_name():
    for address in "0.0.0.0", "::", "", "speech.example":
        with pytest.raises(UsageError, match="SPEECHCONF_API_KEY"):
            Access(address)
    Access("0.0.0.0", "key").check_site(HTTPConnection({"type": "http", "headers": [(b"host", b"speech.example")]}))


def test_a_key_guards_all_but_health_and_the_page(start):
    server = start(key="secret")
    assert server.transcribe(SONG).text == "do mi"
    with pytest.raises(openai.AuthenticationError):
        server.client.with_options(api_key="secre").models.list()
    statuses = {"/health": 200, "/metrics": 401, "/settings": 401, "/render": 401, PATH: 401, "/page/..%2Fapp.py": 401}
    assert {path: server.http.get(path).status_code for path in statuses} == statuses


def test_too_much_is_refused_before_any_decoding(start, tones):
    server = start(upload_mb=0.3, audio_minutes=0.1)
    with upload(server, b"", declared_bytes=10**9) as connection:
        assert b" 413 " in connection.recv(100)
    chunks = iter([b'--x\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n', bytes(400_000)])
    headers = {"content-type": "multipart/form-data; boundary=x"}
    assert server.http.post(PATH, content=chunks, headers=headers).json()["error"]["code"] == "request_too_large"
    with pytest.raises(openai.APIStatusError) as refused:
        server.transcribe(sing(melody(20)))
    assert (refused.value.status_code, refused.value.code, tones.engine.lengths) == (413, "audio_too_long", [])


def test_a_full_server_answers_429_until_a_place_is_free(start, gate):
    server = start(requests=1)
    with ThreadPoolExecutor() as pool:
        first = pool.submit(server.transcribe, SONG)
        assert gate.reached.wait(10)
        with pytest.raises(openai.RateLimitError) as refused:
            server.transcribe(SONG)
        assert refused.value.response.headers["retry-after"]
        assert server.http.get("/health").json() == {"status": "ok"}
        gate.open.set()
        assert first.result().text == server.transcribe(SONG).text == "do mi"


def test_a_client_that_leaves_frees_its_place_and_its_work(server, tones, gate, encoded, until):
    with upload(server, encoded(SONG), sent_bytes=1000):
        until(lambda: server.service.requests.taken)
    until(lambda: not server.service.requests.taken)
    with upload(server, encoded(sing(melody(2000)))):
        assert gate.reached.wait(10)
    server.http.get("/health")  # By its answer, the server has seen the connection close.
    gate.open.set()
    until(lambda: not server.service.requests.taken)
    assert sum(tones.engine.lengths) < 100 * RATE
    assert 'route="transcriptions",status="499"} 2' in server.http.get("/metrics").text


def test_a_client_that_stalls_is_dropped(start, encoded):
    server = start(stall_seconds=0.2)
    with socket.create_connection(("127.0.0.1", server.port), timeout=10) as in_headers:
        in_headers.sendall(b"GET / HTTP/1.1\r\nHo")
        with upload(server, encoded(SONG), sent_bytes=1000) as in_body:
            assert b" 408 " in in_body.recv(100)
        assert in_headers.recv(100) == b""
    assert not server.service.requests.taken


def test_an_answer_that_is_never_read_does_not_hold_up_a_stop(start, until):
    server, words = start(stall_seconds=0.2), [{"word": "a" * 16_000, "start": 0, "end": 1}] * 800
    with server.http.stream("POST", "/render", json={"format": "txt", "words": words}) as answer:
        assert answer.status_code == 200
        server.stop()
        until(lambda: not server.thread.is_alive())


def test_stopping_finishes_what_was_accepted(server, gate, until):
    with ThreadPoolExecutor() as pool:
        accepted = pool.submit(server.transcribe, SONG)
        assert gate.reached.wait(10)
        server.stop()
        until(server.service.stopping.is_set)
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(("127.0.0.1", server.port))
        gate.open.set()
        assert accepted.result().text == "do mi"
    until(lambda: not server.thread.is_alive())
