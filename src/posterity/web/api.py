"""The JSON routes. Each reads its options, calls one verb, and sends a page of the result."""

import re
from typing import cast

import numpy as np
from fastapi import Request, Response

from posterity.core.types import Ints
from posterity.errors import InputError, quoted
from posterity.models import Posteriors, from_spec
from posterity.models.registry import fields_of, from_json
from posterity.options.base import only, validated
from posterity.options.settings import ConfigureOptions, SettingOptions
from posterity.options.summary import ExplainOptions, HistoryOptions, LevelOption, PredictOptions, ShowOptions
from posterity.options.view import View
from posterity.store import Listing, Store
from posterity.stream import Stream
from posterity.verbs.records import LogEntry
from posterity.web import limits, openapi, queries
from posterity.web.bodies import text_of
from posterity.web.guard import HEALTH, as_json
from posterity.web.intake import stream_name
from posterity.web.paging import Paging
from posterity.web.queries import AsOf, EveryOption, Features, OneKey, Options, Page, Retracting
from posterity.web.routing import Router


def add_routes(router: Router) -> None:
    app, listing, many = router.app, openapi.record(Listing), openapi.array(openapi.POSTERIOR)

    @app.get(HEALTH, operation_id="health")
    async def health() -> dict[str, str]:
        """Answers while the server is up. It needs no token, and tells nothing of the store."""
        return {"status": "ok"}

    @app.put("/streams/{name}", operation_id="new", openapi_extra=openapi.making(listing))
    async def new(request: Request) -> Response:
        """Make a stream from a model's spec. It may be sent again, but not with another model."""
        name, text = stream_name(request.path_params["name"]), await text_of(request.receive)
        queries.options(request.query_params)
        return await router.writing(lambda: _new(router.store, name, text))

    router.add("/streams", streams, Page, gives=openapi.array(listing))
    router.add("/streams/{name}/posteriors", posteriors, OneKey, ShowOptions, Page, gives=many)
    router.add("/streams/{name}/history", history, OneKey, EveryOption, HistoryOptions, Page, gives=many)
    router.add("/streams/{name}/explain", explain, OneKey, ExplainOptions, gives=openapi.OBJECT)
    router.add("/streams/{name}/log", log, View, Page, gives=openapi.array(openapi.record(LogEntry)))
    predicting = OneKey, PredictOptions, Features, LevelOption, View, Page
    router.add("/streams/{name}/predict", predict, *predicting, gives=openapi.BY_KEY)
    router.add("/streams/{name}/configure", settings, AsOf, gives=openapi.OBJECT)
    router.add_write("/streams/{name}/configure", configure, ConfigureOptions, gives=openapi.OBJECT)
    router.add_write("/streams/{name}/retract", retract, Retracting, gives=openapi.CHANGE)


def _new(store: Store, name: str, text: str) -> Response:
    """The spec goes through `from_spec`, which unlike the command line's --model never takes text for a file."""
    fields = fields_of(from_json(text) if text.lstrip().startswith(('"', "[")) else text)
    if not isinstance(timezone := fields.pop("timezone", None), str | None):
        raise InputError(f"{quoted(timezone)} is not a time zone. Give a name such as Europe/Berlin, or UTC.")
    spec, stated = (fields.pop("model"), fields) if "model" in fields and "kind" not in fields else (fields, {})
    known = name in store
    name = store.new(name, from_spec(spec), timezone=timezone, **validated(SettingOptions, stated)).name
    return as_json(next((e._asdict() for e in store.list() if e.stream == name), {}), 200 if known else 201)


def rows_by_key(stream: Stream, options: Options) -> Ints:
    """How many rows each key has in the view."""
    view = {name: each for name, each in options.items() if name in View.__annotations__ and name != "half_life"}
    return np.asarray(stream.posteriors(options.get("key"), **view).totals["rows"].ints)


def check_steps(stream: Stream, options: Options) -> None:
    """Refuse a history that is worked out whole, if it could be too long for that."""
    rows = rows_by_key(stream, options)
    if re.fullmatch(r"[1-9][0-9]{0,17}", every := options.get("every", "1").lstrip("0")):
        steps = int(rows.sum()) // int(every)
    else:  # a few keys have few hours, days or commits between them; but with many, each row may be a step
        steps = int(rows.sum()) if len(rows) > limits.ARMS else 0
    if steps > limits.HISTORY_ROWS:
        raise InputError(
            f"That history could have {steps:,} steps, and the server's limit is {limits.HISTORY_ROWS:,}. "
            "Name a key, narrow the view, or take longer steps with `every`."
        )


def streams(store: Store, request: Request, options: Options) -> Response:
    """The streams, oldest first."""
    return Paging(request, options).of(store.list(), lambda some: [each._asdict() for each in some])


def posteriors(stream: Stream, request: Request, options: Options) -> Response:
    """Each key's posterior, now or in any view."""
    paging = Paging(request, options, stream.model)
    return paging.of(stream.posteriors(**options), Posteriors.to_json)


def history(stream: Stream, request: Request, options: Options) -> Response:
    """The posterior after each observation. `after` is an observation's number; with `as_believed`, a row's."""
    paging = Paging(request, options, stream.model)
    if options.get("every", "1") != "1" or "half_life" in options:
        check_steps(stream, options)
    found = stream.trajectory(after=paging.after, limit=(limit := paging.limit) + 1, **options)
    if len(found) <= limit:
        return paging.answer(found.to_json(), None)
    last = paging.after + limit if options.get("as_believed") else int(found.numbers[limit - 1])
    return paging.answer(found[:limit].to_json(), last)


def predict(stream: Stream, request: Request, options: Options) -> Response:
    """What to expect of each key's next observation."""
    paging, view = Paging(request, options, stream.model), only(View, options)
    inputs = {name: each for name, each in options.items() if name not in (*view, "key", "feature")}
    for word in options.get("feature", ()):
        name, _, value = word.rpartition("=")
        if not name or name in inputs:
            raise InputError(f"--feature {quoted(word)} is not NAME=X, or names a feature a second time.")
        inputs[name] = value
    return paging.of(stream.posteriors(options.get("key"), **view), lambda some: some.predict(**inputs))


def explain(stream: Stream, request: Request, options: Options) -> Response:
    """One step, by default the last: prior, evidence, posterior."""
    return as_json(stream.explain(**options))


def log(stream: Stream, request: Request, options: Options) -> Response:
    """The commits, oldest first. `after` is a commit's number."""
    paging = Paging(request, options)
    found = stream.log(start=paging.after + 1, limit=(limit := paging.limit) + 1, **options)
    following = found[limit - 1].commit if len(found) > limit else None
    return paging.answer([each._asdict() for each in found[:limit]], following)


def retract(stream: Stream, request: Request, options: Options) -> Response:
    """Take back the observations that meet every condition given, in a new commit."""
    return as_json(stream.retract(**cast(Options, validated(Retracting, options))).to_json())


def settings(stream: Stream, request: Request, options: Options) -> Response:
    """What the stream is for: its direction, control, split, margin and label."""
    return as_json(stream.configure(**options).to_json())


def configure(stream: Stream, request: Request, options: Options) -> Response:
    """Store what the stream is for, in a commit. Other routes then use it unless they are told otherwise."""
    return as_json(stream.configure(**options).to_json())
