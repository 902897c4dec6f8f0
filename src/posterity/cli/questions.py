"""Commands that ask something of a posterior."""

from typing import TYPE_CHECKING, Annotated

import typer

from posterity.cli.app import Key, StreamName, command, pairs
from posterity.cli.output import Output
from posterity.core.results import Result
from posterity.errors import InputError, listed
from posterity.options.summary import ExplainOptions, PredictOptions
from posterity.options.view import View
lazy from posterity.render.text.questions import samples

if TYPE_CHECKING:
    from posterity import Store

Level = Annotated[str | None, typer.Option(metavar="P", help="The probability inside each interval (0.95).")]


@command("bag", "coin --at 3")
def explain(store: Store, stream: StreamName, key: Key = None, *, options: ExplainOptions) -> Result:
    """Show one step, by default the last: prior, evidence, posterior."""
    return store[stream].explain(key, **options)


@command("coin --trials 10", "faults --exposure 24 --above 3", "price area=92")
def predict(
    store: Store,
    stream: StreamName,
    features: Annotated[list[str] | None, typer.Argument(metavar="[FEATURE=X]...", help="For a regression.")] = None,
    key: Key = None,
    level: Level = None,
    *,
    inputs: PredictOptions,
    view: View,
) -> Result:
    """Show what to expect of the next observation."""
    given, named = {**inputs, **({"level": level} if level else {})}, pairs(features or (), "FEATURE=X")
    if twice := given.keys() & named.keys():
        raise InputError(f"{listed(sorted(twice))} is given both as an option and as a feature.")
    return store[stream].posteriors(key, **view).predict(**given, **named)


@command("coin", "ab --draws 100000 --seed 7 --format csv")
def sample(
    store: Store,
    stream: StreamName,
    key: Key = None,
    draws: Annotated[int, typer.Option("--draws", "-n", metavar="N", help="How many, for each key.")] = 1000,
    seed: Annotated[int, typer.Option(metavar="N", help="The same seed gives the same draws.")] = 0,
    level: Level = None,
    *,
    view: View,
) -> Output:
    """Draw from each key's posterior. The table summarises the draws; CSV and JSON hold them."""
    found = store[stream].sample(key, draws=draws, seed=seed, **view)
    return Output(found.to_json, lambda: samples(found, level), lambda: [found.to_arrow()])
