"""Comparing arms beside bayesian-testing, and ranking a fleet beside DuckDB with scipy."""

import logging
from collections.abc import Callable
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
from bayesian_testing.experiments import BinaryDataTest
from harness import report, run, side_by_side, sized
from scipy import special

import posterity as po

logging.disable(logging.INFO)  # the peer turns every library's log on


def _test(store: po.Store, arms: int) -> tuple[Callable[[], list], Callable[[], list]]:
    """10,000 visitors an arm, at rates from 4.5% to 5.5%."""
    rng, keys, peer = np.random.default_rng(arms), [f"arm{at}" for at in range(arms)], BinaryDataTest()
    won = rng.binomial(10_000, rng.uniform(0.045, 0.055, arms))
    stream = store.stream(f"arms{arms}", po.Bernoulli(alpha=0.5, beta=0.5))
    stream.feed({"key": keys, "value": won, "trials": np.full(arms, 10_000)})
    for key, count in zip(keys, won.tolist(), strict=True):
        peer.add_variant_data_agg(key, 10_000, count)

    def ours() -> list:
        return [(arm.p_best, arm.expected_loss) for arm in stream.compare().arms]

    def theirs() -> list:
        return [(arm["prob_being_best"], arm["expected_loss"]) for arm in peer.evaluate()]

    if not np.allclose(ours(), theirs(), rtol=0, atol=0.02):
        raise SystemExit(f"{arms} arms: the answers differ by more than the peer's noise")
    return ours, theirs


def _each_call(*works: Callable[[], object]) -> list[float]:
    calls = sized(100)
    repeated = [lambda work=work: [work() for _ in range(calls)] for work in works]
    return [span / calls for span in side_by_side(*repeated)]


def compare_arms(folder: Path) -> None:
    with po.Store(folder / "arms.db") as store:
        tests = {arms: _test(store, arms) for arms in (3, 10, 100)}
        for arms in 3, 10:
            ours, theirs = _each_call(*tests[arms])
            report(f"compare {arms} arms from the store", ours, "bayesian-testing's `evaluate`", theirs, 3)
        many, few = _each_call(tests[100][0], tests[10][0])
        report("compare 100 arms", many, "the same for 10", few, 1 / 10)


def rank_keys(folder: Path) -> None:
    rng, rows, keys = np.random.default_rng(0), sized(10**7), sized(10**5)
    rates, traffic = rng.beta(2, 198, keys), rng.lognormal(0, 1, keys)
    codes = rng.choice(keys, rows, p=traffic / traffic.sum())
    names = pa.array([f"key-{code}" for code in range(keys)])
    table = pa.table({"key": names.take(codes), "value": (rng.random(rows) < rates[codes]).astype(np.int8)})
    with po.Store(folder / "fleet.db") as store, duckdb.connect(folder / "fleet.duckdb") as duck:
        stream = store.stream("fleet", po.Bernoulli())
        stream.feed(table)
        duck.from_arrow(table).create("log")
        duck.execute("CHECKPOINT")
        grouped = (
            "SELECT key, 1 + sum(value)::DOUBLE AS a, 1 + (count(*) - sum(value))::DOUBLE AS b FROM log GROUP BY key"
        )

        def theirs(by: str) -> np.ndarray:
            """By mean, DuckDB picks the rows, and only theirs need quantiles."""
            found = duck.sql(grouped + " ORDER BY a / (a + b) DESC LIMIT 20" * (by == "mean")).to_arrow_table()
            a, b = found["a"].to_numpy(), found["b"].to_numpy()
            scores = a / (a + b) if by == "mean" else special.betaincinv(a, b, 0.025)
            top = np.argsort(-scores)[:20]
            special.betaincinv(a[top, None], b[top, None], [0.025, 0.5, 0.975])
            return scores[top]

        def ours(by: str) -> list[float]:
            return [entry["summary"]["p"][by] for entry in stream.rank(by=by, pooled=False).to_json()]

        for by in "mean", "lower":
            if not np.allclose(ours(by), theirs(by), rtol=1e-9, atol=0):
                raise SystemExit(f"by {by}: the rankings differ")
            spans = side_by_side(lambda by=by: ours(by), lambda by=by: theirs(by))
            work = f"rank {keys:,} keys of {rows:,} stored rows by {by}"
            report(work, spans[0], "DuckDB grouping them, and scipy's quantiles", spans[1], 1)


if __name__ == "__main__":
    run(compare_arms, rank_keys)
