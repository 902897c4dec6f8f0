"""How a function becomes a route that reads.

It is given the stream that the path names (else the store), the request, and its options, and runs in a thread.
"""

import inspect
import time
from collections.abc import Callable
from typing import Any

import anyio
from fastapi import FastAPI, Request, Response

from posterity.core import progress
from posterity.errors import PosterityError
from posterity.store import Store
from posterity.web import limits, openapi, queries
from posterity.web.guard import Refusal, refusal
from posterity.web.intake import stream_name

Read = Callable[[Any, Request, dict[str, Any]], Response]


class Reader:
    def __init__(self, app: FastAPI, store: Store) -> None:
        self.app, self.store = app, store
        self._turns = anyio.CapacityLimiter(limits.QUERIES)
        app.exception_handler(PosterityError)(lambda _, error: refusal(error))

    async def in_turn(self, work: Callable[..., Response], *arguments: Any) -> Response:
        return await anyio.to_thread.run_sync(work, *arguments, limiter=self._turns)

    def add(self, path: str, read: Read, *groups: type, gives: dict[str, Any] | None = None) -> None:
        """`gives` is the schema of its answer. A route without one is no part of the API's description."""

        def work(request: Request) -> Response:
            options, deadline = queries.options(request, *groups), time.monotonic() + limits.SECONDS

            def watch(*_: object) -> None:
                if time.monotonic() > deadline:
                    raise Refusal(
                        400, f"A query may take {limits.SECONDS} seconds. Narrow its view, or use the command line."
                    )

            progress.watcher.set(watch)  # in this call's own copy of the context
            name = request.path_params.get("name")
            return read(self.store if name is None else self.store[stream_name(name)], request, options)

        async def endpoint(request: Request) -> Response:
            return await self.in_turn(work, request)

        parameters = [*[openapi.NAME] * ("{name}" in path), *queries.described(*groups)]
        self.app.get(
            path,
            name=read.__name__,
            operation_id=read.__name__,
            description=inspect.getdoc(read),
            include_in_schema=gives is not None,
            openapi_extra={"parameters": parameters, "responses": openapi.responses(gives or {})},
        )(endpoint)
