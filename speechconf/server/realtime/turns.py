"""A realtime session's events in, and the events that answer them out. It knows nothing of sockets."""

import math
import uuid
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from speechconf.results import Word
from speechconf.server.answers import Record, languages, usage, word_records
from speechconf.server.realtime.session import WORDS_EVENT, Session
from speechconf.server.refusals import Refusal
from speechconf.server.service import Service

if TYPE_CHECKING:
    from speechconf.pipeline.live import LiveTranscription, Update

_TRANSCRIPTION = "conversation.item.input_audio_transcription"
# Audio that comes as it is spoken settles a word sooner than this.
_OVERDUE_SECONDS = 1.0


def new_id(kind: str) -> str:
    return f"{kind}_{uuid.uuid4().hex}"


class Turns:
    """One live transcription runs through the turns that pauses end. A commit settles it, and the next starts anew.

    Its methods wait for the recogniser. Times are seconds since the session's first sample.
    """

    def __init__(self, service: Service) -> None:
        self._service, self._session, self._id = service, Session(), new_id("sess")
        self._live: LiveTranscription | None = None
        self._now = self._live_start = self._turn_start = self._last_word_end = 0.0
        self._half_sample, self._language = b"", self._session.audio.input.transcription.language
        self._item, self._previous_item = new_id("item"), ""
        self._texts: list[str] = []

    def session_event(self, kind: str) -> Record:
        identity = {"id": self._id, "object": "realtime.transcription_session"}
        return {"type": f"session.{kind}", "session": identity | self._session.model_dump()}

    def handle(self, event: Record) -> Iterator[Record]:
        match event.get("type"):
            case "session.update":
                session = self._session.updated(event.get("session"))
                session.audio.input.transcription.search(self._service.recognizer)
                if session != self._session:
                    yield from self._settle()
                self._session = session
                yield self.session_event("updated")
            case "input_audio_buffer.commit":
                if self._now == self._turn_start and not self._live:
                    raise Refusal(400, "There is no audio to commit.", "input_audio_buffer_commit_empty")
                yield from self._settle()
                yield from self._end_turn(self._now)
            case "input_audio_buffer.clear":
                self._live, self._half_sample, self._texts = None, b"", []
                self._item, self._turn_start = new_id("item"), self._now
                yield {"type": "input_audio_buffer.cleared"}
            case other:
                message = f"This server only transcribes, and has no event {str(other)[:80]!r}."
                raise Refusal(400, message, "invalid_value", "type")

    def append(self, data: bytes) -> Iterator[Record]:
        given, data = self._session.audio.input, self._half_sample + data
        whole = len(data) - len(data) % given.format.sample_bytes
        self._half_sample = data[whole:]
        if not whole:
            return
        samples = given.format.decode(data[:whole])
        self._service.check_length(self._now + (seconds := len(samples) / given.format.rate))
        if self._live is None:
            hints, self._live_start = given.transcription, self._now
            self._live = self._service.recognizer.start(
                given.format.rate, language=hints.one_language, hotwords=hints.hotwords
            )
        self._now += seconds
        self._service.audio_seconds.inc(seconds)
        update = self._live.feed(samples)
        yield from self._deltas(update, self._live)
        partial = self._in_session_time(update.partial)
        # After a burst of audio that ends in a pause, the client may wait for the turn and send nothing more.
        if partial and partial[-1].end + self._pause_seconds + _OVERDUE_SECONDS < self._now:
            partial = []
            yield from self._settle()
        yield from self._end_if_paused(partial[0].start if partial else self._now)

    def finish(self) -> Iterator[Record]:
        """The server is closing the socket, so the client gets the text of all that it has sent."""
        yield from self._settle()
        if self._texts:
            yield from self._end_turn(self._now)

    def _settle(self) -> Iterator[Record]:
        if live := self._live:
            self._live, self._half_sample = None, b""
            yield from self._deltas(live.finish(), live)

    def _deltas(self, update: "Update", live: "LiveTranscription") -> Iterator[Record]:
        self._language, final = live.language, self._in_session_time(update.final)
        if self._session.include:
            words = {"final": word_records(final), "partial": word_records(self._in_session_time(update.partial))}
            yield {"type": WORDS_EVENT, **words, "language": self._language}
        for word in final:
            yield from self._end_if_paused(word.start)
            yield from self._delta(word)

    def _delta(self, word: Word) -> Iterator[Record]:
        if not self._texts and self._session.audio.input.turn_detection:
            start_ms = round(1000 * word.start)
            yield {"type": "input_audio_buffer.speech_started", "item_id": self._item, "audio_start_ms": start_ms}
        self._texts.append(" " + word.text if self._texts else word.text)
        self._last_word_end = word.end
        yield {"type": f"{_TRANSCRIPTION}.delta", "item_id": self._item, "content_index": 0, "delta": self._texts[-1]}

    def _in_session_time(self, words: Iterable[Word]) -> list[Word]:
        return [replace(word, start=self._live_start + word.start, end=self._live_start + word.end) for word in words]

    @property
    def _pause_seconds(self) -> float:
        detection = self._session.audio.input.turn_detection
        return detection.silence_duration_ms / 1000 if detection else math.inf

    def _end_if_paused(self, until: float) -> Iterator[Record]:
        if self._texts and (end := self._last_word_end + self._pause_seconds) < until:
            yield {
                "type": "input_audio_buffer.speech_stopped",
                "item_id": self._item,
                "audio_end_ms": round(1000 * end),
            }
            yield from self._end_turn(end)

    def _end_turn(self, end: float) -> Iterator[Record]:
        previous = {"previous_item_id": self._previous_item or None}
        item = {"id": self._item, "type": "message", "role": "user", "content": [{"type": "input_audio"}]}
        yield {"type": "input_audio_buffer.committed", "item_id": self._item} | previous
        yield {"type": "conversation.item.added", "item": item} | previous
        yield {
            "type": f"{_TRANSCRIPTION}.completed",
            "item_id": self._item,
            "content_index": 0,
            "transcript": "".join(self._texts),
            "languages": languages(self._language),
            "usage": usage(max(0, end - self._turn_start)),
        }
        self._previous_item, self._item, self._texts, self._turn_start = self._item, new_id("item"), [], end
