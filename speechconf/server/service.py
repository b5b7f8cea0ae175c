"""What the requests of one server share: the recogniser, the limits and the metrics."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from speechconf.pipeline.recognizer import Recognizer
from speechconf.server.limits import Limits
from speechconf.server.refusals import Refusal

_SECONDS_BUCKETS = 0.05, 0.1, 0.25, 0.5, 1, 2, 5, 15, 60, 300, 1800


class Places:
    """Counts the requests or sockets in progress. Only the event loop's thread takes a place."""

    def __init__(self, kind: str, limit: int, registry: CollectorRegistry) -> None:
        self._kind, self._limit, self.taken = kind, limit, 0
        Gauge(f"speechconf_open_{kind}", f"The {kind} in progress.", registry=registry).set_function(lambda: self.taken)

    @contextmanager
    def take(self) -> Iterator[None]:
        if self.taken >= self._limit:
            message = f"The server is at its limit of {self._limit} {self._kind}. Try again shortly."
            raise Refusal(429, message, "rate_limit_exceeded")
        self.taken += 1
        try:
            yield
        finally:
            self.taken -= 1


class Service:
    def __init__(self, recognizer: Recognizer, limits: Limits) -> None:
        self.recognizer, self.limits = recognizer, limits
        self.model_name = recognizer.model.title
        self.stopping = asyncio.Event()
        self.registry = registry = CollectorRegistry()
        self.requests = Places("requests", limits.requests, registry)
        self.sockets = Places("sockets", limits.sockets, registry)
        self.answers = Counter("speechconf_requests", "Requests that ended.", ["route", "status"], registry=registry)
        self.seconds = Histogram(
            "speechconf_request_seconds", "Time a request.", ["route"], registry=registry, buckets=_SECONDS_BUCKETS
        )
        self.audio_seconds = Counter("speechconf_audio_seconds", "Audio that was read.", registry=registry)
        ProcessCollector(registry=registry)

    def check_length(self, seconds: float) -> None:
        if seconds > 60 * self.limits.audio_minutes:
            message = f"The audio is longer than the limit of {self.limits.audio_minutes:g} minutes. Send it in parts."
            raise Refusal(413, message, "audio_too_long")
