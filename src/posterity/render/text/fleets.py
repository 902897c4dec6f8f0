"""Rankings, findings and changes as a terminal shows them."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, time
from itertools import groupby
from typing import Any

import numpy as np

from posterity.analysis.changes.report import RegimeChange
from posterity.analysis.check.findings import Finding
from posterity.core.clock import zone
from posterity.core.types import Floats
from posterity.errors import counted, printable
from posterity.models import Posteriors
from posterity.render.figures import Figure, clipped_all
from posterity.render.text.posteriors import Columns, columns_of, figures, paragraph, reasons

NOTHING_FOUND, NO_CHANGE = "Nothing was found against the model.", "No change was found."
_SHOWN = 10  # findings of one test


def ranking(found: Posteriors, options: Mapping[str, Any], label: str | None, lower_is_better: bool | None) -> str:
    if not len(found):
        return "No key is listed." if "fdr" in options else "There are no observations in this view."
    lines = [f"{found.stream}: {ranking_title(found, options, label, lower_is_better)}", pooling(found)]
    heading, table = "\n".join(map(paragraph, filter(None, lines))), columns_of(ranking_columns(found, options))
    return "\n\n".join(filter(None, (heading, table, reasons([found]))))


def pooling(found: Posteriors) -> str | None:
    if not (prior := found.extra.get("prior")):
        return None
    fit = ", ".join(f"{name} {Figure(value)}" for name, value in prior.items() if name != "kind")
    return f"Pooled over the fleet, whose best single prior is {fit}."


def sizes(found: Posteriors) -> tuple[str, Floats]:
    """What the keys' data are measured in (trials, exposure or observations), and each key's amount."""
    family = found.model.likelihood_model
    if family.size_input in found.totals.layout:
        return str(family.size_input), family.outcome_and_size(found.totals)[1].rounded()
    return "observations", found.observations.astype(float)


def as_counts(amounts: Floats) -> list[int | Figure]:
    return [int(each) if each % 1 == 0 else Figure(each) for each in amounts.tolist()]


def ranking_columns(found: Posteriors, options: Mapping[str, Any]) -> Columns:
    entries, (measure, amounts) = found.to_json(), sizes(found)
    heading = "weighted " * ("half_life" in options and measure != "observations") + measure
    summaries = [next(iter(entry["summary"].values())) for entry in entries]
    heavy = any(each["mean"] is None and each["median"] is not None for each in summaries)
    return {
        "key": clipped_all(entry["key"] for entry in entries),
        heading: as_counts(amounts),
        **figures(summaries, found.asking, ["median"] * heavy),
    }


def ranking_title(
    found: Posteriors, options: Mapping[str, Any], label: str | None, lower_is_better: bool | None
) -> str:
    name = next(iter(found.marginals))
    name = f"{transform}({name})" if (transform := found.asking.get("transform")) else name
    name += f" ({label})" if label else ""
    if "fdr" in options:
        side = "above" if "above" in found.asking else "below"
        keys = f"{counted(len(found), 'key')} with {name} {side} {found.asking.get(side)}"
        return f"{keys}, at a false discovery rate of {options['fdr']}"
    lowest, by = bool(options.get("lowest")), options.get("by", "mean")
    if by == "mean" and found.basis and not np.isfinite(found.mean[found.defined]).all():
        by = "median"
    title = f"the {'lowest' if lowest else 'highest'} {name}, by {by}"
    if lower_is_better is None or transform or by == "p_below":
        return title
    return f"{title}: the {'best' if lowest == lower_is_better else 'worst'} first"


def findings(found: Sequence[Finding]) -> str:
    blocks = (
        "\n".join([*map(paragraph, said), *(f"  {printable(command)}" for command in advice)])
        for said, advice in findings_by_test(found)
    )
    return "\n\n".join(blocks) or NOTHING_FOUND


def findings_by_test(found: Sequence[Finding]) -> Iterator[tuple[list[str], list[str]]]:
    """What each test found, and the commands that it advises."""
    for test, group in groupby(found, lambda each: each.test):
        shown = (own := list(group))[:_SHOWN]
        said = [
            f"{test}{'' if key is None else f' in {key}'} ({_p(each.p_value)}): {each.finding}"
            for key, each in zip(clipped_all(each.key for each in shown), shown, strict=True)
        ]
        if len(own) > _SHOWN:
            said.append(f"... and {counted(len(own) - _SHOWN, 'other key')}; --format csv or json has them all.")
        yield said, list(dict.fromkeys(each.advice for each in shown if each.advice))


def _p(p_value: float) -> str:
    return "p < 1e-12" if p_value < 1e-12 else f"p = {p_value:.1g}"


def changes(found: Sequence[RegimeChange], timezone: str) -> str:
    if not found:
        return NO_CHANGE
    columns = change_columns(found, timezone)
    return columns_of(columns, ("parameter",) if len(set(columns["parameter"])) == 1 else ())


def change_columns(found: Sequence[RegimeChange], timezone: str) -> Columns:
    local = zone(timezone)
    daily = all(each.time.astimezone(local).time() == time() for each in found)
    timed = isinstance(found[0].earliest, datetime)

    def when(place: datetime | int, date: str = "%Y-%m-%d" if daily else "%m-%d") -> str:
        if isinstance(place, int):
            return f"{place:,}"
        return place.astimezone(local).strftime(date if daily else f"{date} %H:%M")

    gaps = [abs((each.after or 0) - (each.before or 0)) * 10 for each in found]
    return {
        "key": clipped_all(each.key for each in found),
        f"from ({timezone})" if timed else "from observation": [
            when(each.time if timed else each.number, "%a %Y-%m-%d") for each in found
        ],
        "parameter": clipped_all(each.parameter for each in found),
        "before": [Figure(each.before, gap) for each, gap in zip(found, gaps, strict=True)],
        "after": [Figure(each.after, gap) for each, gap in zip(found, gaps, strict=True)],
        "earliest": [when(each.earliest) for each in found],
        "latest": [when(each.latest) for each in found],
        "chance": [Figure(round(each.probability, 2)) for each in found],
    }
