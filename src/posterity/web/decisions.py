"""The routes that weigh a stream's keys against each other, and against its model."""

from typing import Any

from fastapi import Request, Response

from posterity.analysis.comparison import Comparison
from posterity.core import progress
from posterity.errors import InputError
from posterity.models import Posteriors
from posterity.options.checking import CheckOptions
from posterity.options.decisions import ChooseOptions, CompareOptions, EfficacyOptions, ForecastOptions
from posterity.options.ranking import RankOptions
from posterity.options.view import View
from posterity.stream import Stream
from posterity.web import limits, openapi
from posterity.web.api import check_steps, rows_by_key
from posterity.web.guard import as_json
from posterity.web.paging import Paging
from posterity.web.queries import ChoiceSeed, EveryOption, OneKey, Options, Page
from posterity.web.routing import Router


def add_routes(router: Router) -> None:
    router.add("/streams/{name}/compare", compare, CompareOptions, EveryOption, Page, gives=openapi.COMPARED)
    router.add("/streams/{name}/choose", choose, ChooseOptions, ChoiceSeed, gives=openapi.CHOICE)
    router.add("/streams/{name}/weights", weights, ChooseOptions, gives=openapi.WEIGHTS)
    router.add("/streams/{name}/forecast", forecast, OneKey, ForecastOptions, gives=openapi.BY_KEY)
    router.add("/streams/{name}/efficacy", efficacy, EfficacyOptions, gives=openapi.BY_KEY)
    router.add("/streams/{name}/rank", rank, RankOptions, Page, gives=openapi.array(openapi.POSTERIOR))
    router.add("/streams/{name}/check", check, OneKey, CheckOptions, Page, gives=openapi.FINDINGS)
    router.add("/streams/{name}/changes", changes, OneKey, View, Page, gives=openapi.REGIME_CHANGES)


def _count_arms(stream: Stream, options: Options) -> int:
    """Refuses more than the server compares."""
    if (arms := len(options.get("arm") or rows_by_key(stream, options))) > limits.ARMS:
        raise InputError(
            f"The server compares at most {limits.ARMS} arms, not {arms:,}. Pick some with `arm`, or rank."
        )
    return arms


def compare(stream: Stream, request: Request, options: Options) -> Response:
    """Keys as arms: the chance that each is best, the differences from the control, and a verdict.

    With `every`, the answer is an array, with a comparison for each step.
    """
    paging, arms = Paging(request, options), _count_arms(stream, options)
    if "every" not in options:
        return as_json(_entry(stream.compare(**options)))
    check_steps(stream, options)
    found = stream.compare(every=str(options.pop("every")), **options)
    paging.limit = min(paging.limit, 2 * limits.ARMS // max(arms, 1))
    return paging.of(found, lambda some: list(map(_entry, some)))


def _entry(comparison: Comparison) -> dict[str, Any]:
    for done, arm in enumerate(comparison.arms):  # each is worked out once, and the time limit is looked at between
        progress.advance("Comparing", done / len(comparison.arms))
        arm.to_json()
    return comparison.to_json()


def choose(stream: Stream, request: Request, options: Options) -> Response:
    """The arm to try next, by Thompson sampling. Each request draws anew."""
    return as_json({"key": stream.choose(**options)}, 200, {"Cache-Control": "no-store"})


def weights(stream: Stream, request: Request, options: Options) -> Response:
    """The share of traffic that Thompson sampling gives each arm."""
    _count_arms(stream, options)
    return as_json([{"key": key, "weight": weight} for key, weight in stream.weights(**options).items()])


def forecast(stream: Stream, request: Request, options: Options) -> Response:
    """The chance that a trial ends in success."""
    _count_arms(stream, options)
    return as_json(stream.forecast(**options))


def efficacy(stream: Stream, request: Request, options: Options) -> Response:
    """A vaccine's efficacy, from cases and person-time."""
    _count_arms(stream, options)
    return as_json(stream.efficacy(**options))


def rank(stream: Stream, request: Request, options: Options) -> Response:
    """The highest keys, or the lowest."""
    paging = Paging(request, options, stream.model)
    searches = options.get("hdi") and options.get("by") in ("lower", "upper")
    if searches and len(rows_by_key(stream, options)) > limits.HDI_KEYS:
        raise InputError(
            f"The server ranks at most {limits.HDI_KEYS:,} keys by their shortest intervals. Leave out `hdi`."
        )
    return paging.of(stream.rank(**options), Posteriors.to_json)


def check(stream: Stream, request: Request, options: Options) -> Response:
    """What is wrong with the model; an empty array if nothing is."""
    return Paging(request, options).of(stream.check(**options), lambda some: [each.to_json() for each in some])


def changes(stream: Stream, request: Request, options: Options) -> Response:
    """When each key's parameter changed, how sure that is, and from what to what."""
    return Paging(request, options).of(stream.changes(**options), lambda some: [each.to_json() for each in some])
