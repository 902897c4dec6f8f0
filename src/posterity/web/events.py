"""A watch as server-sent events. The client keeps the place, as the last id that it was sent."""

import time
from collections.abc import AsyncIterator
from contextlib import suppress
from threading import Event
from weakref import WeakValueDictionary

import anyio
from fastapi import Request, Response
from starlette.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from posterity.core import json_text
from posterity.errors import PosterityError, printable
from posterity.options.watching import ListenOptions
from posterity.stream import Stream
from posterity.verbs.watching.events import WatchEvent
from posterity.verbs.watching.watch import POLL, Watch
from posterity.web import openapi, queries
from posterity.web.guard import Refusal
from posterity.web.intake import stream_name
from posterity.web.routing import Router

LISTENERS = 100
KEEP_ALIVE = 15
"""Seconds of quiet after which a listener is sent a comment, so that no proxy hangs up."""

_PATH, _MEDIA_TYPE = "/streams/{name}/watch", "text/event-stream"
_THREADS = 2  # for all listeners together; queries and writes have their own
_CHUNK = 500  # events that are sent together


class _Bell:
    """Rings when a stream's log changes. Its idle listeners take turns to look, so many cost no more than one."""

    def __init__(self, stopping: Event, threads: anyio.CapacityLimiter) -> None:
        self._stopping, self._threads, self._turn = stopping, threads, anyio.Lock()
        self._head: bytes | None = None
        self.rings = 0

    async def wait(self, watch: Watch, rings: int, until: float) -> None:
        async with self._turn:
            while self.rings == rings and time.monotonic() < until and not self._stopping.is_set():
                await anyio.sleep(POLL)
                head = None
                with suppress(PosterityError):  # each listener's next step meets it
                    head = await anyio.to_thread.run_sync(watch.head, limiter=self._threads)
                if head is None or head != self._head:
                    self._head, self.rings = head, self.rings + 1


def _message(kind: str, data: object, id: str | None = None) -> bytes:
    head = f"id: {id}\n" if id else ""
    return f"{head}event: {kind}\ndata: ".encode() + json_text.of_result(data) + b"\n\n"


def _chunk(watch: Watch) -> tuple[bytes, float | None]:
    """Some events, and the seconds to wait before asking for more; None if there will be no more."""
    messages: list[bytes] = []
    try:
        while isinstance(step := watch.step(), WatchEvent):
            messages.append(_message(step.event, watch.hand_over(step).to_json(), step.id))
            if len(messages) == _CHUNK:
                return b"".join(messages), 0
    except PosterityError as error:
        return b"".join([*messages, _message("error", {"detail": printable(str(error))})]), None
    return b"".join(messages), step


class _Listeners:
    def __init__(self, router: Router, stopping: Event) -> None:
        self._store, self._stopping, self._threads = router.store, stopping, anyio.CapacityLimiter(_THREADS)
        self._bells: WeakValueDictionary[Stream, _Bell] = WeakValueDictionary()
        self._count = 0

    async def serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self._count >= LISTENERS:
            raise Refusal(503, f"The server has {LISTENERS} listeners, which is its limit.", {"Retry-After": "5"})
        self._count += 1
        try:
            stream, watch = await anyio.to_thread.run_sync(self._open, Request(scope), limiter=self._threads)
            bell = self._bells.setdefault(stream, _Bell(self._stopping, self._threads))
            headers = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}  # nginx would hold events back
            await StreamingResponse(self._body(watch, bell), 200, headers, _MEDIA_TYPE)(scope, receive, send)
        finally:
            self._count -= 1

    def _open(self, request: Request) -> tuple[Stream, Watch]:
        options = queries.options(request.query_params, queries.OneKey, ListenOptions)
        stream = self._store[stream_name(request.path_params["name"])]
        watch = stream.watch(stop=self._stopping, **options)
        return stream, watch.resume(last) if (last := request.headers.get("last-event-id")) else watch

    async def _body(self, watch: Watch, bell: _Bell) -> AsyncIterator[bytes]:
        yield f"id: {watch.place.id}\n\n".encode()  # so that one that is cut off before any event misses nothing
        quiet_until = time.monotonic() + KEEP_ALIVE
        while True:
            rings = bell.rings
            text, wait = await anyio.to_thread.run_sync(_chunk, watch, limiter=self._threads)
            if text or time.monotonic() >= quiet_until:
                yield text or b": keep-alive\n\n"
                quiet_until = time.monotonic() + KEEP_ALIVE
            if wait is None:
                return
            await (bell.wait(watch, rings, quiet_until) if wait and not watch.trouble else anyio.sleep(wait))


class _Listening(Response):
    """A listener holds its seat for just as long as this answer is being sent."""

    def __init__(self, listeners: _Listeners) -> None:
        super().__init__()
        self._listeners = listeners

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._listeners.serve(scope, receive, send)


def add_routes(router: Router, stopping: Event) -> None:
    """Listeners are let go once `stopping` is set."""
    listeners = _Listeners(router, stopping)
    operation = openapi.operation(_PATH, (queries.OneKey, ListenOptions), openapi.OBJECT)
    operation["responses"] = openapi.responses(openapi.OBJECT) | {
        "200": {"description": "The events.", "content": {_MEDIA_TYPE: {"schema": {"type": "string"}}}}
    }

    @router.app.get(_PATH, operation_id="watch", openapi_extra=operation, response_class=StreamingResponse)
    async def watch() -> Response:
        """Server-sent events: each new posterior, or alerts. `Last-Event-ID` goes on after that event."""
        return _Listening(listeners)
