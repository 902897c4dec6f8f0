"""The sentences that head a page, and the tables that only a page has room for."""

from collections.abc import Mapping

import numpy as np

from posterity.errors import counted, printable
from posterity.models import Posterior, Posteriors
from posterity.models.distributions.base import quiet
from posterity.models.summaries import read_level
from posterity.render.figures import Figure, chance, clipped_all, interval, percent, width
from posterity.render.text import fleets, posteriors
from posterity.render.text.posteriors import Columns

MOST_ROWS = 200
"""Of a table of keys, hypotheses or parameters."""


def amount(found: Posteriors, measure: str, size: float, units: bool) -> str:
    """How much data there is, as `compare` counts it: 82,229 trials, and not the 42 rows that held them."""
    count = int(found.observations.sum(dtype=float))
    said = counted(count, "unit" if units else "observation")
    if measure == "trials" and size != count:
        return counted(int(size), "trial") if size % 1 == 0 else f"{_size(size)} weighted trials"
    if measure == "exposure" and size != count:
        return f"{said} over an exposure of {_size(size)}"
    if found.events is not None:
        return f"{said} with {_size(events := float(found.events.sum()))} event{'' if events == 1 else 's'}"
    return said


def _size(size: float) -> str:
    return f"{size:,.0f}" if 1000 <= size < 1e15 else str(Figure(size))


def estimate(one: Posterior, parameter: str | None = None, label: str | None = None) -> str:
    """What one posterior says, to follow a comma."""
    if one.undefined:
        return f"nothing can be said yet: {one.undefined}."
    if parameter is None and (found := shares(one)):
        return _leader(found, "category" if one.summary else "hypothesis")
    main = next(iter(one.summary))
    name, summary = printable(parameter or main), one.summary[parameter or main]
    centre, what = summary["median"] if summary["mean"] is None else summary["mean"], name
    ends: Mapping[str, float | None] = {end: summary[end] for end in ("lower", "upper")}
    if parameter in (None, main):
        if converted := _in_data_units(one.many):
            what, (ends,) = converted
            centre = ends["median"]
        what = f"{printable(label)} ({what})" if label else what
    lower, upper = (Figure(ends[end], width(ends)) for end in ("lower", "upper"))
    said = f"{what} is about {Figure(centre, 10 * (width(ends) or 0))}, "
    said += f"with a {percent(read_level(one.asking.get('level')))} chance of lying between {lower} and {upper}."
    for side in ("above", "below"):
        if f"p_{side}" in summary:
            said += f" The chance that {name} is {side} {one.asking[side]:.10g} is {chance(summary[f'p_{side}'])}."
    return said


def shares(one: Posterior) -> dict[str, float]:
    """The probability of each hypothesis, or the mean share of each category; nothing for other models."""
    if not one.summary:
        return {name: share or 0 for name, share in one.parameters.items()}
    if one.full_model.columns[0].kind != "label":
        return {}
    return {name: each["mean"] or 0 for name, each in one.summary.items()}


def _leader(found: Mapping[str, float], noun: str) -> str:
    name = max(found, key=found.__getitem__)
    if list(found.values()).count(found[name]) > 1:
        return f"no {noun} leads alone: the highest probability, {chance(found[name])}, is shared."
    return f"the most probable {noun} is {printable(name)}, with probability {chance(found[name])}."


@quiet
def _in_data_units(many: Posteriors) -> tuple[str, list[dict[str, float]]] | None:
    """Where the main parameter is a logarithm or a hazard: what it is to a user, and each key's quantiles of that."""
    convert, probe = many.model.likelihood_model.in_data_units, np.array([2.0])
    what, converted = convert(probe)
    if what is None or converted[0] == probe[0] or not many.marginals:
        return None
    lower, upper = many.interval(read_level(many.asking.get("level")))
    ordered = np.sort(convert(np.array([lower, many.median, upper]))[1], axis=0)
    return what, [dict(zip(("lower", "median", "upper"), each, strict=True)) for each in ordered.T.tolist()]


def data_unit_columns(many: Posteriors) -> Columns:
    if not (converted := _in_data_units(many)):
        return {}
    what, ends = converted
    return {
        what: [Figure(each["median"], 10 * (width(each) or 0)) for each in ends],
        "its interval": [interval(each) for each in ends],
    }


def key_columns(many: Posteriors, parameter: str | None) -> Columns:
    """`show`'s table of keys, with their trials or exposure."""
    entries, (measure, sizes) = many.to_json(), fleets.sizes(many)
    columns = posteriors.key_columns(many, entries)
    if (sizes != many.observations).any():
        columns = {"key": [], "observations": [], measure: fleets.as_counts(sizes)} | columns
    if parameter not in (None, next(iter(many.marginals), None)):
        columns = {name: cells for name, cells in columns.items() if name in ("key", "observations", measure, "events")}
        return columns | posteriors.figures([entry["summary"][parameter] for entry in entries], many.asking)
    return columns | data_unit_columns(many)


def own_columns(one: Posterior) -> tuple[Columns, int]:
    """One key's parameters or hypotheses, in the model's own order; and how many more there is no room for."""
    if one.summary:
        columns = posteriors.parameter_columns(one.many, one.to_json())
        return {name: cells[:MOST_ROWS] for name, cells in columns.items()}, max(len(one.summary) - MOST_ROWS, 0)
    found = shares(one)
    likeliest = set(sorted(found, key=lambda name: -found[name])[:MOST_ROWS])
    names = [name for name in found if name in likeliest]
    columns = {"hypothesis": list(clipped_all(names)), "probability": [chance(found[name]) for name in names]}
    return columns, len(found) - len(names)
