"""Who may ask: a request's Host, Origin and token are checked before anything else sees it."""

import base64
import binascii
import hashlib
import hmac
import ipaddress
from collections.abc import Iterable
from functools import lru_cache
from urllib.parse import quote

from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from posterity.core import json_text
from posterity.errors import ConflictError, NotFoundError, PosterityError, StoreError, caller, printable, quoted

TOKEN = "POSTERITY_TOKEN"
HEALTH = "/health"

_STATUSES = {NotFoundError: 404, ConflictError: 409, StoreError: 503}


class Refusal(PosterityError):
    """One that only HTTP has, with its own status."""

    def __init__(self, status: int, message: str, headers: dict[str, str] | None = None) -> None:
        super().__init__(message)
        self.status, self.headers = status, headers


def refusal(error: PosterityError) -> Response:
    """The error's message, with the status that suits it."""
    if isinstance(error, Refusal):
        return as_json({"detail": printable(str(error))}, error.status, error.headers)
    status = next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 400)
    return as_json({"detail": printable(str(error))}, status)


def as_json(content: object, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(json_text.of_result(content), status, headers, "application/json")


@lru_cache(maxsize=256)
def is_loopback(host: str) -> bool:
    """By how it is written. No name but localhost is trusted to resolve to this machine."""
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _hostname(authority: str) -> str:
    host, colon, port = authority.rpartition(":")
    return (host if colon and port.isdigit() else authority).removeprefix("[").removesuffix("]")


def _digest(token: bytes) -> bytes:
    return hashlib.sha256(token).digest()  # of one length, so that a comparison's time tells nothing at all


def _normalised(scope: Scope) -> Scope:
    """With a path that is the root path and then the route, undecoded, so that a stream's name may hold %2F."""
    root, path = scope.get("root_path", ""), scope["path"]
    route = (scope.get("raw_path") or quote(path).encode()).decode("latin-1")
    if root and f"{path}/".startswith(f"{root}/"):  # as most servers have it
        route = "/" + "/".join(route.split("/")[root.count("/") + 1 :])
    return {**scope, "path": root + route}


def route_of(scope: Scope) -> str:
    """A request's path within this application, wherever that is mounted."""
    return str(scope["path"][len(scope.get("root_path", "")) :])


class Guard:
    """Lets through what is addressed to this server, comes from no other site's page, and has the token if any."""

    def __init__(self, app: ASGIApp, token: str | None, hosts: Iterable[str]) -> None:
        self._app, self._hosts = app, {host.lower() for host in hosts}
        self._token = _digest(token.encode(errors="surrogateescape")) if token else None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        caller.set("http")  # each request has a context of its own
        try:
            if scope["type"] == "http":
                scope = _normalised(scope)
                self._check(scope)
            await self._app(scope, receive, send)
        except PosterityError as error:
            await refusal(error)(scope, receive, send)

    def _check(self, scope: Scope) -> None:
        headers: dict[bytes, bytes] = dict(scope["headers"])
        authority = headers.get(b"host", b"").decode("latin-1").lower()
        host = _hostname(authority)
        if not (is_loopback(host) or host in self._hosts or host == (scope.get("server") or [None])[0]):
            raise Refusal(
                403, f"The Host {quoted(host)} is not this server's. If it is, use `posterity serve --allow-host NAME`."
            )
        if b"origin" in headers:
            origin = headers[b"origin"].decode("latin-1").lower()
            if origin not in (f"http://{authority}", f"https://{authority}"):
                raise Refusal(403, f"A page from {quoted(origin)} may not use this server.")
        elif headers.get(b"sec-fetch-site", b"").endswith(b"-site") and headers.get(b"sec-fetch-dest") != b"document":
            raise Refusal(403, "A page from another site may not use this server.")  # an <img> sends no Origin
        if self._token and route_of(scope) != HEALTH:
            given = _credential(headers.get(b"authorization", b""))
            if not hmac.compare_digest(_digest(given), self._token):
                raise Refusal(
                    401,
                    f"This needs the server's {TOKEN}: send `Authorization: Bearer TOKEN`, or give it as the password.",
                    {"WWW-Authenticate": 'Basic realm="Posterity", charset="UTF-8"'},
                )


def _credential(header: bytes) -> bytes:
    """A bearer token; or a password, which a browser asks for and then sends by itself."""
    scheme, _, given = header.partition(b" ")
    if scheme.lower() == b"basic":
        try:
            return base64.b64decode(given).partition(b":")[2]
        except binascii.Error:
            return b""
    return given.strip() if scheme.lower() == b"bearer" else b""
