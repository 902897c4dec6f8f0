"""Watches: the delay from a commit to its event, an idle watcher's CPU, and a commit of many keys."""

import statistics
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
from harness import bound, duration, report, run, side_by_side, sized
from scipy import stats

import posterity as po


def latency(folder: Path) -> None:
    """From just before the write until the command's line has been read. Each commit raises or clears the key."""
    with po.Store(db := folder / "store.db") as store:
        stream, rng, delays = store.new("s", "normal-mean sigma=1"), np.random.default_rng(0), []
        stream.observe(100)
        command = [sys.executable, "-m", "posterity", "watch", "s", "--above", "0", "--after", "0", "--name", "n"]
        with subprocess.Popen([*command, "--db", str(db)], stdout=subprocess.PIPE) as watcher:
            assert watcher.stdout
            try:
                watcher.stdout.readline()
                for turn in range(sized(200)):
                    time.sleep(rng.random() / 10)
                    start = time.perf_counter()
                    stream.observe(200 if turn % 2 else -200)
                    assert watcher.stdout.readline()
                    delays.append(time.perf_counter() - start)
            finally:
                watcher.terminate()
    figure = f"median {duration(statistics.median(delays))}, worst {duration(max(delays))}"
    bound(f"a commit to its event in another process, {len(delays)} times", figure, "200 ms", max(delays) < 0.2)


def idle(folder: Path) -> None:
    with po.Store(folder / "store.db") as store:
        stream, stop, span = store.new("s", "bernoulli"), threading.Event(), sized(20)
        stream.observe(0)
        events = stream.watch(above=0.1, name="n", stop=stop)
        threading.Timer(span, stop.set).start()
        start = time.process_time()
        assert not list(events)
        share = (time.process_time() - start) / span
    bound("an idle watcher", f"{share:.2%} of a core", "1%", share < 0.01)


def many_keys(folder: Path) -> None:
    """A new watcher, which must also look up what was raised before. One key in a hundred has gone bad."""
    count, rng = sized(100_000), np.random.default_rng(0)
    keys, trials = np.arange(count).astype(str), np.full(count, 200)
    with po.Store(folder / "store.db") as store:
        stream = store.new("s", "bernoulli")
        for rates in (0.01, np.where(np.arange(count) % 100, 0.01, 0.4)):
            stream.feed({"key": keys, "value": rng.binomial(trials, rates), "trials": trials})

        def watched() -> list[object]:
            return [each.to_json()["key"] for each in stream.watch(above=0.1, after=1, once=True)]

        def polled() -> list[object]:
            shown = (stream.posteriors(as_of=commit) for commit in (1, 2))
            before, after = (stats.beta.sf(0.1, *each.parameters.values()) >= 0.95 for each in shown)
            return list(keys[after & ~before])

        assert watched() == polled()
        ours, theirs = side_by_side(watched, polled)
    report(f"judge a commit of {count:,} keys", ours, "both commits' posteriors, and scipy's tails", theirs)


def false_alarms(folder: Path) -> None:
    """No timing: the share of keys that are ever raised, by their true rate."""
    count, rng, rates = sized(2000), np.random.default_rng(0), [0.05, 0.08, 0.1, 0.12, 0.15]
    truth = np.repeat(rates, count)
    with po.Store(folder / "store.db") as store:
        stream, rows = store.new("s", "bernoulli"), {"key": np.arange(len(truth)), "trials": np.full(len(truth), 100)}
        for _ in range(50):
            stream.feed(rows | {"value": rng.binomial(100, truth)})
        raised = truth[list({int(each.key or 0) for each in stream.watch(above=0.1, after=0, once=True)})]
    for rate in rates:
        print(f"| keys raised above 0.1 at a true rate of {rate} | {(raised == rate).sum() / count:.1%} | | | | |")


if __name__ == "__main__":
    run(latency, idle, many_keys, false_alarms)
