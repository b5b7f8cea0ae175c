"""The application under uvicorn: its listening socket, its stalled connections and its shutdown."""

import asyncio
import logging
import socket
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import uvicorn
from uvicorn.protocols.http.h11_impl import H11Protocol

from speechconf.errors import UsageError
from speechconf.server.access import Access
from speechconf.server.app import create_app
from speechconf.server.limits import MAX_JSON_BYTES
from speechconf.server.service import Service

# Their warnings quote what a client has sent.
_QUOTING_LOGGERS = "speechconf.search", "python_multipart"


def listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise UsageError(f"Cannot listen on {host}, port {port}: {error.strerror}. Try --host or --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # asyncio leaves it off on a socket like this.
    return listener


def serve(service: Service, access: Access, listener: socket.socket) -> None:
    """Until SIGTERM or Ctrl-C."""
    for name in _QUOTING_LOGGERS:
        logging.getLogger(name).setLevel(logging.CRITICAL)
    Server(service, access).run([listener])


class Server(uvicorn.Server):
    def __init__(self, service: Service, access: Access) -> None:
        self.service = service
        config = uvicorn.Config(
            create_app(service, access),
            http=_Connection,
            lifespan="off",
            log_config=None,
            access_log=False,
            server_header=False,
            timeout_keep_alive=max(1, round(service.limits.stall_seconds)),
            ws_max_size=MAX_JSON_BYTES,
            ws_per_message_deflate=False,
            ws_ping_timeout=None,  # A pong may wait behind audio. The limit on idle sockets takes its place.
        )
        super().__init__(config)

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        # Each place has a thread, which mostly waits for the recogniser's own.
        threads = self.service.limits.requests + self.service.limits.sockets
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(threads))
        await super().startup(sockets)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """uvicorn waits for requests but closes WebSockets at once, so those first settle the audio they have."""
        for server in self.servers:
            server.close()
        self.service.stopping.set()
        while self.service.sockets.taken and not self.force_exit:
            await asyncio.sleep(0.05)
        await super().shutdown(sockets)


class _Connection(H11Protocol):
    """uvicorn sets no time limit on sending a request's headers, or on reading an answer."""

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._check(None)

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def _check(self, before: object) -> None:
        unsent = self.transport.get_write_buffer_size()
        is_upgraded = self.transport.get_protocol() is not self
        is_idle = not is_upgraded and (self.cycle is None or self.cycle.response_complete)
        if (now := (self.cycle, is_idle, unsent)) == before and (is_idle or unsent):
            self.transport.abort()
        elif unsent or not self.transport.is_closing():
            seconds = self.config.timeout_keep_alive
            self._timer: asyncio.TimerHandle = self.loop.call_later(seconds, self._check, now)
