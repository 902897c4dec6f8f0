"""Posteriors as a terminal shows them."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from textwrap import fill
from typing import Any

import numpy as np

from posterity.errors import counted, printable
from posterity.models import Posteriors
from posterity.models.distributions import Discrete, transformed
from posterity.models.replays import Replays
from posterity.models.summaries import read_level
from posterity.render.figures import (
    Figure,
    bar,
    chance,
    clipped,
    clipped_all,
    clipped_apart,
    heights,
    interval,
    percent,
    width,
)
from posterity.render.text.grid import grid

_FEW = 6  # keys that each get a picture
_BARS = 25
_ROWS = 200
_CELLS = 44
_REST = "--format csv or json has them all."

Entry = Mapping[str, Any]
Columns = dict[str, list[Any]]


def table(found: Posteriors | Replays) -> str:
    """Of some keys, a history or a replay."""
    groups = found.groups if isinstance(found, Replays) else [found]
    if not len(groups[0]):
        return "There are no observations in this view."
    one = _keys if groups[0].numbers is None else _history
    parts = _side_by_side(groups) if len(groups) > 1 else one(groups[0])
    return "\n\n".join(part for part in parts if part)


def paragraph(text: str) -> str:
    return fill(printable(text), 80, break_on_hyphens=False)


def columns_of(columns: Columns, spares: Sequence[str] = ("median", "sd", "time (UTC)", "observations")) -> str:
    """Leaving out the columns that matter least, until it fits 80; failing that, as one table under another."""
    for spare in (None, *spares):
        columns = {name: cells for name, cells in columns.items() if name != spare}
        text = grid(list(columns), zip(*columns.values(), strict=True))
        if max(map(len, text.split("\n"))) <= 80:
            return text
    labels = [name for at, name in enumerate(columns) if not at or name in ("key", "model", "number", "")]
    rest = [name for name in columns if name not in labels]
    if len(rest) < 2:
        return text
    halves = rest[: len(rest) // 2], rest[len(rest) // 2 :]
    return "\n\n".join(columns_of({name: columns[name] for name in (*labels, *half)}, ()) for half in halves)


def bars(title: str, chances: Mapping[str, float | None]) -> str:
    """A bar for each, or for the most probable if there are many."""
    shown = set(sorted(chances, key=lambda name: -(chances[name] or 0))[:_BARS])
    short = clipped_apart(shown, 32)
    rows = [(short[name], chance(p), bar(p)) for name, p in chances.items() if name in shown]
    rest = sum(p or 0 for name, p in chances.items() if name not in shown)
    others = [(f"{len(chances) - len(shown):,} others", chance(rest), bar(rest))] * (len(chances) > len(shown))
    return grid([title, "probability", ""], rows + others)


def figures(summaries: Sequence[Entry], asking: Mapping[str, Any], spread: Sequence[str] = ("sd",)) -> Columns:
    """A column for each figure of some summaries."""
    names = [name for name in ("mean", *spread, "mode") if name in summaries[0]]
    columns: Columns = {name: [Figure(each[name], width(each)) for each in summaries] for name in names}
    kind = "HDI" if asking.get("hdi") else "interval"
    columns[f"{percent(read_level(asking.get('level')))} {kind}"] = [interval(each) for each in summaries]
    for name, sign in {"above": ">", "below": "<"}.items():
        if f"p_{name}" in summaries[0]:
            cells = [chance(each[f"p_{name}"]) if f"p_{name}" in each else None for each in summaries]
            columns[f"P({sign} {asking[name]:.10g})"] = cells
    return columns


def in_words(parameters: Entry) -> str:
    """Those that are plain numbers."""
    plain = {name: value for name, value in parameters.items() if not isinstance(value, dict | list)}
    shown = [f"{name} {'undefined' if value is None else f'{value:.10g}'}" for name, value in plain.items()]
    if "weights" in parameters.keys() - plain.keys():
        shown.append("weights " + " : ".join(str(chance(each)) for each in parameters["weights"]))
    return ", ".join(shown[:12]) + ", ..." * (len(shown) > 12)


def _main(many: Posteriors) -> str:
    name, transform = next(iter(many.marginals)), many.asking.get("transform")
    return f"{transform}({name})" if transform else name


def _answers(many: Posteriors, entries: Sequence[Entry], spread: Sequence[str] = ("sd",)) -> Columns:
    """Each entry's main parameter, or its hypotheses, on one line."""
    if many.marginals:
        return figures([next(iter(entry["summary"].values())) for entry in entries], many.asking, spread)
    beliefs = [entry["parameters"] for entry in entries]
    if sum(max(len(name) + 5, 10) for name in beliefs[0]) <= 50 and all(
        each.keys() == beliefs[0].keys() for each in beliefs
    ):
        return {f"P({name})": [chance(each[name]) for each in beliefs] for name in beliefs[0]}
    best = [max(each.items(), key=lambda pair: pair[1] or 0) for each in beliefs]
    return {
        "most probable": [clipped(name) for name, _ in best],
        "probability": [chance(p) for _, p in best],
    }


def _keys(many: Posteriors) -> list[str]:
    shown = many[:_ROWS]
    entries, alone = shown.to_json(), len(many) == 1
    first, keys = entries[0], clipped_all(entry["key"] for entry in entries)
    whose = ", ".join(filter(None, [many.stream, f"key {keys[0]}" if alone and keys[0] else None]))
    title = f"{whose}: {many.model.kind}" if whose else many.model.kind
    facts = [counted(first["observations"], "observation") if alone else counted(len(many), "key")]
    if alone and "events" in first:
        facts.append(f"{Figure(first['events'])} event{'' if first['events'] == 1 else 's'}")
    facts += [f"commit {first['commit']}"] * bool(first["commit"])
    if alone and first["log_evidence"] is not None:
        facts.append(f"log evidence {Figure(first['log_evidence'], 1)}")
    parts = [paragraph(", ".join([title, *facts]))]
    if not shown.marginals and len(many) <= _FEW:
        for entry in entries:
            heading = printable(f"{entry['key']}: {counted(entry['observations'], 'observation')}") + "\n"
            parts += [("" if alone else heading) + bars("hypothesis", entry["parameters"]), regime(entry)]
        return [*parts, units_left_out(many)]
    if alone:
        parts[0] += f"\n{paragraph(words)}" if (words := in_words(first["parameters"])) else ""
        parts += [columns_of(parameter_columns(shown, first)), regime(first)]
    else:
        parts[0] += printable(f"; {_main(shown)}") if shown.marginals else ""
        parts.append(columns_of(key_columns(shown, entries)))
    if len(many) > _ROWS:
        parts.append(f"... and {counted(len(many) - _ROWS, 'more key')}. {_REST}")
    if len(many) <= _FEW:
        parts.append(_densities([shown], [_main(shown)] if alone else keys))
    return [*parts, units_left_out(many), reasons([shown])]


def parameter_columns(one: Posteriors, entry: Entry) -> Columns:
    """A row for each of one key's unknowns."""
    names, summaries = [_main(one), *list(entry["summary"])[1:]], list(entry["summary"].values())
    return {"": list(clipped_all(names)), **figures(summaries, one.asking, ("sd", "median"))}


def key_columns(many: Posteriors, entries: Sequence[Entry]) -> Columns:
    """A row for each key."""
    return {
        "key": clipped_all(entry["key"] for entry in entries),
        "observations": [entry["observations"] for entry in entries],
        **_counts(entries),
        **_answers(many, entries),
        **_regimes(entries),
    }


def _since(change: Entry) -> str | None:
    if isinstance(since := change["since"], str):
        return f"{datetime.fromisoformat(since):%A %Y-%m-%d %H:%M} UTC"
    return f"observation {since:,}" if since else None


def regime(entry: Entry) -> str:
    """What a changepoint model says of the present regime."""
    if not (change := entry.get("change")) or not (since := _since(change)):
        return ""
    said = f"The chance of a change so far is {chance(change['probability'])}. "
    said += f"The present regime most likely began {'on' if isinstance(change['since'], str) else 'with'} {since}."
    if change["pruned"] >= 1e-6:
        said += f" Pruning moved {100 * change['pruned']:.2g}% of the weight to nearby starts."
    return paragraph(said)


def _counts(entries: Sequence[Entry]) -> Columns:
    """Events beside observations, and units that are left out."""
    columns = {name: [entry.get(name) for entry in entries] for name in ("pending", "crossed")}
    events = {"events": [Figure(entry["events"]) for entry in entries]} if "events" in entries[0] else {}
    return events | {name: cells for name, cells in columns.items() if any(cells)}


def _regimes(entries: Sequence[Entry]) -> Columns:
    changes = [entry["change"] for entry in entries if "change" in entry]
    chances = [chance(each["probability"]) for each in changes]
    return {"P(change)": chances, "regime since": list(map(_since, changes))} if changes else {}


def units_left_out(many: Posteriors) -> str:
    """What a stream of events has not counted, and why."""
    names = "pending", "crossed", "keyless", "too_early"
    pending, crossed, keyless, early = (int(np.sum(many.extra.get(name, 0))) for name in names)
    reasons = {
        f"{counted(pending, 'unit')} pending, whose window is still open": pending,
        f"{counted(crossed, 'unit')} crossed, seen under two keys": crossed,
        f"{counted(keyless, 'unit')} never seen with a key": keyless,
        f"{counted(early, 'event')} that came before the unit's start": early,
    }
    said = "; ".join(text for text, count in reasons.items() if count)
    return paragraph(f"Not counted: {said}.") if said else ""


def reasons(groups: Sequence[Posteriors]) -> str:
    return undefined(reason for many in groups for reason in many.why_undefined())


def undefined(reasons: Iterable[str]) -> str:
    return "\n".join(paragraph(f"Undefined: {reason}.") for reason in dict.fromkeys(reasons))


@np.errstate(all="ignore")
def _densities(groups: Sequence[Posteriors], labels: Sequence[str | None]) -> str:
    """On one axis. Each cell's height is its probability, so a spike or a grid's point is never missed."""
    each = [many.marginal() for many in groups]
    if transform := groups[0].asking.get("transform"):
        each = [transformed(one, transform) for one in each]
    if len(labels) == 1 and isinstance(grid_ := each[0], Discrete) and len(grid_.points) <= _BARS:
        return bars(
            labels[0] or "",
            dict(zip((f"{x:.10g}" for x in grid_.points), grid_.probabilities[0].tolist(), strict=True)),
        )
    lows, highs, near, far = (np.concatenate([one.ppf(q) for one in each]) for q in (0.002, 0.998, 0.25, 0.75))
    low = np.fmin.reduce(np.maximum(lows, near - 5 * (far - near)))  # a heavy tail would leave no room for the body
    high = np.fmax.reduce(np.minimum(highs, far + 5 * (far - near)))
    if not 0 < high - low < np.inf:
        return ""
    edges = np.linspace(low, high, _CELLS + 1)[:, None]
    masses = np.concatenate([np.diff(np.vstack([one.below(edges[:1]), one.cdf(edges[1:])]), axis=0).T for one in each])
    ends = [str(Figure(float(end), float(10 * (high - low)))) for end in (low, high)]
    rows = [(label or "-", heights(mass / mass.max())) for label, mass in zip(labels, masses, strict=True)]
    axis = ends[0] + ends[1].rjust(_CELLS - len(ends[0]))
    return grid(["", ""], [*rows, ("", axis)]).partition("\n")[2]


def _history(many: Posteriors) -> list[str]:
    size, edge = len(many), 20
    shown = many if size <= _ROWS else many.take(np.r_[:edge, size - edge : size])
    entries = shown.to_json()
    columns = {
        "number": [entry["number"] for entry in entries],
        "time (UTC)": [entry["time"][:16].replace("T", " ") for entry in entries],
        "key": clipped_all((entry["key"] for entry in entries), 16),
    }
    lines = columns_of(columns | _counts(entries) | _answers(shown, entries)).split("\n")
    if size > _ROWS:
        lines.insert(edge + 1, f"... {size - 2 * edge:,} more rows. --every thins them; {_REST}")
    title = f"{many.stream}: {many.model.kind}" + (f"; {_main(shown)}" if shown.marginals else "")
    return [paragraph(title), "\n".join(lines), _sparklines(many), reasons([shown])]


def _sparklines(many: Posteriors) -> str:
    """The median through time, for each of a few keys; or the chance of the hypothesis that ends most probable."""
    keys, lines = np.asarray(many.keys, object), {}
    if len(names := dict.fromkeys(many.keys)) > _FEW:
        return ""
    for key in names:
        rows = np.flatnonzero(keys == key)
        some = many.take(rows[np.linspace(0, len(rows) - 1, min(len(rows), _CELLS - 8)).round().astype(int)])
        if some.marginals:
            name, values = "median", next(iter(some.summary.values()))["median"]
        else:
            name = str(some[-1].mode)
            values = some.parameters[name]
        lines[f"{key} {name}" if key else name] = np.where(np.isfinite(values), values, np.nan)
    every = np.concatenate(list(lines.values()))
    low, span = np.fmin.reduce(every), np.fmax.reduce(every) - np.fmin.reduce(every)
    if len(every) < 2 or np.isnan(span):
        return ""
    short = clipped_apart(lines, 20)
    cells = [
        (short[name], heights((values - low) / (span or 1), 1), Figure(values[-1], float(span)))
        for name, values in lines.items()
    ]
    return grid(["", "", ""], cells).partition("\n")[2]


def _side_by_side(groups: Sequence[Posteriors]) -> list[str]:
    """Each key under each model. Models whose answers are of different sorts get a table each."""
    shown = [many[: max(_ROWS // len(groups), 1)] for many in groups]
    parts = ["\n".join(paragraph(f"model {at}: {many.model}") for at, many in enumerate(groups, 1))]
    sorts: dict[str, list[tuple[int, int, Entry]]] = {}
    for at, many in enumerate(shown, 1):
        rows = sorts.setdefault(_main(many) if many.marginals else "", [])
        rows += [(position, at, entry) for position, entry in enumerate(many.to_json())]
    for name, rows in sorts.items():
        _, models, entries = zip(*sorted(rows, key=lambda row: row[:2]), strict=True)
        columns: Columns = {"key": clipped_all((entry["key"] for entry in entries), 16), "model": list(models)}
        columns |= _answers(shown[models[0] - 1], entries)
        columns["Bayes factor"] = [_factor(entry) for entry in entries]
        parts.append((printable(name) + ":\n") * (len(sorts) > 1 and bool(name)) + columns_of(columns))
    if len(groups[0]) > len(shown[0]):
        parts.append(f"... and {counted(len(groups[0]) - len(shown[0]), 'more key')}. {_REST}")
    if len(sorts) == 1 and "" not in sorts and len(groups[0]) == 1:
        parts.append(_densities(shown, [f"model {at}" for at in range(1, len(groups) + 1)]))
    note = "Bayes factors are against model 1."
    if any(entry["log_bayes_factor"] is None for rows in sorts.values() for *_, entry in rows):
        note += " They need two proper priors, and both models to be of counts or both of measurements."
    return [*parts, paragraph(note), reasons(shown)]


def _factor(entry: Entry) -> Figure:
    figure = Figure(entry["bayes_factor"])
    if entry["log_bayes_factor"] is not None and not entry["bayes_factor"]:  # past the range of a float
        figure.text = f"exp({Figure(entry['log_bayes_factor'])})"
    return figure
