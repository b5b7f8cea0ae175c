"""The server in a process of its own, with clients on this machine."""

import io
import json
import multiprocessing
import re
import socket
import statistics
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Literal

import numpy as np
import psutil
import soundfile

import speechconf
from speechconf import audio
from speechconf.corpora import read_corpus
from speechconf.errors import UsageError
from speechconf.options import DEFAULT_MODEL
from speechconf.results import Transcript, Word
from speechconf.system.ranks import usable_cores
from tools.benchmark import Results
from tools.benchmark.measuring import timed

_CLIENTS = 16


def server(
    data: Path | None = None,
    cases: Sequence[Literal["load", "soak"]] = ("load", "soak"),
    model: str = DEFAULT_MODEL,
    every: int = 7,
    rounds: int = 3,
    whisper: str | None = None,
    requests: int = 10_000,
) -> Results:
    """`load` sends --data from 16 clients, and then a 5 s clip alone and behind an hour's upload.

    --whisper is a CTranslate2 folder for faster-whisper, which runs behind the same server: greedy, in int8, and told
    that the speech is English. It has a worker a core for the 16 clients, and all cores for the lone clip.
    `soak` sends --requests to the tests' recogniser of tones. A tenth are bad or abandoned.
    """
    if "load" in cases:
        if not data:
            raise UsageError("The case load needs --data.")
        yield from _load(read_corpus(data)[::every], model, rounds, whisper)
    if "soak" in cases:
        yield from _soak(requests)


def _load(utterances: Sequence[Any], model: str, rounds: int, whisper: str | None) -> Results:
    paths, samples = [u.audio.path for u in utterances], [audio.read(u.audio) for u in utterances]
    files, seconds = [path.read_bytes() for path in paths], sum(map(len, samples)) / audio.SAMPLE_RATE
    clip = _wav(max(samples, key=len)[: 5 * audio.SAMPLE_RATE])

    def throughput(system: str, texts: list[str], took: float) -> dict[str, Any]:
        wer = 100 * speechconf.wer([u.text for u in utterances], texts, normalize="english").wer
        same = sum(a == b for a, b in zip(texts, expected, strict=True))
        return {
            "system": system,
            "audio_seconds": seconds,
            "rtfx": seconds / took,
            "wer": wer,
            "same": f"{same}/{len(texts)}",
        }

    def latency(case: str, client: _Client, count: int) -> dict[str, Any]:
        times = [timed(client.text, clip)[1] for _ in range(count)]
        return {"5 s clip": case, "median_seconds": statistics.median(times), "max_seconds": max(times)}

    (recognizer := speechconf.load(model)).transcribe_many(paths[:4])
    with _running(partial(speechconf.load, model)) as client:
        client.texts(files[:4])
        for _ in range(rounds):
            transcripts, took = timed(recognizer.transcribe_many, paths)
            yield throughput("transcribe_many", expected := [one.text for one in transcripts], took)
            yield throughput("server", *timed(client.texts, files))
        yield latency("alone", client, 5)
        with closing(client.send(_wav(np.resize(np.concatenate(samples), 3600 * audio.SAMPLE_RATE)))):
            yield latency("behind an hour", client, 15)
        yield {"seconds_until_the_abandoned_hour_ends": timed(client.wait_until_idle)[1]}
    if whisper:
        with _running(partial(_Whisper, whisper, workers=1)) as client:
            client.text(clip)
            yield latency("faster-whisper, alone", client, 3)
        with _running(partial(_Whisper, whisper, workers=usable_cores())) as client:
            yield throughput("faster-whisper", *timed(client.texts, files))


def _soak(requests: int) -> Results:
    tones = _tones()

    def outcome(number: int) -> str:
        words = tones.melody(6, seed=number)
        file = _wav(tones.sing(words))
        if number % 10:
            return "right" if client.text(file).split() == words else "wrong"
        if (kind := number // 10 % 4) < 2:
            client.send(file, share=(0.5, 1)[kind]).close()
            return "abandoned"
        with closing(client.send((file[:5000], b"This is not audio.")[kind - 2])) as connection:
            return "refused" if connection.getresponse().status == 400 else "wrong"

    counts = Counter(dict.fromkeys(["right", "refused", "abandoned", "wrong"], 0))
    with _running(_tone_recognizer) as client, ThreadPoolExecutor(_CLIENTS) as pool:
        for numbers in np.array_split(np.arange(requests), 5):
            counts.update(pool.map(outcome, numbers.tolist()))
            client.wait_until_idle()
            held = {"mib": client.process.memory_info().rss / 2**20, "open_files": client.process.num_fds()}
            failure = {"failed": "an answer was wrong"} if counts["wrong"] else {}
            yield {"requests": counts.total(), **counts} | held | failure


def _wav(samples: np.ndarray) -> bytes:
    soundfile.write(file := io.BytesIO(), samples, audio.SAMPLE_RATE, format="WAV")
    return file.getvalue()


class _Client:
    """The standard library's, which takes the least from the cores that the server needs."""

    def __init__(self, port: int, process: psutil.Process) -> None:
        self._connect, self.process = partial(HTTPConnection, "127.0.0.1", port, timeout=300), process

    def send(self, file: bytes, share: float = 1) -> HTTPConnection:
        head = b'--a-boundary\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n'
        body, connection = head + file + b"\r\n--a-boundary--\r\n", self._connect()
        headers = {"Content-Type": "multipart/form-data; boundary=a-boundary", "Content-Length": str(len(body))}
        connection.request("POST", "/v1/audio/transcriptions", body[: round(share * len(body))], headers)
        return connection

    def text(self, file: bytes) -> str:
        with closing(self.send(file)) as connection:
            return json.load(connection.getresponse())["text"]

    def texts(self, files: Sequence[bytes]) -> list[str]:
        with ThreadPoolExecutor(_CLIENTS) as pool:
            return list(pool.map(self.text, files))

    def wait_until_idle(self) -> None:
        with closing(self._connect()) as connection:
            for _ in range(1200):
                connection.request("GET", "/metrics")
                if re.search(rb"(?m)^speechconf_open_requests 0", connection.getresponse().read()):
                    return
                time.sleep(0.05)
        raise SystemExit("A request has kept its place for a minute.")


@contextmanager
def _running(load: Callable[[], Any]) -> Iterator[_Client]:
    from speechconf.server.running import listen

    with listen("127.0.0.1", 0) as listener:
        process = multiprocessing.get_context("spawn").Process(target=_serve, args=(load, listener), daemon=True)
        process.start()
        client = _Client(listener.getsockname()[1], psutil.Process(process.pid))
    try:
        client.wait_until_idle()
        yield client
    finally:
        process.kill()
        process.join()


def _serve(load: Callable[[], Any], listener: socket.socket) -> None:
    from speechconf.server import access, limits, running, service

    running.serve(service.Service(load(), limits.Limits()), access.Access(), listener)


def _tones() -> Any:
    sys.path.append(str(Path(__file__).parents[2] / "tests"))
    import support

    return support


def _tone_recognizer() -> Any:
    recognizer = _tones().tone_recognizer()
    recognizer.model.title = "tones"
    return recognizer


class _Whisper:
    """faster-whisper, with as much of `Recognizer` as an upload needs."""

    model = SimpleNamespace(title="faster-whisper")

    def __init__(self, folder: str, workers: int) -> None:
        from faster_whisper import WhisperModel

        threads = usable_cores() // workers
        self._model = WhisperModel(folder, "cpu", compute_type="int8", cpu_threads=threads, num_workers=workers)

    def search(self, hotwords: None, language: None) -> None:
        return None

    def stream(self, recordings: Sequence[audio.Blocks], search: None) -> Iterator[list[Transcript]]:
        for blocks in recordings:
            found, info = self._model.transcribe(np.concatenate(list(blocks)), language="en", beam_size=1)
            yield [Transcript(tuple(Word(one.text.strip(), one.start, one.end, 1) for one in found), info.duration)]
