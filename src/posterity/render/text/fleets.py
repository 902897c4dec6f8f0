"""Rankings, findings and changes as a terminal shows them."""

from collections.abc import Mapping
from typing import Any

from posterity.errors import counted
from posterity.models import Posteriors
from posterity.render.figures import Figure, clipped_all
from posterity.render.text.posteriors import columns_of, figures, paragraph, reasons


def ranking(found: Posteriors, options: Mapping[str, Any], settings: Mapping[str, Any]) -> str:
    if not (entries := found.to_json()):
        return "There are no observations in this view."
    lines = [paragraph(f"{found.stream}: {_ranking_title(found, options, settings)}")]
    if prior := found.extra.get("prior"):
        fit = ", ".join(f"{name} {Figure(value)}" for name, value in prior.items() if name != "kind")
        lines.append(paragraph(f"Pooled over the fleet, whose best single prior is {fit}."))
    measure = found.model.likelihood_model.size_input
    if measure in found.totals.layout:
        sizes = found.model.likelihood_model.outcome_and_size(found.totals)[1].rounded()
        heading = "weighted " * ("half_life" in options) + str(measure)
    else:
        sizes, heading = found.observations, "observations"
    columns: dict[str, list[Any]] = {
        "key": clipped_all(entry["key"] for entry in entries),
        heading: [int(size) if size % 1 == 0 else Figure(size) for size in sizes.tolist()],
        **figures([next(iter(entry["summary"].values())) for entry in entries], found.asking, ()),
    }
    return "\n\n".join(part for part in ("\n".join(lines), columns_of(columns), reasons([found])) if part)


def _ranking_title(found: Posteriors, options: Mapping[str, Any], settings: Mapping[str, Any]) -> str:
    name = next(iter(found.marginals))
    name = f"{transform}({name})" if (transform := found.asking.get("transform")) else name
    name += f" ({label})" if (label := settings.get("label")) else ""
    if "fdr" in options:
        side = "above" if "above" in found.asking else "below"
        keys = f"{counted(len(found), 'key')} with {name} {side} {found.asking.get(side)}"
        return f"{keys}, at a false discovery rate of {options['fdr']}"
    lowest, by = bool(options.get("lowest")), options.get("by", "mean")
    title = f"the {'lowest' if lowest else 'highest'} {name}, by {by}"
    if (lower_is_better := settings.get("lower_is_better")) is None or transform or by == "p_below":
        return title
    return f"{title}: the {'best' if lowest == lower_is_better else 'worst'} first"
