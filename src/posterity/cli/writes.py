"""Commands that add to a stream, or correct it."""

import glob
import os
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypedDict

import typer

from posterity.cli.app import Key, Note, StreamName, command, pairs
from posterity.cli.output import Output, message, say
from posterity.cli.signals import Stop, stopping
from posterity.core.results import Result
from posterity.errors import InputError, counted, printable, quoted
from posterity.options.base import Help
from posterity.options.feeding import FeedOptions
from posterity.options.settings import SettingOptions
from posterity.options.units import UnitOptions
from posterity.options.view import View
lazy from posterity.render.text.posteriors import paragraph
lazy from posterity.render.text.priors import prior_meaning

if TYPE_CHECKING:
    from posterity import Change, Store

Model = Annotated[
    str | None, typer.Option(metavar="SPEC", help="A TOML or JSON file, or one line: 'bernoulli alpha=2 beta=2'.")
]
Timezone = Annotated[str | None, typer.Option(metavar="ZONE", help="A new stream's zone for times without one (UTC).")]


class RowLabels(TypedDict, total=False):
    key: Annotated[str | None, Help("KEY", "The arm, device or patient that it belongs to.")]
    time: Annotated[str | None, Help("TIME", "When it happened (now).")]
    id: Annotated[str | None, Help("ID", "An id, so that repeating the command counts it once.")]
    overlap: Annotated[Literal["replace"] | None, Help("replace", "Correct the observation that has this id.")]


class Inputs(TypedDict, total=False):
    count: Annotated[str | None, Help("N", "Each value stands for N identical observations.")]
    trials: Annotated[str | None, Help("N", "Each value is the successes in N trials (bernoulli).")]
    exposure: Annotated[str | None, Help("X", "The exposure of each count (poisson).")]
    event: Annotated[str | None, Help("0|1", "0 if the duration is censored (exponential).")]
    unit: Annotated[str | None, Help("UNIT", "The user or patient whose event it is (--per-unit).")]
    sigma: Annotated[str | None, Help("X", "The values' own sigma (normal-mean).")]


@command("coin --model 'bernoulli alpha=2 beta=2'", "main --from pilot --discount 0.5")
def new(
    store: Store,
    stream: StreamName,
    model: Model = None,
    timezone: Timezone = None,
    from_: Annotated[
        str | None, typer.Option("--from", metavar="OTHER", help="Start from this stream's posterior.")
    ] = None,
    key: Key = None,
    discount: Annotated[str | None, typer.Option(metavar="W", help="The weight of OTHER's data, from 0 to 1.")] = None,
    *,
    view: View,
    units: UnitOptions,
    settings: SettingOptions,
) -> Output:
    """Make a stream, from a model or from another's posterior."""
    made = store.new(
        stream, model, timezone=timezone, from_=from_, key=key, discount=discount, **view, **units, **settings
    )
    fields = {"stream": made.name, "model": made.model.kind, "spec": made.model.spec(), "timezone": made.timezone}
    lines = [printable(f"Stream {quoted(made.name)} is ready: {made.model}")]
    if meaning := prior_meaning(made.model.without_units):
        lines.append(paragraph(meaning))
    return message({**fields, "prior": meaning}, "\n".join(lines))


@command("coin H T H", "trial 8 --trials 20 --key treated", "price 410 area=92", numbers=True)
def observe(
    store: Store,
    stream: StreamName,
    values: Annotated[list[str], typer.Argument(metavar="VALUE", help="The values, and any FEATURE=X.")],
    note: Note = None,
    *,
    labels: RowLabels,
    inputs: Inputs,
) -> Result:
    """Add observations, and show the new posterior."""
    target = store[stream]
    features = {column.name for column in target.model.without_units.columns[1:]}
    named: dict[str, Any] = pairs([word for word in values if word.rpartition("=")[0] in features], "FEATURE=X")
    plain = [word for word in values if word.rpartition("=")[0] not in features]
    if not plain:
        raise InputError(f"Give the observed value as well as {quoted(values[0])}.")
    return target.observe(*plain, note=note, **labels, **(named | dict(inputs))).many


@command("bag WWWW=0 BWWW=3 BBWW=2 BBBW=1 BBBB=0")
def weigh(
    store: Store,
    stream: StreamName,
    weights: Annotated[list[str], typer.Argument(metavar="NAME=WEIGHT", help="A weight for every hypothesis.")],
    note: Note = None,
    *,
    labels: RowLabels,
) -> Result:
    """Add evidence of another kind to a table of hypotheses."""
    return store[stream].weigh(pairs(weights, "NAME=WEIGHT"), note=note, **labels).many


@command("coin flips.csv --model bernoulli", "ab monday.csv --value bought --key arm", "ab fixed.csv --overlap replace")
def feed(
    store: Store,
    stream: StreamName,
    files: Annotated[list[str], typer.Argument(metavar="FILE", help="Each is one commit; - is a live pipe.")],
    model: Model = None,
    timezone: Timezone = None,
    *,
    units: UnitOptions,
    options: FeedOptions,
) -> Output:
    """Add the observations in files, or from a pipe."""
    if os.name == "nt":  # its shells leave wildcards to the program
        files = [found for name in files for found in _matching(name)]
    with stopping("-" in files) as stop:
        change = store.feed(stream, *files, model=model, timezone=timezone, stop=stop, **units, **options)
    return of_change(change, stop)


def _matching(name: str) -> list[str]:
    return [name] if os.path.exists(name) else sorted(glob.glob(name)) or [name]


def of_change(change: Change, stop: Stop | None = None) -> Output:
    for note in change.notes:
        say(note)
    output = message(change.to_json(), str(change))
    if stop and stop.signal:
        kept = f", up to commit {change.commit}" if change.commit else ""
        say(f"Stopped, having kept {counted(change.added, change.noun)}{kept}.")
        output.status = 128 + stop.signal
    return output


@command("ab --commit 2", "ab --since 2026-03-02 --until 2026-03-02 --key b --note 'bot traffic'")
def retract(
    store: Store,
    stream: StreamName,
    commit: Annotated[list[int] | None, typer.Option(metavar="N", help="What this commit added.")] = None,
    number: Annotated[list[int] | None, typer.Option(metavar="N", help="The observation with this number.")] = None,
    id: Annotated[list[str] | None, typer.Option("--id", metavar="ID", help="The observation with this id.")] = None,
    key: Key = None,
    since: Annotated[str | None, typer.Option(metavar="TIME", help="Those at or after this time.")] = None,
    until: Annotated[str | None, typer.Option(metavar="TIME", help="Those up to this time.")] = None,
    unit: Annotated[
        list[str] | None, typer.Option("--unit", metavar="UNIT", help="This unit's events, later ones too.")
    ] = None,
    note: Note = None,
) -> Output:
    """Take observations back, in a new commit."""
    return of_change(
        store[stream].retract(
            commit=commit, number=number, id=id, key=key, since=since, until=until, unit=unit, note=note
        )
    )


@command("trial interim-1")
def tag(
    store: Store, stream: StreamName, name: Annotated[str, typer.Argument(metavar="NAME", help="The tag.")]
) -> Output:
    """Name the latest commit, for --as-of."""
    commit = store[stream].tag(name)
    return message({"stream": stream, "tag": name, "commit": commit}, f"Commit {commit} is tagged {quoted(name)}.")
