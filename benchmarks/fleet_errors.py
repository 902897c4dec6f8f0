"""How often pooled `rank`, `check` and `changes` are right, on simulated streams. Nothing here is timed."""

import tempfile
from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from harness import ARGUMENTS, sized

import posterity as po

RNG, NAMES = np.random.default_rng(0), map(str, count())
DAYS = np.datetime64("2026-01-01T00:00:00") + np.arange(365).astype("m8[D]")
Columns = dict[str, Any]


def fed(store: po.Store, model: str, columns: Columns) -> po.Stream:
    """Each column has a row for each day, and a column for each key."""
    days, keys = np.shape(columns["value"])
    flat = {name: np.broadcast_to(cells, (days, keys)).ravel() for name, cells in columns.items()}
    stream = store.stream(next(NAMES), model)
    stream.feed(flat | {"key": np.tile(np.arange(keys), days).astype(str), "time": np.repeat(DAYS[:days], keys)})
    return stream


def show(what: str, runs: int, trial: Callable[[], Any]) -> None:
    rates = np.atleast_1d(np.mean([trial() for _ in range(sized(runs))], axis=0))
    print(f"| {what} | {sized(runs)} | {' | '.join(f'{rate:.1%}' for rate in rates)} |", flush=True)


def pooling(store: po.Store) -> None:
    def ranked(rates: Any, days: int, trials: Any, **options: Any) -> tuple[Any, Any]:
        columns = {"value": RNG.binomial(trials, np.tile(rates, (days, 1))), "trials": trials}
        found = fed(store, "bernoulli", columns).rank(top=len(rates), **options)
        return found, rates[np.array(found.keys, int)]

    def covered(keys: int, days: int, trials: int, **view: Any) -> float:
        found, rates = ranked(RNG.beta(8, 792, keys), days, trials, **view)
        lower, upper = found.interval()
        return float(np.mean((lower < rates) & (rates < upper)))

    def alerted(rates: Any, days: int, trials: Any, **view: Any) -> tuple[float, float]:
        _, listed = ranked(rates, days, trials, above=0.015, fdr=0.1, **view)
        return (listed <= 0.015).sum() / max(len(listed), 1), (listed > 0.015).sum() / max((rates > 0.015).sum(), 1)

    for keys, runs in (5, 200), (50, 100), (1000, 60):
        show(f"intervals cover, {keys} keys", runs, lambda keys=keys: covered(keys, 1, 200))
    show("intervals cover, 200 keys, half-life", 20, lambda: covered(200, 180, 10, half_life="30d"))
    uneven = np.ceil(RNG.lognormal(5, 1.5, 2000)).astype(int)
    show("false alerts, bad keys listed: 2,000 keys", 20, lambda: alerted(RNG.beta(2, 198, 2000), 1, uneven))
    for bad in 0, 1, 16:
        rates = np.where(np.arange(80) < bad, 0.04, 0.008)
        show(f"the same: {bad} of 80, half-life", 50, lambda rates=rates: alerted(rates, 180, 5, half_life="30d"))


def sound(model: str, shape: tuple[int, int]) -> Columns:
    level, size = RNG.lognormal(-2, 1.5, shape[1]), np.ceil(RNG.lognormal(2, 1, shape))
    lives = RNG.exponential(1 / level, shape)
    return {
        "bernoulli": {"value": RNG.binomial(size.astype(int), level / (1 + level)), "trials": size},
        "poisson": {"value": RNG.poisson(level * size), "exposure": size},
        "exponential": {"value": np.minimum(lives, size), "event": 1 * (lives < size)},
        "normal": {"value": RNG.normal(1000, level, shape)},
        "normal-mean": {"value": RNG.normal(level, size), "sigma": size},
    }[model]


def checking(store: po.Store) -> None:
    def finds(model: str, columns: Columns, test: str | None = None) -> bool:
        return any(test in (None, each.test) for each in fed(store, model, columns).check())

    for model in "bernoulli", "poisson", "exponential", "normal", "normal-mean":
        shapes = (10, 1), (300, 1), (60, 30), (6, 1000)
        show(f"sound {model}", 200, lambda m=model, shapes=shapes: [finds(m, sound(m, shape)) for shape in shapes])
    faults: list[tuple[str, str, str, Callable[[tuple[int, int]], Columns]]] = [
        ("twice the variance", "poisson", "dispersion", lambda z: {"value": RNG.poisson(RNG.gamma(10, 1, z))}),
        ("a shape of 1.5", "exponential", "wear", lambda z: {"value": RNG.weibull(1.5, z)}),
        ("Student's t, 3", "normal", "outliers", lambda z: {"value": RNG.standard_t(3, z)}),
    ]
    for what, model, test, draw in faults:
        show(what, 100, lambda m=model, t=test, draw=draw: [finds(m, draw((n, 1)), t) for n in (30, 100, 300)])


def wandering(shape: tuple[int, int], memory: float) -> Any:
    values = RNG.normal(size=shape)
    values[0] /= np.sqrt(1 - memory**2)
    for day in range(1, len(values)):
        values[day] += memory * values[day - 1]
    return values


def changing(store: po.Store) -> None:
    steady: list[tuple[str, str, Callable[[tuple[int, int]], Any]]] = [
        ("normal", "normal", lambda z: RNG.normal(size=z)),
        ("0/1", "bernoulli", lambda z: RNG.binomial(1, 0.2, z)),
        ("counts", "poisson", lambda z: RNG.poisson(3, z)),
        ("overdispersed counts", "poisson", lambda z: RNG.poisson(RNG.lognormal(2, 1, z))),
        ("skewed", "normal", lambda z: RNG.lognormal(0, 1.5, z)),
        ("heavy tails", "normal", lambda z: RNG.standard_t(2, z)),
        ("autocorrelated, 0.5", "normal", lambda z: wandering(z, 0.5)),
    ]
    for what, model, draw in steady:
        shapes = (30, 1), (300, 1), (100, 100)
        show(what, 200, lambda m=model, d=draw, s=shapes: [bool(fed(store, m, {"value": d(z)}).changes()) for z in s])

    def placed(after: float) -> tuple[bool, bool, bool]:
        first = int(RNG.integers(30, 150))
        values = RNG.binomial(500, np.where(np.arange(180) < first, 0.04, after)[:, None])
        found = fed(store, "bernoulli", {"value": values, "trials": 500}).changes()
        day = DAYS[first].astype("M8[us]").astype(int)
        near, inside = (
            (abs(each.number - 1 - first) <= 3 for each in found),
            (c.span[0] <= day <= c.span[1] for c in found),
        )
        return bool(found), any(near), any(inside)

    for after in 0.045, 0.05, 0.06:
        show(f"4% to {after:.1%}: found, within 3 days, in its range", 200, lambda after=after: placed(after))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, po.Store(Path(folder, "store.db")) as opened:
        for part in pooling, checking, changing:
            if not ARGUMENTS.only or any(word in part.__name__ for word in ARGUMENTS.only):
                part(opened)
