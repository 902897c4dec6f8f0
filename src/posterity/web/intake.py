"""Posting observations. This is the busy route, so it is plain ASGI, ahead of the framework."""

import asyncio
import re
from collections.abc import Sequence
from typing import Literal, NamedTuple
from urllib.parse import unquote

from starlette.datastructures import QueryParams
from starlette.types import ASGIApp, Receive, Scope, Send

from posterity.engine.write.batch import Batch
from posterity.engine.write.commit import Change
from posterity.errors import InputError, PosterityError, StoreError
from posterity.options.base import validated
from posterity.store import Store
from posterity.stream import Stream
from posterity.web import queries
from posterity.web.bodies import records_in, text_of
from posterity.web.guard import Refusal, as_json, route_of
from posterity.web.queries import Posting

_ROUTE = re.compile(r"/streams/([^/]+)/observations")
_INLINE_BYTES = 1 << 17  # a longer body is checked in a thread, so as not to hold up the others
_GROUP_ROWS = 100_000

Overlap = Literal["replace"] | None


class _Post(NamedTuple):
    batch: Batch
    overlap: Overlap
    answer: asyncio.Future[Change | Exception]


def stream_name(segment: str) -> str:
    return unquote(segment, errors="surrogateescape")  # the store refuses bytes that are not text, by name


def _overlap(query: bytes) -> Overlap:
    if not query:
        return None
    try:
        return validated(Posting, queries.options(QueryParams(query), Posting)).get("overlap")
    except InputError as error:
        raise error.reworded(after="An observation's key, time and id go in the body, not the query.") from None


class _PostQueue:
    """One stream's posts. Those that arrive while a commit is on its way to the disk share the next one."""

    def __init__(self, stream: Stream) -> None:
        self.stream = stream
        self._waiting: list[_Post] = []
        self._writer: asyncio.Task[None] | None = None

    def _prepare(self, text: str) -> Batch:
        return self.stream.prepare(records_in(text))

    async def post(self, text: str, overlap: Overlap) -> Change:
        batch = self._prepare(text) if len(text) <= _INLINE_BYTES else await asyncio.to_thread(self._prepare, text)
        self._waiting.append(post := _Post(batch, overlap, asyncio.get_running_loop().create_future()))
        self._writer = self._writer or asyncio.create_task(self._write())
        if isinstance(result := await post.answer, Exception):
            raise result
        return result

    async def _write(self) -> None:
        while self._waiting:
            batches, (overlap, *_), answers = zip(*self._next_group(), strict=True)
            results: Sequence[Change | Exception]
            try:
                results = await asyncio.to_thread(self.stream.append, *batches, source="http", overlap=overlap)
            except Exception as error:  # whatever it is, nobody may be left waiting
                results = [error] * len(answers)
            for answer, result in zip(answers, results, strict=True):
                if not answer.cancelled():
                    answer.set_result(result)
        self._writer = None

    def _next_group(self) -> list[_Post]:
        """The first posts that have the same options."""
        rows = count = 0
        for post in self._waiting:
            if rows >= _GROUP_ROWS or post.overlap != self._waiting[0].overlap:
                break
            rows, count = rows + len(post.batch), count + 1
        group, self._waiting = self._waiting[:count], self._waiting[count:]
        return group


class ObservationsRoute:
    def __init__(self, app: ASGIApp, store: Store) -> None:
        self._app, self._store = app, store
        self._queues: dict[str, _PostQueue] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or not (route := _ROUTE.fullmatch(route_of(scope))):
            return await self._app(scope, receive, send)
        if scope["method"] != "POST":
            raise Refusal(405, "Observations are sent with POST.", {"Allow": "POST"})
        text = await text_of(receive)
        change = await self._post(stream_name(route[1]), text, _overlap(scope["query_string"]))
        return await as_json(change.to_json())(scope, receive, send)

    async def _post(self, name: str, text: str, overlap: Overlap) -> Change:
        if known := self._queues.get(name):
            try:
                return await known.post(text, overlap)
            except StoreError:
                raise
            except PosterityError:
                # Nothing was stored. Another process may have dropped the stream, and made another of that name.
                if (await self._queue(name)) is known:
                    raise
        return await (await self._queue(name)).post(text, overlap)

    async def _queue(self, name: str) -> _PostQueue:
        stream = await asyncio.to_thread(self._store.__getitem__, name)
        if name not in self._queues or self._queues[name].stream != stream:
            self._queues[name] = _PostQueue(stream)
        return self._queues[name]
