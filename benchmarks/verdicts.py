"""How often the default verdict names a false winner, and its power. Seeded, and not timed.

`python benchmarks/verdicts.py [TABLE...]` prints the tables of docs/ab-tests.md: textbook, power, rows, drifting.
"""

import sys
from collections.abc import Callable

import numpy as np
from scipy import stats

import posterity as po
from posterity.analysis.cells import Cells, RowSquares
from posterity.analysis.diagnostics import Diagnostics, PeriodTables
from posterity.analysis.experiment import Experiment
from posterity.analysis.verdict import Rule
from posterity.core.rows import Rows
from posterity.core.totals import Totals, starts_of

RUNS = 10_000
SLOW_RUNS = 400
DAYS = 28

Test = tuple[str, np.ndarray, np.ndarray, dict[str, np.ndarray]]
"""A model, and each row's day, arm and inputs."""


def named(winner: str | None = None, **options: object) -> tuple[float, float]:
    """The share of `simulate`'s tests that name this winner, or any; and their mean size."""
    found = po.simulate(runs=RUNS, **options)
    wins = [each for each in found.outcomes if each.winner and winner in (None, each.winner)]
    return sum(each.probability for each in wins), found.expected_size


def read_daily(test: Test) -> tuple[int | None, bool]:
    """The first winner that `compare --every day` would name, and whether it would ever deny a verdict."""
    spec, days, arms, inputs = test
    model, order = po.models.from_spec(spec), np.lexsort((days, arms))
    days, arms = days[order], arms[order]
    rows = model.rows_of({name: cells[order] for name, cells in inputs.items()}, {})
    starts = starts_of(arms, days)
    squares = RowSquares(family=model)
    cells = Cells.of(squares, squares.total(rows, starts), days[starts], arms[starts], 2)
    by_day = _running(model, rows, starts, arms[starts] * DAYS + days[starts])
    winner, denied = None, False
    for seen, day in enumerate(np.unique(days).tolist(), 1):
        totals, so_far = by_day.take(np.array([day, DAYS + day])), cells.take(slice(seen))
        experiment = Experiment(po.Posteriors(model, totals, ["control", "b"]))
        diagnostics = Diagnostics(
            experiment, totals, lambda _, so_far=so_far: PeriodTables(so_far, so_far, "day", True)
        )
        if diagnostics.drift:
            denied = True
        elif winner is None and (outcome := int(Rule({}).on_data(diagnostics.sample, 0).outcome)) >= 0:
            winner = outcome
    return winner, denied


def _running(model: po.Model, rows: Rows, starts: np.ndarray, places: np.ndarray) -> Totals:
    """Each arm's totals up to each day."""
    padded = Totals.join(model.layout, [model.total(rows, starts), Totals(model.layout, 1)])
    index = np.full(2 * DAYS, len(starts))
    index[places] = np.arange(len(starts))
    return padded.take(index).running(np.array([0, DAYS]))


def shares(make: Callable[[np.random.Generator], Test], winners: tuple[int, ...] = (0, 1)) -> str:
    rng = np.random.default_rng(0)
    found = [read_daily(make(rng)) for _ in range(SLOW_RUNS)]
    return f"{np.mean([each in winners for each, _ in found]):.1%} | {np.mean([denied for _, denied in found]):.1%}"


def users(model: str, each_day: int, draw: Callable, control: float = 0.5) -> Callable[[np.random.Generator], Test]:
    def make(rng: np.random.Generator) -> Test:
        size = DAYS * each_day
        return model, np.arange(size) // each_day, (rng.random(size) > control) * 1, draw(rng, size)

    return make


def daily(rates: Callable, control: object = 0.5, visits: float = 0) -> Callable[[np.random.Generator], Test]:
    """Totals of 2,000 visitors a day, whose sizes vary by a further share `visits`."""

    def make(rng: np.random.Generator) -> Test:
        first = rng.binomial(2000, control, DAYS)
        sizes = np.rint(np.stack([first, 2000 - first], axis=1) * rng.lognormal(0, visits, (DAYS, 2))).astype(int)
        inputs = {"value": rng.binomial(sizes, rates(rng)).ravel(), "trials": sizes.ravel()}
        return "bernoulli", np.arange(2 * DAYS) // 2, np.arange(2 * DAYS) % 2, inputs

    return make


def swinging(lift: float) -> Callable[[np.random.Generator], Test]:
    """A measurement a day for each arm, with an sd of 2, about a level that swings by 30 through the week."""

    def make(rng: np.random.Generator) -> Test:
        means = np.add.outer(100 + 30 * np.sin(np.arange(DAYS) * 2 * np.pi / 7), [0, lift])
        return "normal", np.arange(2 * DAYS) // 2, np.arange(2 * DAYS) % 2, {"value": rng.normal(means, 2).ravel()}

    return make


def textbook() -> None:
    print("| arms that don't differ | 2 arms, 28 looks | 2 arms, 500 looks | 5 arms, 28 looks | 5 arms, 200 looks |")
    print("|---|---|---|---|---|")
    for name, rate, step, options in (
        ("rate 10%, 1,000 an arm a look", 0.1, 1000, {}),
        ("rate 50%, 10 an arm a look", 0.5, 10, {}),
        ("rate 0.05%, 1,000 an arm a look", 0.0005, 1000, {}),
        ("poisson, 0.5 events a look", 0.5, 1, {"model": "poisson"}),
    ):
        plans = (2, 28), (2, 500), (5, 28), (5, 200)
        cells = [named(rates=[rate] * arms, looks=f"{looks}x{step}", **options)[0] for arms, looks in plans]
        print(f"| {name} | " + " | ".join(f"{cell:.1%}" for cell in cells) + " |")
    print("\n| two arms that don't differ | false winners |\n|---|---|")
    for name, options in {
        "normal, 100 looks of 2 an arm": {"rates": [5, 5], "looks": "100x2", "model": "normal", "sd": 1},
        "rate 0.1%, split 95/5, 100 looks of 2,000": {"rates": [0.001] * 2, "looks": "control=100x1900,b=100x100"},
        "`--rule probability`, rate 10%, 28 looks": {"rates": [0.1] * 2, "looks": "28x1000", "rule": "probability"},
    }.items():
        print(f"| {name} | {named(**options)[0]:.1%} |")


def power() -> None:
    print("\n| b's true rate | fixed-size test, day 28 | verdict by day 28 | its mean days | verdict by day 56 |")
    print("|---|---|---|---|---|")
    for rate in 0.105, 0.1075, 0.11, 0.115, 0.12:
        z = (rate - 0.1) / np.sqrt((rate * (1 - rate) + 0.09) / 28_000)
        (soon, size), (late, _) = (named("b", rates=[0.1, rate], looks=f"{days}x1000") for days in (28, 56))
        fixed = stats.norm.cdf(z - stats.norm.isf(0.025))
        print(f"| {rate:.2%} | {fixed:.0%} | {soon:.0%} | {size / 2000:.1f} | {late:.0%} |")


def rows() -> None:
    def rounds(rng: np.random.Generator, size: int) -> dict[str, np.ndarray]:
        return {"value": rng.poisson(rng.lognormal(2, 1.5, size))}

    def clicks(rng: np.random.Generator, size: int) -> dict[str, np.ndarray]:
        visits = 1 + rng.negative_binomial(0.3, 0.01, size)
        return {"value": rng.binomial(visits, rng.beta(0.5, 4, size)), "trials": visits}

    def revenue(rng: np.random.Generator, size: int) -> dict[str, np.ndarray]:
        return {"value": (rng.random(size) < 0.02) * rng.lognormal(3, 1.5, size).round(2)}

    def lives(rng: np.random.Generator, size: int) -> dict[str, np.ndarray]:
        life = rng.weibull(0.5, size)
        return {"value": np.minimum(life, 20), "event": life < 20}

    swing = 1 + 0.3 * np.sin(np.arange(DAYS) * 2 * np.pi / 7)[:, None]
    print("\n| two arms that don't differ, read on each of 28 days | false winners | ever denied a verdict |")
    print("|---|---|---|")
    for name, make in {
        "skewed counts, 150 users a day": users("poisson", 150, rounds),
        "skewed counts, 3 users a day": users("poisson", 3, rounds),
        "skewed counts, 150 users a day, split 90/10": users("poisson", 150, rounds, 0.9),
        "clicks over visits, 150 users a day": users("bernoulli", 150, clicks),
        "clicks over visits, 3 users a day": users("bernoulli", 3, clicks),
        "revenue, 1,000 users a day, split 90/10": users("normal", 1000, revenue, 0.9),
        "Weibull lifetimes of shape 0.5 as `exponential`, 20 a day": users("exponential", 20, lives),
        "daily totals; each arm's rate wobbles by 10% on its own": daily(lambda rng: rng.normal(0.1, 0.01, (DAYS, 2))),
        "the same, by 20%": daily(lambda rng: rng.normal(0.1, 0.02, (DAYS, 2)).clip(0)),
        "daily totals whose sizes wobble by 5%": daily(lambda _: 0.1, visits=0.05),
        "one measurement a day, with a shared swing of 15 sd": swinging(0),
    }.items():
        print(f"| {name} | {shares(make)} |", flush=True)
    print("\n| daily totals, 10% against 11% | b is named by day 28 | ever denied a verdict |\n|---|---|---|")
    for name, factor in {"steady": 1, "both swing by 30% through the week": swing}.items():
        print(f"| {name} | {shares(daily(lambda _, factor=factor: np.array([0.1, 0.11]) * factor), (1,))} |")
    print(f"| `normal`: a lead of 1.5 sd, under a shared swing of 15 | {shares(swinging(3), (1,))} |")


def drifting() -> None:
    """Two arms with one rate, which rises from 5% to 15%."""
    print("\n| the control's share | false winners | ever denied a verdict |\n|---|---|---|")
    for name, control in {
        "50% throughout": 0.5,
        "90% throughout": 0.9,
        "90%, then 50% from day 15": np.repeat([0.9, 0.5], DAYS // 2),
        "from 90% down to 50%": np.linspace(0.9, 0.5, DAYS),
        "from 55% down to 50%": np.linspace(0.55, 0.5, DAYS),
    }.items():
        print(f"| {name} | {shares(daily(lambda _: np.linspace(0.05, 0.15, DAYS)[:, None], control))} |", flush=True)


if __name__ == "__main__":
    with np.errstate(all="ignore"):
        for table in textbook, power, rows, drifting:
            if table.__name__ in sys.argv[1:] or not sys.argv[1:]:
                table()
