"""The WebSocket at /v1/realtime. One task reads it while another transcribes, so that audio can pile up."""

import asyncio
import base64
import json
from collections import deque
from collections.abc import Iterator
from contextlib import suppress

from starlette.websockets import WebSocket, WebSocketDisconnect

from speechconf.server.answers import Record
from speechconf.server.limits import MAX_JSON_BYTES
from speechconf.server.realtime.turns import Turns, new_id
from speechconf.server.refusals import Refusal, refusal_for
from speechconf.server.service import Service

# The most that is decoded between two looks at the socket: 10 s of PCM.
_STEP_BYTES = 480_000
# Even an empty event takes memory.
_LEAST_EVENT_BYTES = 1000
_POLICY_VIOLATION, _INTERNAL_ERROR, _RESTART = 1008, 1011, 1012

type _Item = bytes | Record | Refusal


async def realtime(socket: WebSocket) -> None:
    service: Service = socket.app.service
    with service.sockets.take(), suppress(WebSocketDisconnect):
        await socket.accept("realtime" if "realtime" in socket.scope["subprotocols"] else None)
        await _Connection(socket, service).run()


class _Connection:
    def __init__(self, socket: WebSocket, service: Service) -> None:
        self._socket, self._service, self._turns = socket, service, Turns(service)
        self._waiting: deque[tuple[_Item, int]] = deque()
        self._waiting_bytes = 0
        self._has_news, self._has_room = asyncio.Event(), asyncio.Event()

    async def run(self) -> None:
        await self._send(self._turns.session_event("created"))
        reader, stopping = asyncio.create_task(self._read()), asyncio.create_task(self._service.stopping.wait())
        for task in reader, stopping:
            task.add_done_callback(lambda _: self._has_news.set())
        try:
            await self._work(reader, stopping)
        except WebSocketDisconnect:
            raise
        except Exception as error:
            refusal = refusal_for(error)
            await self._send({"type": "error", "error": refusal.record})
            await self._socket.close(_INTERNAL_ERROR if refusal.status == 500 else _POLICY_VIOLATION)
        finally:
            reader.cancel()
            stopping.cancel()

    async def _work(self, reader: asyncio.Task[None], stopping: asyncio.Task[bool]) -> None:
        while not reader.done() or reader.cancelled():  # It returns when the client has left.
            if stopping.done():
                reader.cancel()
            if self._waiting:
                await self._handle(self._take())
            elif stopping.done():
                await self._answer(self._turns.finish())
                return await self._socket.close(_RESTART)
            else:
                self._has_news.clear()
                try:
                    await asyncio.wait_for(self._has_news.wait(), seconds := self._service.limits.socket_idle_seconds)
                except TimeoutError:
                    await self._answer(self._turns.finish())
                    raise Refusal(408, f"Nothing was sent for {seconds:g} s.", "session_expired") from None

    async def _handle(self, item: _Item) -> None:
        """A bad event gets an error, and the session goes on."""
        try:
            if isinstance(item, Refusal):
                raise item
            await self._answer(self._turns.append(item) if isinstance(item, bytes) else self._turns.handle(item))
        except WebSocketDisconnect:
            raise
        except Exception as error:
            if (refusal := refusal_for(error)).status == 413:
                await self._answer(self._turns.finish())
            if refusal.status != 400:
                raise refusal from None
            cause = item.get("event_id") if isinstance(item, dict) else None
            await self._send({"type": "error", "error": refusal.record | {"event_id": cause}})

    async def _answer(self, events: Iterator[Record]) -> None:
        made: list[Record] = await asyncio.to_thread(list, events)
        for event in made:
            await self._send(event)

    async def _send(self, event: Record) -> None:
        await self._socket.send_text(json.dumps(event | {"event_id": new_id("event")}))

    async def _read(self) -> None:
        while (message := await self._socket.receive())["type"] == "websocket.receive":
            text = message.get("text") or message.get("bytes") or ""
            for item in _parsed(text):
                size = max(_LEAST_EVENT_BYTES, len(item if isinstance(item, bytes) else text))
                self._waiting.append((item, size))
                self._waiting_bytes += size
            self._has_news.set()
            while self._waiting_bytes > MAX_JSON_BYTES:  # The client then has to wait, and no audio is lost.
                self._has_room.clear()
                await self._has_room.wait()

    def _take(self) -> _Item:
        """The next event, or the audio that has piled up before it."""
        item, size = self._waiting.popleft()
        while isinstance(item, bytes) and len(item) < _STEP_BYTES and self._waiting:
            if not isinstance(more := self._waiting[0][0], bytes):
                break
            item, size = item + more, size + self._waiting.popleft()[1]
        self._waiting_bytes -= size
        self._has_room.set()
        return item


def _parsed(text: str | bytes) -> list[_Item]:
    try:
        if (event := json.loads(text))["type"] != "input_audio_buffer.append":
            return [event]
        data = base64.b64decode(event["audio"], validate=True)
    except (ValueError, TypeError, KeyError, RecursionError):
        return [Refusal(400, "An event is a JSON object with a type, and its audio is in Base64.", "invalid_event")]
    return [data[start : start + _STEP_BYTES] for start in range(0, len(data), _STEP_BYTES)]
