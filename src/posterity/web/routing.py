"""How a function becomes a route.

It is given the stream that the path names (else the store), the request, and its options, and runs in a thread.
"""

import inspect
import time
from collections.abc import Callable
from threading import Event
from typing import Any

import anyio
from fastapi import FastAPI, Request, Response

from posterity.core import progress
from posterity.errors import PosterityError
from posterity.store import Store
from posterity.web import limits, openapi, queries
from posterity.web.bodies import fields_in, text_of
from posterity.web.guard import Refusal, refusal
from posterity.web.intake import stream_name
from posterity.web.queries import Options

Route = Callable[[Any, Request, Options], Response]


class Router:
    """Adds an application's routes. Queries take turns; writes, which may wait long for a lock, take none of those."""

    def __init__(self, app: FastAPI, store: Store, closing: Event) -> None:
        self.app, self.store, self._closing = app, store, closing
        self._queries, self._writes = anyio.CapacityLimiter(limits.QUERIES), anyio.CapacityLimiter(limits.WRITES)
        app.exception_handler(PosterityError)(_refuse)

    async def writing(self, work: Callable[[], Response]) -> Response:
        return await anyio.to_thread.run_sync(work, limiter=self._writes)

    def _subject(self, request: Request) -> object:
        name = request.path_params.get("name")
        return self.store if name is None else self.store[stream_name(name)]

    def _limit_time(self) -> None:
        deadline = time.monotonic() + limits.SECONDS

        def watch(*_: object) -> None:
            if self._closing.is_set():
                raise Refusal(503, "The server is stopping.")
            if time.monotonic() > deadline:
                raise Refusal(
                    400, f"A query may take {limits.SECONDS} seconds. Narrow its view, or use the command line."
                )

        progress.watcher.set(watch)  # in this call's own copy of the context

    def add(self, path: str, read: Route, *groups: type, gives: openapi.Schema) -> None:
        """A GET. `gives` is the schema of its answer."""

        def work(request: Request) -> Response:
            options = queries.options(request.query_params, *groups)
            self._limit_time()
            return read(self._subject(request), request, options)

        async def endpoint(request: Request) -> Response:
            return await anyio.to_thread.run_sync(work, request, limiter=self._queries)

        self._register("GET", path, read, endpoint, openapi.operation(path, groups, gives))

    def add_page(self, path: str, draw: Callable[[Store, Request], Response]) -> None:
        """A GET for a browser. It reads its own options, so as to refuse them in HTML."""

        def work(request: Request) -> Response:
            self._limit_time()
            return draw(self.store, request)

        async def endpoint(request: Request) -> Response:
            return await anyio.to_thread.run_sync(work, request, limiter=self._queries)

        self.app.add_api_route(path, endpoint, include_in_schema=False)

    def add_write(self, path: str, write: Route, *groups: type, gives: openapi.Schema) -> None:
        """A POST, whose options are in its query, or in a JSON object that is its body."""

        async def endpoint(request: Request) -> Response:
            options = queries.options(request.query_params, *groups, body=fields_in(await text_of(request.receive)))
            return await self.writing(lambda: write(self._subject(request), request, options))

        self._register("POST", path, write, endpoint, openapi.operation(path, groups, gives, body=True))

    def _register(
        self, method: str, path: str, route: Route, endpoint: Callable[..., object], operation: openapi.Schema
    ) -> None:
        self.app.add_api_route(
            path,
            endpoint,
            methods=[method],
            name=route.__name__,
            operation_id=route.__name__,
            description=inspect.getdoc(route),
            openapi_extra=operation,
        )


async def _refuse(_: Request, error: PosterityError) -> Response:
    return refusal(error)
