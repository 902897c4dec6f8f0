"""The JSON routes. Each reads its options, calls one verb, and sends a page of the result."""

import re
from collections.abc import Sequence
from typing import Annotated, Any, TypedDict

from fastapi import Request, Response

from posterity.analysis.comparison import Comparison
from posterity.core import progress
from posterity.errors import InputError, quoted
from posterity.models import Model, from_spec
from posterity.models.registry import fields_of, from_json
from posterity.options.base import Help
from posterity.options.decisions import ComparisonOptions
from posterity.options.ranking import RankingOptions
from posterity.options.summary import SummaryOptions
from posterity.options.view import View
from posterity.store import Listing, Store
from posterity.stream import Stream
from posterity.verbs.records import LogEntry
from posterity.verbs.report_data import width
from posterity.web import limits, openapi, queries
from posterity.web.guard import HEALTH, as_json
from posterity.web.intake import stream_name, text_of
from posterity.web.queries import OneKey, Page
from posterity.web.routing import Reader

Options = dict[str, Any]


class Every(TypedDict, total=False):
    every: Annotated[str, Help("N|hour|day|week|commit", "The steps of a history.")]


def add_routes(reader: Reader) -> None:
    app, listing, many = reader.app, openapi.record(Listing), openapi.array(openapi.POSTERIOR)

    @app.get(HEALTH, operation_id="health")
    async def health() -> dict[str, str]:
        """Answers while the server is up. It needs no token, and tells nothing of the store."""
        return {"status": "ok"}

    @app.put("/streams/{name}", operation_id="new", openapi_extra=openapi.making(listing))
    async def new(request: Request) -> Response:
        """Make a stream from a model's spec. It may be sent again, but not with another model."""
        name, text = stream_name(request.path_params["name"]), await text_of(request.receive)
        queries.options(request)
        return await reader.in_turn(_new, reader.store, name, text)

    reader.add("/streams", streams, Page, gives=openapi.array(listing))
    reader.add("/streams/{name}/posteriors", posteriors, OneKey, View, SummaryOptions, Page, gives=many)
    reader.add("/streams/{name}/history", history, OneKey, Every, View, SummaryOptions, Page, gives=many)
    reader.add("/streams/{name}/compare", compare, ComparisonOptions, Every, View, Page, gives=openapi.COMPARED)
    reader.add("/streams/{name}/rank", rank, RankingOptions, View, SummaryOptions, Page, gives=many)
    reader.add("/streams/{name}/log", log, View, Page, gives=openapi.array(openapi.record(LogEntry)))


def _new(store: Store, name: str, text: str) -> Response:
    """The spec goes through `from_spec`, which unlike the command line's --model never takes text for a file."""
    fields = fields_of(from_json(text) if text.lstrip().startswith(('"', "[")) else text)
    if not isinstance(timezone := fields.pop("timezone", None), str | None):
        raise InputError(f"{quoted(timezone)} is not a time zone. Give a name such as Europe/Berlin, or UTC.")
    model = from_spec(fields["model"] if fields.keys() == {"model"} else fields)
    known = name in store
    name = store.stream(name, model, timezone=timezone).name
    return as_json(next((e._asdict() for e in store.list() if e.stream == name), {}), 200 if known else 201)


def _paging(options: Options, model: Model | None = None) -> tuple[int, int]:
    after, limit = options.pop("after", 0), options.pop("limit", limits.PAGE_ROWS)
    if not 0 < limit <= limits.MOST_PAGE_ROWS:
        raise InputError(f"The limit {quoted(limit)} is not from 1 to {limits.MOST_PAGE_ROWS:,}.")
    return after, min(limit, max(limits.PAGE_FIGURES // width(model), 1)) if model else limit


def _page(request: Request, rows: list[Any], following: int | None) -> Response:
    """The body is the command line's array. If there is more, a Link header leads to it."""
    query = request.url.include_query_params(after=following).query
    return as_json(rows, 200, None if following is None else {"Link": f'<{request.scope["path"]}?{query}>; rel="next"'})


def _end(rows: Sequence[Any], after: int, limit: int) -> int | None:
    return after + limit if after + limit < len(rows) else None


def _rows(stream: Stream, options: Options) -> Any:
    """How many rows each key has in the view."""
    view = {name: each for name, each in options.items() if name in View.__annotations__ and name != "half_life"}
    return stream.posteriors(options.get("key"), **view).totals["rows"].ints


def check_steps(stream: Stream, options: Options) -> None:
    """Refuse a history that is worked out whole, if it could be too long for that."""
    rows = _rows(stream, options)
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
    (after, limit), found = _paging(options), store.list()
    return _page(request, [each._asdict() for each in found[after : after + limit]], _end(found, after, limit))


def posteriors(stream: Stream, request: Request, options: Options) -> Response:
    """Each key's posterior, now or in any view."""
    after, limit = _paging(options, stream.model)
    found = stream.posteriors(**options)
    return _page(request, found[after : after + limit].to_json(), _end(found, after, limit))


def history(stream: Stream, request: Request, options: Options) -> Response:
    """The posterior after each observation. `after` is an observation's number."""
    after, limit = _paging(options, stream.model)
    if options.get("every", "1") != "1" or "half_life" in options:
        check_steps(stream, options)
    found = stream.trajectory(after=after, limit=limit + 1, **options)
    return _page(request, found[:limit].to_json(), int(found.numbers[limit - 1]) if len(found) > limit else None)


def compare(stream: Stream, request: Request, options: Options) -> Response:
    """Keys as arms: the chance that each is best, the differences from the control, and a verdict.

    With `every`, the answer is an array, with a comparison for each step.
    """
    after, limit = _paging(options)
    if (arms := len(options.get("arm") or _rows(stream, options))) > limits.ARMS:
        raise InputError(
            f"The server compares at most {limits.ARMS} arms, not {arms:,}. Pick some with `arm`, or rank."
        )
    if "every" not in options:
        return as_json(_entry(stream.compare(files=False, **options)))
    check_steps(stream, options)
    found = stream.compare(every=str(options.pop("every")), files=False, **options)
    limit = min(limit, 2 * limits.ARMS // max(arms, 1))
    return _page(request, list(map(_entry, found[after : after + limit])), _end(found, after, limit))


def _entry(comparison: Comparison) -> dict[str, Any]:
    for done, arm in enumerate(comparison.arms):  # each is worked out once, and the time limit is looked at between
        progress.advance("Comparing", done / len(comparison.arms))
        arm.to_json()
    return comparison.to_json()


def rank(stream: Stream, request: Request, options: Options) -> Response:
    """The highest keys, or the lowest."""
    after, limit = _paging(options, stream.model)
    if options.get("hdi") and options.get("by") in ("lower", "upper") and len(_rows(stream, options)) > limits.HDI_KEYS:
        raise InputError(
            f"The server ranks at most {limits.HDI_KEYS:,} keys by their shortest intervals. Leave out `hdi`."
        )
    found = stream.rank(**options)
    return _page(request, found[after : after + limit].to_json(), _end(found, after, limit))


def log(stream: Stream, request: Request, options: Options) -> Response:
    """The commits, oldest first. `after` is a commit's number."""
    after, limit = _paging(options)
    found = stream.log(start=after + 1, limit=limit + 1, **options)
    following = found[limit - 1].commit if len(found) > limit else None
    return _page(request, [each._asdict() for each in found[:limit]], following)
