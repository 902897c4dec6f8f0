"""The dashboard: a page, the panel within it that is drawn again when its stream changes, and one script."""

import os
import shlex
from collections.abc import Mapping
from importlib.resources import files
from urllib.parse import urlencode

from fastapi import Request, Response
from fastapi.responses import HTMLResponse
from starlette.datastructures import QueryParams

from posterity.errors import NotFoundError, PosterityError
from posterity.options.base import helps
from posterity.options.plots import PlotOptions
from posterity.plots.pages import render
from posterity.store import Store
from posterity.stream import Stream
from posterity.verbs.report_data import ReportData
from posterity.verbs.report_plots import page_panels
from posterity.web import queries
from posterity.web.api import check_steps
from posterity.web.guard import refusal
from posterity.web.queries import OneKey, OneStream, Options, Stepping
from posterity.web.routing import Router

_GROUPS = OneStream, OneKey, Stepping, PlotOptions
_HEADERS = {"Cache-Control": "no-store", "X-Frame-Options": "DENY", "X-Content-Type-Options": "nosniff"}


def add_routes(router: Router) -> None:
    router.add_page("/", lambda store, request: _Page(store, request, "dashboard.html").answer())
    router.add_page("/panel", lambda store, request: _Page(store, request, "panel.html").answer())
    script = files("posterity.web").joinpath("dashboard.js").read_bytes()
    router.add_page("/dashboard.js", lambda *_: Response(script, 200, _HEADERS, "text/javascript"))


class _Page:
    """One request's. A parameter that it doesn't know, such as a mailer's `utm_source`, is named and passed over."""

    def __init__(self, store: Store, request: Request, template: str) -> None:
        self._store, self._request, self._template = store, request, template
        given = {name.replace("-", "_"): text for name, text in request.query_params.items()}
        known = helps(*_GROUPS)
        self._ignored = [name for name in given if name not in known]
        self._query = {
            name: text or "true"
            for name, text in given.items()
            if name in known and (text or known[name].parse is bool)
        }

    def answer(self) -> Response:
        try:
            options = queries.options(QueryParams(self._query), *_GROUPS)
            if "higher_is_better" in options and "lower_is_better" not in options:  # the form has one control for both
                self._query["lower_is_better"] = "false" if options["higher_is_better"] else "true"
                del self._query["higher_is_better"]
            if "stream" in options:
                return self._of_stream(self._store[options.pop("stream")], options)
            return self._html(streams=self._store.list(), location=_as_argument(self._store.location))
        except PosterityError as error:
            return self._html(refusal(error).status_code, problem=str(error))

    def _of_stream(self, stream: Stream, options: Options) -> Response:
        if (step := options.pop("step", None)) is not None:
            # `at` alone would leave out what was retracted later, and so change its meaning with each correction.
            options |= {"at": step, "as_of": stream.report_data(at=step).arrival}
            del self._query["step"]
            self._query |= {name: str(options[name]) for name in ("at", "as_of")}
        try:
            data = stream.report_data(**options)
        except NotFoundError:
            if "key" not in options:
                raise
            text = options.pop("key")
            matches = (data := stream.report_data(**options)).keys_containing(text)
            if len(matches) != 1:
                return self._unchanged(data) or self._html(200, _version(data), data=data, matches=matches)
            self._query["key"] = matches.keys[0]
            data = stream.report_data(matches.keys[0], **options)
        if unchanged := self._unchanged(data):
            return unchanged
        if "every" in data.asked:
            check_steps(stream, {**data.asked, "key": data.key})
        return self._html(200, _version(data), data=data, panels=page_panels(data))

    def _unchanged(self, data: ReportData) -> Response | None:
        """If-None-Match is a list. A proxy that compresses an answer marks its ETag as weak, which is to be ignored."""
        known = ",".join(self._request.headers.getlist("If-None-Match")).split(",")
        if {_version(data), "*"}.isdisjoint(each.strip().removeprefix("W/") for each in known):
            return None
        return Response(None, 304, _HEADERS | {"ETag": _version(data)})

    def _link(self, **changes: object) -> str:
        changed: Mapping[str, object] = {**self._query, **changes}
        return "?" + urlencode({name: each for name, each in changed.items() if each is not None})

    def _html(self, status: int = 200, version: str = "", **context: object) -> Response:
        context |= {"query": self._query, "ignored": self._ignored, "guarded": "authorization" in self._request.headers}
        html = render(self._template, link=self._link, version=version, **context)
        return HTMLResponse(html, status, _HEADERS | ({"ETag": version} if version else {}))


def _version(data: ReportData) -> str:
    return f'"{data.audit.version}"'


def _as_argument(location: str) -> str:
    """The store, as a command in any folder would name it."""
    return shlex.quote(location if "://" in location else os.path.abspath(location))
