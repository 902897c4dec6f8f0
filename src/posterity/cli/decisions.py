"""Commands that turn posteriors into decisions."""

from typing import TYPE_CHECKING, Annotated

import typer

from posterity.cli.app import Key, StreamName, command
from posterity.cli.output import Output, say
from posterity.core.results import Result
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
lazy from posterity.verbs import simulation

if TYPE_CHECKING:
    from posterity import Store


@command("ab", "ab --split 50/50 --margin 2%", "ab --every day", "trial --control placebo --lower-is-better")
def compare(
    store: Store,
    stream: StreamName,
    every: Annotated[
        str | None,
        typer.Option(metavar="N|hour|day|week|month|year|commit", help="The comparison at the end of each step."),
    ] = None,
    *,
    comparing: ComparisonOptions,
    believed: BelievedOption,
    view: View,
) -> Result:
    """Compare the keys as the arms of a test, with a verdict."""
    found = store[stream].compare(every=every, **comparing, **believed, **view)
    for last in found[-1:] if isinstance(found, list) else [found]:
        for warning in last.warnings:
            say(f"Warning: {warning}")
    return found


@command("ab", "ab --arm control --arm b --arm c --floor 0.05 --seed 1")
def choose(
    store: Store,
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
def weights(store: Store, stream: StreamName, *, choosing: BanditOptions, view: View) -> Result:
    """Share traffic between the arms by Thompson sampling."""
    return store[stream].weights(**choosing, **view)


@command("trial --trials 40 --above 0.6 --confidence 0.9", "trial --trials 300 --control placebo --below 0")
def forecast(
    store: Store, stream: StreamName, key: Key = None, *, forecasting: PredictiveOptions, view: View
) -> Result:
    """Give the chance that a trial ends in success."""
    return store[stream].forecast(key, **forecasting, **view)


@command("vaccine --control placebo --above 0.3")
def efficacy(store: Store, stream: StreamName, *, protecting: VaccineOptions, view: View) -> Result:
    """Estimate a vaccine's efficacy from cases and person-time."""
    return store[stream].efficacy(**protecting, **view)


@command("--rates 0.10,0.11 --looks 28x1000", "--rates 0.7 --looks 20,30,40 --above 0.6 --futility 0.1")
def simulate(_: Store, *, simulating: SimulateOptions) -> Result:
    """Simulate how a stopping rule behaves."""
    return simulation.simulate(**simulating)
