"""Comparisons and forecasts as a terminal shows them."""

from collections.abc import Mapping, Sequence
from typing import Any

from posterity.analysis.comparison import Comparison
from posterity.analysis.results import Efficacy, Forecast, Simulation
from posterity.core.clock import zone
from posterity.errors import counted
from posterity.options.decisions import VaccineOptions
from posterity.options.summary import LEVEL
from posterity.render.figures import Figure, bar, chance, clipped, clipped_all, clipped_apart, interval, percent, width
from posterity.render.text.grid import grid
from posterity.render.text.posteriors import columns_of, paragraph

_FEW = 5  # arms that each get a column in a trajectory
_CONTRASTS = 30


def _joined(*parts: str) -> str:
    return "\n\n".join(part for part in parts if part)


def _sizes(name: str, sizes: Sequence[float]) -> dict[str, list[Any]]:
    return {name: [int(size) if size % 1 == 0 else Figure(size) for size in sizes]}


def comparison(found: Comparison) -> str:
    against = columns_of(contrast_columns(found), ())
    if (unshown := len(found.arms) - 1 - _CONTRASTS) > 0:
        against += f"\n... and {counted(unshown, 'other')}; --format csv or json has them all."
    notes = map(paragraph, [*found.notes, found.verdict.reason])
    return _joined(paragraph(comparison_title(found)), columns_of(arm_columns(found)), against, *notes)


def comparison_title(found: Comparison) -> str:
    posteriors, better = found.experiment.found, "lower" if found.rule.sign < 0 else "higher"
    where = f"{better} is better" if found.rule.directed else '"best" means highest'
    return f"{posteriors.stream}: {posteriors.model.kind}; {found.label or found.parameter}, where {where}"


def arm_columns(found: Comparison) -> dict[str, list[Any]]:
    arms, short, events = found.arms, clipped_apart(found.experiment.keys), found.experiment.found.events
    means = [arm.mean for arm in arms if arm.mean is not None] or [0]
    return {
        "arm": [short[arm.key] for arm in arms],
        **_sizes(found.measure, found.sizes),
        **({} if events is None else _sizes("events", events.tolist())),
        "mean": [Figure(arm.mean, 10 * (max(means) - min(means))) for arm in arms],
        "P(best)": [chance(arm.p_best) for arm in arms],
        "expected loss": [Figure(arm.expected_loss) for arm in arms],
    }


def contrast_columns(found: Comparison) -> dict[str, list[Any]]:
    """The arms against the control; of many, those likeliest to be best."""
    keys, others = found.experiment.keys, [arm for arm in found.arms if arm.key != found.control]
    leading, short, rows = sorted(others, key=lambda arm: -arm.p_best)[:_CONTRASTS], clipped_apart(keys), []
    for arm in filter(leading.__contains__, others):
        for name, each in ("difference", arm.difference), ("ratio", arm.ratio):
            if each is not None:
                first = [short[arm.key], chance(arm.p_beats_control)] if name == "difference" else [None, None]
                rows.append([*first, name, Figure(each.median, 10 * (width(each) or 0)), interval(each)])
    control = clipped_apart(keys, 16)[found.control]
    headers = [f"against {control}", "P(beats)", "", "median", f"{percent(found.level)} interval"]
    return dict(zip(headers, map(list, zip(*rows, strict=True)), strict=True))


def course(steps: Sequence[Comparison], timezone: str) -> str:
    if not steps:
        return "There are no observations in this view."
    local, last = zone(timezone), steps[-1]
    columns: dict[str, list[Any]] = {
        f"time ({timezone})": [step.time and f"{step.time.astimezone(local):%Y-%m-%d %H:%M}" for step in steps],
    }
    if len(set(*columns.values())) < len(steps):  # the times alone don't tell the steps apart
        columns["number"] = [step.number for step in steps]
    leading = sorted(last.arms, key=lambda arm: -arm.p_best)[:_FEW]
    short = clipped_apart(last.experiment.keys, 16)
    for arm in filter(leading.__contains__, last.arms):
        columns[f"P({short[arm.key]} best)"] = [chance(step[arm.key].p_best) for step in steps]
    columns["verdict"] = [f"{step.verdict.decision} {short.get(step.verdict.winner, '')}" for step in steps]
    table = columns_of(columns, ())
    if len(last.arms) > _FEW:
        table += f"\n... and {counted(len(last.arms) - _FEW, 'other arm')}; --format csv or json has them all."
    if last.as_believed:
        title = "As believed: each step is what the store held then."
    else:
        title = "As corrected: each step is from today's rows. --as-believed shows what was said at the time."
    return _joined(paragraph(title), table, *map(paragraph, [*last.notes, last.verdict.reason]))


def weights(found: Mapping[str, float]) -> str:
    short = clipped_apart(found)
    return grid(["arm", "weight", ""], [(short[key], chance(share), bar(share)) for key, share in found.items()])


def forecast(found: Sequence[Forecast]) -> str:
    short = clipped_apart(each.key for each in found)
    rows = [(short[each.key], chance(each.p_success), Figure(each.error) if each.runs else None) for each in found]
    return grid(["key", "P(success)", "simulation error"], rows)


def efficacy(found: Sequence[Efficacy], options: VaccineOptions) -> str:
    columns: dict[str, list[Any]] = {
        "arm": clipped_all(each.key for each in found),
        "cases": [f"{each.cases:g} against {each.control_cases:g}" for each in found],
        "efficacy": [Figure(each.efficacy.median) for each in found],
        f"{percent(options.get('level') or LEVEL)} interval": [interval(each.efficacy) for each in found],
        f"P(> {options.get('above', 0)})": [chance(each.efficacy.p_above) for each in found],
    }
    return _joined(paragraph(f"Against {found[0].control}; the efficacy shown is the median."), columns_of(columns))


def simulation(found: Simulation) -> str:
    rows = [
        (f"{each.outcome} {clipped(each.winner) or ''}", Figure(each.probability), Figure(round(each.error, 4)))
        for each in found.outcomes
    ]
    size = f"Expected size, all arms together: {found.expected_size:,.1f} ± {found.expected_size_error:,.1f}."
    runs = f"{counted(found.runs, 'run')}, seed {found.seed}; errors are standard errors of the simulation."
    return _joined(grid(["outcome", "probability", "error"], rows), f"{size}\n{runs}")
