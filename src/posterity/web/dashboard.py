"""The dashboard: a page, the panel within it that is drawn again when its stream changes, and one script."""

from importlib.resources import files
from typing import Any
from urllib.parse import urlencode

from fastapi import Request, Response
from fastapi.responses import HTMLResponse

from posterity.errors import PosterityError
from posterity.options.plots import DrawingOptions
from posterity.options.view import View
from posterity.plots.pages import render
from posterity.store import Store
from posterity.web.api import check_steps
from posterity.web.guard import refusal
from posterity.web.queries import OneKey, OneStream
from posterity.web.routing import Reader

_HEADERS = {"Cache-Control": "no-store", "X-Frame-Options": "DENY", "X-Content-Type-Options": "nosniff"}


def add_routes(reader: Reader) -> None:
    reader.add("/", page, OneStream, OneKey, View, DrawingOptions)
    reader.add("/panel", panel, OneStream, OneKey, View, DrawingOptions)
    script = files("posterity.web").joinpath("dashboard.js").read_bytes()
    reader.app.add_route("/dashboard.js", Response(script, 200, _HEADERS, "text/javascript"), ["GET"])  # type: ignore[arg-type]


def page(store: Store, request: Request, query: dict[str, Any]) -> Response:
    inner = panel(store, request, query)
    version = inner.headers.get("ETag", "")
    html = render("dashboard.html", query=query, panel=bytes(inner.body).decode(), version=version)
    return HTMLResponse(html, inner.status_code, _HEADERS)


def panel(store: Store, request: Request, query: dict[str, Any]) -> Response:
    def link(**changes: object) -> str:
        return "?" + urlencode({name: each for name, each in (query | changes).items() if each is not None}, True)

    options = dict(query)
    try:
        if "stream" not in options:
            return HTMLResponse(render("panel.html", streams=store.list(), link=link), 200, _HEADERS)
        scene = (stream := store[options.pop("stream")]).report_data(**options)
        headers = _HEADERS | {"ETag": f'"{scene.version}"'}
        if request.headers.get("If-None-Match") == headers["ETag"]:
            return Response(None, 304, headers)
        if "every" in options:
            check_steps(stream, options)
        return HTMLResponse(render("panel.html", scene=scene, link=link), 200, headers)
    except PosterityError as error:
        return HTMLResponse(render("panel.html", problem=str(error)), refusal(error).status_code, _HEADERS)
