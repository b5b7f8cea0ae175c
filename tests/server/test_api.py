"""The transcription API, through OpenAI's own client, which here checks every response against its types."""

import io
from concurrent.futures import ThreadPoolExecutor

import av
import numpy as np
import openai
import pytest
from openai.types.audio import TranscriptionDiarized, TranscriptionVerbose
from support import RATE, melody, sing

from speechconf.formats import Source, render
from speechconf.server.downloads import FORMATS
from speechconf.server.options import terms_of

WORDS = melody(12)
TEXT, SONG = " ".join(WORDS), sing(WORDS)


def test_any_model_name_is_the_loaded_model(server):
    for name in "whisper-1", "gpt-transcribe", "../some/folder":
        result = server.transcribe(SONG, model=name, temperature=0.2, chunking_strategy="auto")
        assert (result.text, result.usage.seconds) == (TEXT, 4)
    assert [model.id for model in server.client.models.list()] == ["tones"]
    assert server.client.models.retrieve("whisper-1").id == "tones"


def test_text_and_subtitles_are_those_of_the_writers(server, tones):
    for asked, format in ("text", "txt"), ("srt", "srt"), ("vtt", "vtt"):
        expected = "".join(render(format, Source("a"), [tones.transcribe(SONG, sample_rate=RATE)]))
        assert server.transcribe(SONG, response_format=asked) == expected


def test_verbose_json_has_the_granularities_asked_for(server, tones):
    both = server.transcribe(SONG, response_format="verbose_json", timestamp_granularities=["word", "segment"])
    TranscriptionVerbose.model_validate(both.to_dict())
    words = tones.transcribe(SONG, sample_rate=RATE).words
    assert [(word.word, word.start) for word in both.words] == [(word.text, round(word.start, 3)) for word in words]
    assert " ".join(segment.text for segment in both.segments) == both.text == TEXT
    assert server.transcribe(SONG, response_format="verbose_json").words is None


def test_diarized_json_has_a_speaker_for_each_channel(server):
    first, second, third = sing(["do", "re"]), sing(["mi", "fa"]), sing(["sol", "la"])
    call = np.zeros((8 * RATE, 2), np.float32)
    for seconds, channel, samples in (0, 0, first), (3, 1, second), (6, 0, third):
        call[seconds * RATE :][: len(samples), channel] = samples
    turns = [("A", "do re"), ("B", "mi fa"), ("A", "sol la")]
    whole = TranscriptionDiarized.model_validate(server.transcribe(call, response_format="diarized_json").to_dict())
    assert [(segment.speaker, segment.text) for segment in whole.segments] == turns
    events = list(server.transcribe(call, response_format="diarized_json", stream=True))
    assert [(event.speaker, event.text) for event in events if event.type.endswith("segment")] == turns
    assert events[-1].text == whole.text == "do re mi fa sol la"


def test_a_stream_gives_the_text_in_pieces(server):
    *deltas, done = server.transcribe(sing(words := melody(400)), stream=True)
    assert len(deltas) > 1
    assert "".join(event.delta for event in deltas) == done.text == " ".join(words)


def test_a_file_too_large_for_memory_is_read_from_disk(server):
    padded = webm(SONG) + bytes(2**21)
    assert server.transcribe(padded).text == server.transcribe(padded, response_format="diarized_json").text == TEXT


def webm(samples):
    """As a browser records it: the header gives no length."""
    with av.open(file := io.BytesIO(), "w", "webm", container_options={"live": "1"}) as container:
        stream = container.add_stream("libopus", rate=RATE, layout="mono")
        frame = av.AudioFrame.from_ndarray(samples[None], "flt", "mono")
        frame.sample_rate = RATE
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return file.getvalue()


def test_a_recording_without_a_stated_length_is_read_and_limited(start):
    server = start(audio_minutes=0.1)
    assert server.transcribe(webm(SONG)).text == TEXT
    with pytest.raises(openai.APIStatusError, match=r"0\.1 minutes") as refused:
        server.transcribe(webm(np.tile(SONG, 2)))
    assert refused.value.status_code == 413


def test_a_failure_in_mid_stream_is_raised_and_logged_without_its_text(server, tones, caplog):
    hear = tones.engine.hear

    def fail_when_loud(waveform):
        if waveform.max() > 0.5:
            raise ValueError(TEXT)
        return hear(waveform)

    tones.engine.hear = fail_when_loud
    events = server.transcribe(np.concatenate([sing(melody(400)), 9 * SONG]), stream=True)
    assert next(events).delta
    with pytest.raises(openai.APIError, match="The server failed"):
        list(events)
    assert "ValueError" in caplog.text
    assert TEXT not in caplog.text


def test_keywords_and_the_terms_of_a_prompt_are_hotwords(lisping, server):
    song = sing(["do", "la", "mi"])
    assert server.transcribe(song).text == "do fa mi"
    assert server.transcribe(song, keywords=["la"]).text == server.transcribe(song, prompt="ti, la").text == "do la mi"


@pytest.mark.parametrize(
    ("prompt", "terms"),
    [
        ("Jean Valjean, Javert; cosette,", ["Jean Valjean", "Javert", "cosette"]),
        ("Hello, I'm here with Javert. NASA called. Then I left.", ["Javert", "NASA"]),
        ("Hello, welcome.", []),
        ("...", []),
    ],
)
def test_the_terms_of_a_prompt(prompt, terms):
    assert terms_of(prompt) == terms


def test_what_cannot_be_honoured_is_refused_by_name(server):
    for name, value in {
        "include": ["logprobs"],
        "known_speaker_names": ["agent"],
        "chunking_strategy": {"type": "server_vad", "threshold": 0.2},
        "language": "tlh",
        "languages": ["tlh", "xx"],
        "keywords": ["?"],
        "response_format": "pdf",
        "timestamp_granularities": ["word"],
        "temperature": 7,
    }.items():
        with pytest.raises(openai.BadRequestError) as refused:
            server.transcribe(SONG, **{name: value})
        assert (refused.value.param, refused.value.type) == (name, "invalid_request_error")
    with pytest.raises(openai.NotFoundError, match="translations"):
        server.client.post("/audio/translations", cast_to=object)


def test_bad_files_and_bodies_get_their_reason(server, encoded):
    playlist = b"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nother.wav\n"
    for file, reason in (b"", "empty"), (playlist, "not audio"), (encoded(SONG)[:9000], "cut short"):
        with pytest.raises(openai.BadRequestError, match=f"Cannot read the file: it is {reason}"):
            server.transcribe(file, stream=True)
    broken = {"content": b"--x\r\nnonsense", "headers": {"content-type": "multipart/form-data; boundary=x"}}
    for request in {"data": {"file": "egs/demo.flac"}}, {"json": {}}, broken:
        response = server.http.post("/v1/audio/transcriptions", **request)
        assert (response.status_code, response.json()["error"]["type"]) == (400, "invalid_request_error")


def test_clients_at_once_each_get_their_own_text(server):
    songs = [melody(5 + seed, seed) for seed in range(32)]
    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(lambda words: server.transcribe(sing(words)).text.split(), songs)) == songs
    metrics = server.http.get("/metrics").text
    assert 'speechconf_requests_total{route="transcriptions",status="200"} 32' in metrics


def test_corrected_words_are_rendered_in_any_format(server):
    words = [{"word": text, "start": at, "end": at + 1} for at, text in enumerate(["Jean Valjean", " ", "left."])]
    for format in FORMATS:
        assert "Valjean" in server.http.post("/render", json={"format": format, "words": words}).text
    record = server.http.post("/render", json={"format": "json", "words": words}).json()
    assert [(word["text"], word["end"]) for word in record["words"]] == [("Jean", 0.5), ("Valjean", 1), ("left.", 3)]
    for bad in {"format": "srt", "words": words[::-1]}, {"format": "exe", "words": []}, []:
        assert server.http.post("/render", json=bad).status_code == 400
