"""One step of updating: prior, evidence, posterior."""

from collections.abc import Iterator, Mapping, Sequence

from posterity.models.explanation import Explanation
from posterity.render.figures import Figure, chance, clipped, clipped_all, interval, percent, width
from posterity.render.text.grid import grid
from posterity.render.text.posteriors import Columns, in_words, paragraph

_HYPOTHESES = 50


def text(step: Explanation) -> str:
    key = "" if step.key is None else f", key {step.key}"
    title = paragraph(f"{step.stream}{key}, observation {step.number:,}: {as_typed(step.observation)}")
    grids = (grid([each.strip() for each in columns], zip(*columns.values(), strict=True)) for columns in tables(step))
    return "\n\n".join(filter(None, [title, "\n".join(map(paragraph, parameters(step))), *grids]))


def as_typed(observation: Mapping[str, str]) -> str:
    """Its value, and then its other inputs by name."""
    (_, value), *others = observation.items() or [("", "")]
    return value + "".join(f", {name} {each}" for name, each in others)


def parameters(step: Explanation) -> list[str]:
    """Before the step and after it. Hypotheses have a table instead."""
    names = () if "hypotheses" in step else ("prior", "posterior")
    return [f"{name + ':':11}{in_words(step[name]) or _moments(step[name])}" for name in names]


def tables(step: Explanation) -> Iterator[Columns]:
    if "hypotheses" in step:
        yield _hypotheses(step)
    if "step" in step:
        averages = {"this step": step.step} | ({} if step.step == step.overall else {"all the data": step.overall})
        # The trailing space tells the two weights' columns apart.
        headers = [f"mean of {clipped(step.parameter, 10)}", "prior", "× weight", "+ data", "× weight ", "= posterior"]
        names = ("prior_mean", "prior_weight", "estimate", "data_weight", "posterior_mean")
        scales = [scale := width(step.credible), None, scale, None, scale]
        yield _columns(
            headers, [[name, *map(Figure, map(row.get, names), scales, strict=True)] for name, row in averages.items()]
        )
    if "credible" in step:
        rows = [["credible", interval(step.credible)]]
        if "classical" in step:
            rows.append([f"classical ({step.classical.method})", interval(step.classical)])
        yield _columns([f"{percent(step.level)} interval of {clipped(step.parameter)}", ""], rows)


def _hypotheses(step: Explanation) -> Columns:
    """In the model's own order, so that rows keep their places from step to step."""
    best = sorted(step.hypotheses, key=lambda row: -max(row.prior or 0, row.posterior or 0))[:_HYPOTHESES]
    names = {row.name for row in best}
    shown = [row for row in step.hypotheses if row.name in names]
    rows = [
        [short, *(chance(row[name]) for name in ("prior", "likelihood", "product", "posterior"))]
        for short, row in zip(clipped_all((row.name for row in shown), 28), shown, strict=True)
    ]
    total = "total" if len(rows) == len(step.hypotheses) else f"total of all {len(step.hypotheses):,}"
    headers = ["", "prior", "× likelihood", "= product", "→ posterior"]
    return _columns(headers, [*rows, [total, 1, None, Figure(step.evidence), 1]])


def _columns(headers: Sequence[str], rows: Sequence[Sequence[object]]) -> Columns:
    return dict(zip(headers, map(list, zip(*rows, strict=True)), strict=True))


def _moments(unknowns: Mapping[str, Mapping[str, float | None]]) -> str:
    return ", ".join(
        f"{name} {Figure(each['mean'], each['sd'])} ± {Figure(each['sd'])}" for name, each in unknowns.items()
    )
