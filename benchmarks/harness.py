"""What every benchmark shares: timing, scratch space, and the table of ratios."""

import argparse
import gc
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

_parser = argparse.ArgumentParser()
_parser.add_argument("only", nargs="*", help="run only the benchmarks whose names hold one of these words")
_parser.add_argument("--scale", type=float, default=1, help="multiply every input's size by this")
ARGUMENTS = _parser.parse_known_args()[0]


def sized(count: int) -> int:
    return max(int(count * ARGUMENTS.scale), 1)


def seconds(work: Callable[[], object]) -> float:
    gc.collect()
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def side_by_side(*works: Callable[[], object], rounds: int = 5) -> list[float]:
    """The median seconds of each, taking turns so that all meet the same conditions."""
    timings = [[seconds(work) for work in works] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*timings, strict=True)]


def duration(span: float) -> str:
    return f"{span:.3g} s" if span >= 1 else f"{span * 1e3:.3g} ms" if span >= 1e-3 else f"{span * 1e6:.3g} µs"


def report(work: str, ours: float, peer: str, theirs: float, target: float | None = None) -> None:
    """One row of the table. The ratio is the peer's time over ours, so more is better; `target` is the least wanted."""
    verdict = "" if target is None else f"{target:.3g}x, {'met' if theirs / ours >= target else 'missed'}"
    print(f"| {work} | {duration(ours)} | {peer} | {duration(theirs)} | {theirs / ours:.2f}x | {verdict} |", flush=True)


def bound(work: str, figure: str, target: str, met: bool) -> None:
    """A row for a figure that has a limit of its own, and no peer."""
    print(f"| {work} | {figure} | | | | {target}, {'met' if met else 'missed'} |", flush=True)


def run(*benchmarks: Callable[[Path], None]) -> None:
    """Run each with an empty scratch folder."""
    print("| work | Posterity | beside | its time | ratio | target |\n|---|---|---|---|---|---|")
    for benchmark in benchmarks:
        if not ARGUMENTS.only or any(word in benchmark.__name__ for word in ARGUMENTS.only):
            with tempfile.TemporaryDirectory() as folder:
                benchmark(Path(folder))
