"""Posting observations. This is the busy route, so it is plain ASGI, ahead of the framework."""

import asyncio
import json
import re
from typing import Any
from urllib.parse import unquote

from starlette.types import ASGIApp, Receive, Scope, Send

from posterity.engine.write.batch import Batch
from posterity.engine.write.commit import Change
from posterity.errors import InputError, PosterityError, StoreError
from posterity.readers.jsons import DECODER
from posterity.store import Store
from posterity.stream import Stream
from posterity.web import limits
from posterity.web.guard import Refusal, as_json

_ROUTE = re.compile(r"/streams/([^/]+)/observations")
_INLINE_BYTES = 1 << 17  # a longer body is checked in a thread, so as not to hold up the others
_GROUP_ROWS = 100_000

_Waiting = list[tuple[Batch, "asyncio.Future[Change | Exception]"]]


def stream_name(segment: str) -> str:
    return unquote(segment, errors="surrogateescape")  # the store refuses bytes that are not text, by name


async def text_of(receive: Receive) -> str:
    """A request's body, read no further than the limit."""
    body, more = bytearray(), True
    while more:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise InputError("The request was cut short. Nothing was stored.")
        body += message.get("body", b"")
        more = message.get("more_body", False)
        if len(body) > limits.BODY_BYTES:
            raise Refusal(413, f"A body holds at most {limits.BODY_BYTES >> 20} MiB. Send it in several requests.")
    try:
        return body.decode().removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        raise InputError(f"The body is not UTF-8 text, at byte {error.start + 1}.") from None


def _records(text: str) -> list[Any]:
    """One JSON value, an array of them, or one on each line. A bare value stands for an object with only that."""
    line = 0
    try:
        try:
            found = DECODER.decode(text)
            found = found if isinstance(found, list) else [found]
        except json.JSONDecodeError as error:
            if error.msg != "Extra data":
                raise
            found = []
            for line, each in enumerate(text.split("\n")):  # noqa: B007 (a refusal names it)
                if each.strip():
                    found.append(DECODER.decode(each))
    except json.JSONDecodeError as error:
        place = f"line {line + error.lineno}, column {error.colno}"
        raise InputError(f"The body is not JSON or JSON Lines: {error.msg.lower()}, {place}.") from None
    except (ValueError, RecursionError):
        raise InputError("The body's JSON is nested too deeply, or has a number that is too long.") from None
    return [{"value": each} if isinstance(each, str | int | float) else each for each in found]


class _Queue:
    """One stream's posts. Those that arrive while a commit is on its way to the disk share the next one."""

    def __init__(self, stream: Stream) -> None:
        self.stream = stream
        self._waiting: _Waiting = []
        self._writer: asyncio.Task[None] | None = None

    def _prepare(self, text: str) -> Batch:
        return self.stream.prepare(_records(text))

    async def post(self, text: str) -> Change:
        batch = self._prepare(text) if len(text) <= _INLINE_BYTES else await asyncio.to_thread(self._prepare, text)
        self._waiting.append((batch, done := asyncio.get_running_loop().create_future()))
        self._writer = self._writer or asyncio.create_task(self._write())
        if isinstance(result := await done, Exception):
            raise result
        return result  # type: ignore[no-any-return]

    async def _write(self) -> None:
        while self._waiting:
            batches, futures = zip(*self._next_group(), strict=True)
            results: list[Any]
            try:
                results = await asyncio.to_thread(self.stream.append, *batches, source="http")
            except Exception as error:  # whatever it is, nobody may be left waiting
                results = [error] * len(futures)
            for future, result in zip(futures, results, strict=True):
                if not future.cancelled():
                    future.set_result(result)
        self._writer = None

    def _next_group(self) -> _Waiting:
        size = count = 0
        while count < len(self._waiting) and size < _GROUP_ROWS:
            size, count = size + len(self._waiting[count][0]), count + 1
        group, self._waiting = self._waiting[:count], self._waiting[count:]
        return group


class Intake:
    def __init__(self, app: ASGIApp, store: Store) -> None:
        self._app, self._store = app, store
        self._queues: dict[str, _Queue] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or not (route := _ROUTE.fullmatch(scope["path"])):
            return await self._app(scope, receive, send)
        if scope["method"] != "POST":
            raise Refusal(405, "Observations are sent with POST.", {"Allow": "POST"})
        text = await text_of(receive)
        if scope["query_string"]:
            raise InputError("This route takes no query parameters. Put each observation's key, time and id in it.")
        change = await self._post(stream_name(route[1]), text)
        return await as_json(change.to_json())(scope, receive, send)

    async def _post(self, name: str, text: str) -> Change:
        if known := self._queues.get(name):
            try:
                return await known.post(text)
            except StoreError:
                raise
            except PosterityError:
                # Nothing was stored. Another process may have dropped the stream, and made another of that name.
                if (await self._queue(name)) is known:
                    raise
        return await (await self._queue(name)).post(text)

    async def _queue(self, name: str) -> _Queue:
        stream = await asyncio.to_thread(self._store.__getitem__, name)
        if name not in self._queues or self._queues[name].stream != stream:
            self._queues[name] = _Queue(stream)
        return self._queues[name]
