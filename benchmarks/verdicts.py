"""How often the default verdict names a false winner, and its power. Seeded, and not timed."""

import numpy as np
from scipy import stats

import posterity as po
from posterity.analysis import sample_ratio
from posterity.analysis.verdict import Rule

RUNS = 10_000


def shipped(winner: str | None = None, **options: object) -> tuple[float, float]:
    found = po.simulate(runs=RUNS, **options)
    ships = [each for each in found.outcomes if each.outcome == "ship" and winner in (None, each.winner)]
    return sum(each.probability for each in ships), found.expected_size


def uneven(model: po.Model, rate: float, sizes: tuple[int, int], looks: int = 100) -> float:
    """`simulate` has equal arms and textbook data, so these run the same rule on totals drawn here."""
    rng, rule, going = np.random.default_rng(0), Rule({}), np.ones(RUNS, bool)
    n, x, xx = np.zeros((3, RUNS, 2))
    false = 0
    for _ in range(looks):
        buyers = rng.binomial(sizes, rate, (RUNS, 2))
        spent = rng.lognormal(3, 1.5, buyers.sum()) if model.kind == "normal" else np.ones(buyers.sum())
        owner = np.repeat(np.arange(2 * RUNS), buyers.ravel())
        n += sizes
        x += np.bincount(owner, spent, 2 * RUNS).reshape(-1, 2)
        xx += np.bincount(owner, spent**2, 2 * RUNS).reshape(-1, 2)
        seen = [n, x / n, (xx - x * x / n) / (n - 1)] if model.kind == "normal" else [x, n - x]
        with np.errstate(all="ignore"):
            going &= ~(ships := going & (rule.tested(model, np.array(seen), 0).outcome >= 0))
        false += ships.sum()
    return false / RUNS


def false_winners() -> None:
    print("| arms that don't differ | 2 arms, 28 looks | 2 arms, 500 looks | 5 arms, 28 looks | 5 arms, 200 looks |")
    print("|---|---|---|---|---|")
    for name, rate, step, options in (
        ("rate 10%, 1,000 an arm a look", 0.1, 1000, {}),
        ("rate 50%, 10 an arm a look", 0.5, 10, {}),
        ("rate 0.05%, 1,000 an arm a look", 0.0005, 1000, {}),
        ("poisson, 0.5 events a look", 0.5, 1, {"model": "poisson"}),
    ):
        plans = (2, 28), (2, 500), (5, 28), (5, 200)
        cells = [shipped(rates=[rate] * arms, looks=f"{looks}x{step}", **options)[0] for arms, looks in plans]
        print(f"| {name} | " + " | ".join(f"{cell:.1%}" for cell in cells) + " |")
    peeking, _ = shipped(rates=[0.1, 0.1], looks="28x1000", rule="probability")
    print("\n| two arms that don't differ | false winners |\n|---|---|")
    for name, share in {
        "normal, 100 looks of 2 an arm": shipped(rates=[5, 5], looks="100x2", model="normal", sd=1)[0],
        "rate 0.1%, split 95/5, 100 looks of 2,000": uneven(po.Bernoulli(), 0.001, (1900, 100)),
        "revenue, split 50/50, 100 looks of 1,000": uneven(po.Normal(), 0.02, (500, 500)),
        "revenue, split 90/10, 100 looks of 1,000": uneven(po.Normal(), 0.02, (900, 100)),
        "`--rule probability`, rate 10%, 28 looks of 1,000 an arm": peeking,
    }.items():
        print(f"| {name} | {share:.1%} |")


def power() -> None:
    print("\n| b's true rate | fixed-size test, day 28 | verdict by day 28 | its mean days | verdict by day 56 |")
    print("|---|---|---|---|---|")
    for rate in 0.105, 0.1075, 0.11, 0.115, 0.12:
        z = (rate - 0.1) / np.sqrt((rate * (1 - rate) + 0.09) / 28_000)
        (soon, size), (late, _) = (shipped("b", rates=[0.1, rate], looks=f"{days}x1000") for days in (28, 56))
        fixed = stats.norm.cdf(z - stats.norm.isf(0.025))
        print(f"| {rate:.2%} | {fixed:.0%} | {soon:.0%} | {size / 2000:.1f} | {late:.0%} |")


def drifting(runs: int = 1000) -> None:
    """Two arms with one rate, which rises from 5% to 15% over 28 days of 2,000 visitors. Read every day."""
    print("\n| the control's share | false winners, unchecked | with the check | ever without a verdict |")
    print("|---|---|---|---|")
    rng, model, rates = np.random.default_rng(0), po.Bernoulli(), np.linspace(0.05, 0.15, 28)[:, None]
    for name, shares in {
        "50% throughout": np.full(28, 0.5),
        "90% throughout": np.full(28, 0.9),
        "90%, then 50% from day 15": np.repeat([0.9, 0.5], 14),
        "from 90% down to 50%": np.linspace(0.9, 0.5, 28),
        "from 55% down to 50%": np.linspace(0.55, 0.5, 28),
    }.items():
        first = rng.binomial(2000, shares, (runs, 28))
        sizes = np.stack([first, 2000 - first], axis=-1)
        won = rng.binomial(sizes, rates)
        ships = Rule({}).tested(model, np.array([won, sizes - won]).cumsum(axis=2), 0).outcome >= 0
        so_far = [[sample_ratio.Traffic(run[:day] * 1.0, np.ones((day, 2))) for day in range(1, 29)] for run in sizes]
        held = np.array([[sample_ratio.drift(model, each, "ab") is not None for each in run] for run in so_far])
        print(
            f"| {name} | "
            + " | ".join(f"{each.any(axis=1).mean():.1%}" for each in (ships, ships & ~held, held))
            + " |"
        )


if __name__ == "__main__":
    false_winners()
    power()
    drifting()
