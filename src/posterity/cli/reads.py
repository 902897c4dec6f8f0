"""Commands that show what a stream holds."""

from typing import TYPE_CHECKING, Annotated

import typer

from posterity.cli.app import Key, StreamName, command
from posterity.cli.output import Output, message
from posterity.core.results import Result
from posterity.errors import counted, quoted
from posterity.options.summary import SummaryOptions
from posterity.options.view import BelievedOption, View
from posterity.render.text.grid import grid

if TYPE_CHECKING:
    from posterity import Store

_SHOWN = 50  # rows of an export, as a table


@command("coin", "ab --as-of monday --above 0.1", "fleet --key pump-7 --half-life 7d")
def show(store: Store, stream: StreamName, key: Key = None, *, view: View, asking: SummaryOptions) -> Result:
    """Show each key's posterior, now or in any view."""
    return store[stream].show(key, **view, **asking)


@command("coin", "ab --every day --format csv")
def history(
    store: Store,
    stream: StreamName,
    key: Key = None,
    every: Annotated[
        str | None, typer.Option(metavar="N|hour|day|week|month|year|commit", help="Thin the history.")
    ] = None,
    *,
    view: View,
    asking: SummaryOptions,
    believed: BelievedOption,
) -> Result:
    """Show the posterior after each observation, as corrected since."""
    return store[stream].trajectory(key, every=every, **view, **asking, **believed)


@command("coin", "coin --model bernoulli --model 'bernoulli alpha=20 beta=20'")
def replay(
    store: Store,
    stream: StreamName,
    model: Annotated[list[str] | None, typer.Option(metavar="SPEC", help="Another model; may be repeated.")] = None,
    key: Key = None,
    into: Annotated[str | None, typer.Option(metavar="NEW", help="Keep the result as a new stream.")] = None,
    *,
    view: View,
    asking: SummaryOptions,
) -> Result:
    """Run the raw log again, under its own model or others."""
    return store[stream].replay(*model or (), key=key, into=into, **view, **asking)


@command("ab", "ab --since 2026-03-01 --format json")
def log(store: Store, stream: StreamName, *, view: View) -> Result:
    """Show each commit: when, by whom, from what, how many."""
    return store[stream].log(**view)


@command("ab --output ab.parquet", "ab --since 2026-03-01 --format csv")
def export(
    store: Store,
    stream: StreamName,
    output: Annotated[str | None, typer.Option(metavar="FILE", help="A .jsonl, .parquet, .json or .csv file.")] = None,
    key: Key = None,
    *,
    view: View,
) -> Output:
    """Write out the observations themselves."""
    target = store[stream]
    if output is not None:
        target.export(output, key=key, **view)
        return message({"stream": stream, "output": output}, f"Wrote {quoted(output)}.")

    def table() -> str:
        whole = target.export(key=key, **view)
        rows = whole.slice(0, _SHOWN).to_pylist()
        more = f"\n... and {counted(len(whole) - _SHOWN, 'other')}; use --output FILE or --format csv for all."
        return grid(whole.column_names, [list(row.values()) for row in rows]) + more * (len(whole) > _SHOWN)

    return Output(list, table, lambda: target.observations(key, **view), large=True)
