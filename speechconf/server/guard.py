"""What every request passes through: the checks of access, the limits on its body, its errors and its metrics."""

import asyncio
import time

from starlette.requests import ClientDisconnect, HTTPConnection
from starlette.routing import Match, Router
from starlette.types import Message, Receive, Scope, Send

from speechconf.server.access import Access
from speechconf.server.limits import MAX_JSON_BYTES, MIN_UPLOAD_BYTES_A_SECOND
from speechconf.server.refusals import Refusal, refusal_for
from speechconf.server.service import Service

_ROUTES_WITHOUT_KEY = "health", "page"
_HEADERS = [
    (b"content-security-policy", b"default-src 'self'; media-src blob:; base-uri 'none'; frame-ancestors 'none'"),
    (b"x-content-type-options", b"nosniff"),
    (b"cache-control", b"no-store"),
]
_CLIENT_LEFT = 499  # As nginx logs it.


class Guard:
    """The ASGI application. Handlers find the service as `request.app.service`."""

    def __init__(self, router: Router, service: Service, access: Access) -> None:
        self._router, self.service, self._access = router, service, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scope["app"], started, status = self, time.monotonic(), None
        matching = (one for one in self._router.routes if one.matches(scope)[0] is not Match.NONE)
        route = getattr(next(matching, None), "name", "unknown")

        async def send_with_headers(message: Message) -> None:
            nonlocal status
            if status is None:
                status = message.get("status", 101)
                message["headers"] = [*message.get("headers", ()), *_HEADERS]
            await send(message)

        try:
            self._access.check_site(connection := HTTPConnection(scope))
            if route not in _ROUTES_WITHOUT_KEY:
                self._access.check_key(connection)
            if scope["type"] == "http":
                max_bytes = self.service.limits.upload_bytes if route == "transcriptions" else MAX_JSON_BYTES
                receive = _Body(connection, receive, max_bytes, self.service.limits.stall_seconds)
            await self._router(scope, receive, send_with_headers)
        except ClientDisconnect:
            status = _CLIENT_LEFT
        except Exception as error:
            refusal = refusal_for(error)
            if status is None:
                await refusal.response(scope, receive, send_with_headers)
        finally:
            self.service.answers.labels(route, status).inc()
            self.service.seconds.labels(route).observe(time.monotonic() - started)


class _Body:
    """Receives a request's body, unless it is too large or comes too slowly."""

    def __init__(self, connection: HTTPConnection, receive: Receive, max_bytes: int, stall_seconds: float) -> None:
        self._receive, self._max_bytes, self._stall_seconds = receive, max_bytes, stall_seconds
        self._bytes, self._seconds_left, self._has_more = 0, stall_seconds, True
        self._check_size(int(connection.headers.get("content-length", 0)))

    async def __call__(self) -> Message:
        started = time.monotonic()
        try:
            async with asyncio.timeout(self._seconds_left if self._has_more else None):
                message = await self._receive()
        except TimeoutError:
            raise Refusal(408, "The upload stopped, or is too slow.", "request_timeout") from None
        size, self._has_more = len(message.get("body", b"")), message.get("more_body", False)
        self._seconds_left += size / MIN_UPLOAD_BYTES_A_SECOND - (time.monotonic() - started)
        self._seconds_left = min(self._seconds_left, self._stall_seconds)
        self._bytes += size
        self._check_size(self._bytes)
        return message

    def _check_size(self, size: int) -> None:
        if size > self._max_bytes:
            raise Refusal(413, f"The request is over the limit of {self._max_bytes / 1e6:.4g} MB.", "request_too_large")
