"""Putting the routes together, and listening. Unless there is a token, only this machine can connect."""

import asyncio
import gc
import os
import socket
from collections.abc import Callable, Sequence
from threading import Event

import uvicorn
from fastapi import FastAPI
from starlette.types import ASGIApp

import posterity
from posterity.errors import InputError, quoted
from posterity.store import Store
from posterity.web import api, dashboard, decisions, events, limits, openapi
from posterity.web.guard import TOKEN, Guard, is_loopback
from posterity.web.intake import ObservationsRoute
from posterity.web.routing import Router


def application(store: Store, *, token: str | None = None, allow_host: Sequence[str] = ()) -> ASGIApp:
    """The ASGI application. `allow_host` adds to the names that a request's Host may have."""
    return _application(store, token, allow_host, Event(), Event())


def _application(
    store: Store, token: str | None, allow_host: Sequence[str], stopping: Event, closing: Event
) -> ASGIApp:
    """Listeners end once `stopping` is set, and queries once `closing` is."""
    # FastAPI's own pages of documentation load their scripts from another site.
    app = FastAPI(title="Posterity", version=posterity.__version__, docs=None, redirect_slashes=False)
    router = Router(app, store, closing)
    api.add_routes(router)
    decisions.add_routes(router)
    events.add_routes(router, stopping)
    dashboard.add_routes(router)
    openapi.complete(app.openapi(), guarded=bool(token))
    return Guard(ObservationsRoute(app, store), token, allow_host)


class _Server(uvicorn.Server):
    """One that no client can keep from stopping, and that closes the store before the signal ends the process."""

    def __init__(self, store: Store, token: str, hosts: Sequence[str]) -> None:
        self._store, self._stopping, self._closing = store, Event(), Event()
        super().__init__(
            uvicorn.Config(
                _application(store, token, hosts, self._stopping, self._closing),
                log_level="warning",
                access_log=False,
                proxy_headers=False,
                server_header=False,
                ws="none",
                lifespan="off",
                timeout_graceful_shutdown=limits.GRACE_SECONDS + 1,
            )
        )

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._stopping.set()
        asyncio.get_running_loop().call_later(limits.GRACE_SECONDS, self._hang_up)
        await super().shutdown(sockets)
        self._store.close()

    def _hang_up(self) -> None:
        self._closing.set()
        for connection in list(self.server_state.connections):
            connection.transport.abort()


def serve(
    store: Store,
    host: str = "127.0.0.1",
    port: int = 8000,
    *,
    allow_host: Sequence[str] = (),
    ready: Callable[[str], None] = print,
) -> None:
    """Serve until interrupted. The token is read from `POSTERITY_TOKEN`; `ready` is told the address."""
    token = os.environ.get(TOKEN, "").strip()
    if not token and not is_loopback(host):
        raise InputError(
            f"Other machines could reach {quoted(host)}, so it needs a token. "
            f"Set {TOKEN} to a long random text, or leave out --host."
        )
    store.list()  # a file that is no store is refused now, rather than at each request
    server = _Server(store, token, [host, *allow_host])
    with _listener(host, port) as listener:
        ready(f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}/")
        gc.freeze()  # the libraries' objects would otherwise be walked again and again between requests
        server.run([listener])


def _listener(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError, TypeError, ValueError) as error:
        reason = str(getattr(error, "strerror", None) or error).partition(" (while")[0].rstrip(".")
        raise InputError(
            f"Can't listen on {quoted(host)}, port {port}: {reason}. Try another --host or --port."
        ) from None
    # asyncio sets this only on sockets of its own making. Without it, each answer waits 40 ms for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
