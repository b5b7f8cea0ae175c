"""POST /v1/audio/transcriptions"""

import asyncio
import threading
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, closing
from string import ascii_uppercase
from typing import BinaryIO

from starlette.datastructures import UploadFile
from starlette.requests import ClientDisconnect, Request
from starlette.types import Receive, Scope, Send

from speechconf import audio
from speechconf.pipeline.speakers import dialogues
from speechconf.results import Transcript
from speechconf.server import answers
from speechconf.server.limits import MAX_FIELD_BYTES, MAX_KEYWORDS
from speechconf.server.options import UploadOptions
from speechconf.server.refusals import Refusal, refusal_for
from speechconf.server.service import Service

_SPEAKERS = [letter * count for count in (1, 2, 3) for letter in ascii_uppercase]


class Transcriptions:
    """An ASGI endpoint, since the request's place and file are held until the last event has been sent."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        with request.app.service.requests.take():
            async with request.form(max_files=1, max_fields=MAX_KEYWORDS + 100, max_part_size=MAX_FIELD_BYTES) as form:
                if not isinstance(upload := form.get("file"), UploadFile):
                    raise Refusal(400, "Send the recording as the multipart field file.", "invalid_value", "file")
                job = _Job(request.app.service, upload.file, UploadOptions.of(form))
                watcher = asyncio.ensure_future(receive())  # After the body, the only message is a disconnection.
                watcher.add_done_callback(lambda _: job.abandoned.set())
                try:
                    with closing(job.pieces()) as pieces:
                        await _answer(pieces, job.options, send)
                finally:
                    watcher.cancel()


async def _answer(pieces: Iterator[str], options: UploadOptions, send: Send) -> None:
    """The status waits for the first piece, so that a file that cannot be read gets its own."""
    piece = await asyncio.to_thread(next, pieces, "")
    headers = [(b"content-type", answers.media_type(options).encode())]
    # Without the first, nginx would hold the events back.
    headers += [(b"x-accel-buffering", b"no") if options.stream else (b"content-length", b"%d" % len(piece.encode()))]
    await send({"type": "http.response.start", "status": 200, "headers": headers})
    try:
        while options.stream and piece:
            await send({"type": "http.response.body", "body": piece.encode(), "more_body": True})
            piece = await asyncio.to_thread(next, pieces, "")
    except ClientDisconnect:
        raise
    except Exception as error:
        piece = answers.event({"type": "error", "error": refusal_for(error).record})
    await send({"type": "http.response.body", "body": piece.encode()})


class _Job:
    """One upload's work, which is done on a thread."""

    def __init__(self, service: Service, file: BinaryIO, options: UploadOptions) -> None:
        self._service, self._file, self.options = service, file, options
        self.abandoned = threading.Event()

    def pieces(self) -> Generator[str, None, None]:
        recognizer, options = self._service.recognizer, self.options
        search, info = options.search(recognizer), audio.probe(self._file)
        by_channel = options.response_format == "diarized_json"
        channels = info.channels if by_channel else 1
        seconds = info.duration_seconds or self._decoded_seconds()
        self._service.check_length(seconds * channels)
        with ExitStack() as stack:
            if by_channel:
                self._file.seek(0)
                path = stack.enter_context(audio.spooled(self._file))  # Each channel opens it for itself.
                feeder = dialogues(recognizer, [path], search, names=_SPEAKERS[:channels])
            else:
                feeder = recognizer.stream([stack.enter_context(closing(audio.blocks(self._file)))], search)
            parts = self._checked(next(stack.enter_context(closing(feeder))), channels)
            if options.stream:
                yield from answers.events(options, parts, seconds)
            else:
                yield answers.body(options, parts)

    def _decoded_seconds(self) -> float:
        """For a header without a length. Reading is far faster than transcribing, so a refusal still comes early."""
        seconds = 0.0
        with closing(audio.blocks(self._file)) as blocks:
            for block in blocks:
                self._check(seconds := seconds + len(block) / audio.SAMPLE_RATE)
        return seconds

    def _checked(self, parts: Iterable[Transcript], channels: int) -> Iterator[Transcript]:
        """A header may understate the length."""
        counted = 0.0
        for part in parts:
            self._check(seconds := max(counted, part.duration * channels))
            self._service.audio_seconds.inc(seconds - counted)
            counted = seconds
            yield part

    def _check(self, seconds: float) -> None:
        if self.abandoned.is_set():
            raise ClientDisconnect
        self._service.check_length(seconds)
