"""The realtime WebSocket, through OpenAI's own client."""

import base64
import io
import json

import numpy as np
import pytest
import soundfile
import soxr
from openai.types.realtime import RealtimeServerEvent
from pydantic import TypeAdapter
from support import RATE, melody, sing
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

WORDS, EVENTS = melody(8), TypeAdapter(RealtimeServerEvent)


def raw(samples, rate=24000, subtype="PCM_16"):
    soundfile.write(file := io.BytesIO(), soxr.resample(samples, RATE, rate), rate, subtype, "LITTLE", "RAW")
    return file.getvalue()


def append(connection, data, size=4801):  # An odd size splits samples.
    for start in range(0, len(data), size):
        connection.input_audio_buffer.append(audio=base64.b64encode(data[start : start + size]).decode())


def events_until(connection, last):
    """Each is checked against OpenAI's types."""
    events = []
    while not events or not events[-1].type.endswith(last):
        events.append(EVENTS.validate_json(connection._connection.recv(timeout=10)))  # Its own recv has no timeout.
    return events


def update(connection, last="updated", **settings):
    connection.session.update(session={"type": "transcription", "audio": {"input": settings}})
    return events_until(connection, last)[-1]


def opened(server):
    return server.client.realtime.connect(model="gpt-live-transcribe", websocket_connection_options={"proxy": None})


@pytest.mark.parametrize(
    ("format", "rate", "subtype"), [("pcm", 24000, "PCM_16"), ("pcmu", 8000, "ULAW"), ("pcma", 8000, "ALAW")]
)
def test_each_commit_gives_its_words_as_deltas_and_whole(server, format, rate, subtype):
    with opened(server) as connection:
        update(connection, format={"type": f"audio/{format}"}, turn_detection=None)
        previous = None
        for words in WORDS, WORDS[::-1]:
            append(connection, raw(sing(words), rate, subtype))
            connection.input_audio_buffer.commit()
            *deltas, committed, _, completed = events_until(connection, "completed")
            assert "".join(event.delta for event in deltas) == completed.transcript == " ".join(words)
            assert {event.item_id for event in deltas} == {committed.item_id} == {completed.item_id}
            assert committed.previous_item_id == previous
            previous = committed.item_id


@pytest.mark.parametrize("size", [4801, 10**6])
def test_a_pause_ends_a_turn_without_a_commit(server, size):
    pause = np.zeros(3 * RATE, np.float32)
    with opened(server) as connection:
        append(connection, raw(np.concatenate([sing(WORDS[:4]), pause, sing(WORDS[4:]), pause])), size)
        first, second = events_until(connection, "completed"), events_until(connection, "completed")
    assert [first[-1].transcript.split(), second[-1].transcript.split()] == [WORDS[:4], WORDS[4:]]
    assert second[0].audio_start_ms == pytest.approx(4280, abs=150)
    assert second[-4].audio_end_ms == pytest.approx(5560 + 500, abs=150)


def test_an_update_keeps_what_it_leaves_out_and_clear_drops_audio(lisping, server):
    with opened(server) as connection:
        update(connection, transcription={"keywords": ["la"]})
        assert update(connection, turn_detection=None).session.audio.input.transcription.keywords == ["la"]
        append(connection, raw(sing(["ti"])))
        connection.input_audio_buffer.clear()
        append(connection, raw(sing(["do", "la", "mi"])))
        connection.input_audio_buffer.commit()
        assert events_until(connection, "completed")[-1].transcript == "do la mi"


def test_a_bad_event_is_named_and_the_session_goes_on(server):
    with opened(server) as connection:
        assert update(connection, "error", transcription={"language": "tlh"}).error.param == "language"
        assert "noise_reduction" in update(connection, "error", noise_reduction={"type": "far_field"}).error.param
        assert "turn_detection" in update(connection, "error", turn_detection={"type": "semantic_vad"}).error.param
        connection.input_audio_buffer.commit(event_id="mine")
        error = events_until(connection, "error")[-1].error
        assert (error.code, error.event_id) == ("input_audio_buffer_commit_empty", "mine")
        for text in "{", "[]", '{"type": "response.create"}', '{"type": "input_audio_buffer.append", "audio": "?"}':
            connection.send_raw(text)
            assert events_until(connection, "error")[-1].error.type == "invalid_request_error"
        update(connection)


def test_a_socket_passes_the_same_checks_and_has_its_own_limit(start, until):
    server = start(key="a key", sockets=1)
    url, key = f"ws://127.0.0.1:{server.port}/v1/realtime", ["realtime", "openai-insecure-api-key.a%20key"]

    def refusal(**options):
        with pytest.raises(InvalidStatus) as refused, connect(url, proxy=None, **options):
            pass
        return refused.value.response.status_code, json.loads(refused.value.response.body)["error"]["code"]

    assert refusal() == (401, "invalid_api_key")
    assert refusal(subprotocols=key, origin="https://other.example") == (403, "invalid_origin")
    with connect(url, proxy=None, subprotocols=key) as first:
        assert first.subprotocol == "realtime"
        assert refusal(subprotocols=key) == (429, "rate_limit_exceeded")
    until(lambda: not server.service.sockets.taken)


@pytest.mark.parametrize(
    ("limits", "code"), [({"socket_idle_seconds": 0.5}, 1008), ({"audio_minutes": 0.05}, 1008), ({}, 1012)]
)
def test_the_audio_is_settled_before_the_server_closes_a_socket(start, limits, code):
    server = start(**limits)
    with opened(server) as connection:
        append(connection, raw(sing(WORDS)), size=10**6)
        update(connection)
        if "audio_minutes" in limits:
            append(connection, raw(sing(WORDS)), size=10**6)
        elif not limits:
            server.stop()
        assert events_until(connection, "completed")[-1].transcript.split() == WORDS
        with pytest.raises(ConnectionClosed) as closed:
            events_until(connection, "nothing")
    assert closed.value.rcvd.code == code


def test_a_client_that_leaves_takes_its_waiting_audio_with_it(server, tones, gate, until):
    with opened(server) as connection:
        append(connection, raw(sing(melody(300))), size=10**7)
        assert gate.reached.wait(10)
    gate.open.set()
    until(lambda: not server.service.sockets.taken)
    assert sum(tones.engine.lengths) < 40 * RATE
