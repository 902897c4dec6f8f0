"""Commands that turn posteriors into decisions."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

import typer

from posterity.cli.app import Key, StreamName, command
from posterity.cli.output import Output, say
from posterity.core.lazy import Lazy
from posterity.errors import printable
from posterity.options.decisions import (
    BanditOptions,
    ComparisonOptions,
    PredictiveOptions,
    SimulateOptions,
    UnitOption,
    VaccineOptions,
)
from posterity.options.view import BelievedOption, View

if TYPE_CHECKING:
    from posterity import Store

_tables, _formats = Lazy("posterity.render.text.decisions"), Lazy("posterity.render.table_files")


def _output(entries: Callable[[], Any], table: Callable[[], str], rows: Callable[[], Any]) -> Output:
    """For a result whose JSON is nested. `rows` are flat enough for CSV."""
    return Output(entries, table, lambda: [_formats.table_of(rows())])


@command("ab", "ab --split 50/50 --margin 2%", "ab --every day", "trial --control placebo --lower-is-better")
def compare(
    store: "Store",
    stream: StreamName,
    every: Annotated[
        str | None, typer.Option(metavar="N|hour|day|week|commit", help="The comparison at the end of each step.")
    ] = None,
    *,
    comparing: ComparisonOptions,
    believed: BelievedOption,
    view: View,
) -> Output:
    """Compare the keys as the arms of a test, with a verdict."""
    target = store[stream]
    found = target.compare(every=every, **comparing, **believed, **view)
    steps = found if isinstance(found, list) else [found]
    for warning in steps[-1].warnings if steps else ():
        say(f"Warning: {warning}")

    def rows() -> list[dict[str, Any]]:
        entries = [step.to_json() for step in steps]
        return [
            {name: each[name] for name in ("number", "time", "as_believed") if name in each}
            | {**arm, "control": each["control"], "verdict": each["verdict"]}
            for each in entries
            for arm in each["arms"]
        ]

    if every is None:
        return _output(steps[0].to_json, lambda: _tables.comparison(steps[0]), rows)
    return _output(lambda: [step.to_json() for step in steps], lambda: _tables.course(steps, target.timezone), rows)


@command("ab", "ab --arm control --arm b --arm c --floor 0.05 --seed 1")
def choose(
    store: "Store",
    stream: StreamName,
    seed: Annotated[int | None, typer.Option(metavar="N", help="For a choice that can be repeated.")] = None,
    *,
    choosing: BanditOptions,
    unit: UnitOption,
    view: View,
) -> Output:
    """Choose the next arm by Thompson sampling."""
    key = store[stream].choose(seed, **choosing, **unit, **view)
    return Output(lambda: {"key": key}, lambda: printable(key))


@command("ab", "ab --floor 0.05 --half-life 7d")
def weights(store: "Store", stream: StreamName, *, choosing: BanditOptions, view: View) -> Output:
    """Share traffic between the arms by Thompson sampling."""
    found = store[stream].weights(**choosing, **view)
    return Output(lambda: [{"key": key, "weight": each} for key, each in found.items()], lambda: _tables.weights(found))


@command("trial --trials 40 --above 0.6 --confidence 0.9", "trial --trials 300 --control placebo --below 0")
def forecast(
    store: "Store", stream: StreamName, key: Key = None, *, forecasting: PredictiveOptions, view: View
) -> Output:
    """Give the chance that a trial ends in success."""
    found = store[stream].forecast(key, **forecasting, **view)
    return Output(lambda: found, lambda: _tables.forecast(found))


@command("vaccine --control placebo --above 0.3")
def efficacy(store: "Store", stream: StreamName, *, protecting: VaccineOptions, view: View) -> Output:
    """Estimate a vaccine's efficacy from cases and person-time."""
    found = store[stream].efficacy(**protecting, **view)
    return Output(lambda: found, lambda: _tables.efficacy(found, protecting))


@command("--rates 0.10,0.11 --looks 28x1000", "--rates 0.7 --looks 20,30,40 --above 0.6 --futility 0.1")
def simulate(_: "Store", *, simulating: SimulateOptions) -> Output:
    """Simulate how a stopping rule behaves."""
    from posterity.verbs import simulation

    found = simulation.simulate(**simulating)
    size = {name: figure for name, figure in found.items() if not isinstance(figure, list)}
    return _output(lambda: found, lambda: _tables.simulation(found), lambda: [each | size for each in found.outcomes])
