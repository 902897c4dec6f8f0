"""Rankings, findings and changes as a terminal shows them."""

from collections.abc import Mapping, Sequence
from datetime import datetime, time
from itertools import groupby
from typing import Any

from posterity.analysis.changes.report import RegimeChange
from posterity.analysis.check.findings import Finding
from posterity.core.clock import zone
from posterity.errors import counted, printable
from posterity.models import Posteriors
from posterity.render.figures import Figure, clipped, clipped_all
from posterity.render.text.posteriors import columns_of, figures, paragraph, reasons

_SHOWN = 10  # findings of one test


def ranking(found: Posteriors, options: Mapping[str, Any], label: str | None, lower_is_better: bool | None) -> str:
    if not (entries := found.to_json()):
        return "There are no observations in this view."
    lines = [paragraph(f"{found.stream}: {_ranking_title(found, options, label, lower_is_better)}")]
    if prior := found.extra.get("prior"):
        fit = ", ".join(f"{name} {Figure(value)}" for name, value in prior.items() if name != "kind")
        lines.append(paragraph(f"Pooled over the fleet, whose best single prior is {fit}."))
    measure = found.model.likelihood_model.size_input
    if measure in found.totals.layout:
        sizes = found.model.likelihood_model.outcome_and_size(found.totals)[1].rounded()
        heading = "weighted " * ("half_life" in options) + str(measure)
    else:
        sizes, heading = found.observations, "observations"
    summaries = [next(iter(entry["summary"].values())) for entry in entries]
    heavy = any(each["mean"] is None and each["median"] is not None for each in summaries)
    columns: dict[str, list[Any]] = {
        "key": clipped_all(entry["key"] for entry in entries),
        heading: [int(size) if size % 1 == 0 else Figure(size) for size in sizes.tolist()],
        **figures(summaries, found.asking, ["median"] * heavy),
    }
    return "\n\n".join(part for part in ("\n".join(lines), columns_of(columns), reasons([found])) if part)


def _ranking_title(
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
    title = f"the {'lowest' if lowest else 'highest'} {name}, by {by}"
    if lower_is_better is None or transform or by == "p_below":
        return title
    return f"{title}: the {'best' if lowest == lower_is_better else 'worst'} first"


def findings(found: Sequence[Finding]) -> str:
    if not found:
        return "Nothing was found against the model."
    blocks = []
    for test, group in groupby(found, lambda each: each.test):
        own = list(group)
        lines = [
            paragraph(
                f"{test}{'' if each.key is None else f' in {clipped(each.key)}'} ({_p(each.p_value)}): {each.finding}"
            )
            for each in own[:_SHOWN]
        ]
        if len(own) > _SHOWN:
            lines.append(f"... and {counted(len(own) - _SHOWN, 'other key')}; --format csv or json has them all.")
        lines += [f"  {printable(advice)}" for advice in dict.fromkeys(each.advice for each in own[:_SHOWN]) if advice]
        blocks.append("\n".join(lines))
    return "\n\n".join(blocks)


def _p(p_value: float) -> str:
    return "p < 1e-12" if p_value < 1e-12 else f"p = {p_value:.1g}"


def changes(found: Sequence[RegimeChange], timezone: str) -> str:
    if not found:
        return "No change was found."
    local = zone(timezone)
    daily = all(each.time.astimezone(local).time() == time() for each in found)
    timed = isinstance(found[0].earliest, datetime)

    def when(place: datetime | int, date: str = "%Y-%m-%d" if daily else "%m-%d") -> str:
        if isinstance(place, int):
            return f"{place:,}"
        return place.astimezone(local).strftime(date if daily else f"{date} %H:%M")

    gaps = [abs((each.after or 0) - (each.before or 0)) * 10 for each in found]
    columns: dict[str, list[Any]] = {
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
    return columns_of(columns, ("parameter",) if len(set(columns["parameter"])) == 1 else ())
