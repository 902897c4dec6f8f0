"""Commands that ask something of a posterior."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer

from posterity.cli.app import Key, StreamName, command
from posterity.cli.output import Output
from posterity.core.lazy import Lazy, pa
from posterity.errors import InputError, counted, printable, quoted
from posterity.options.base import only, validated
from posterity.options.summary import ExplainOptions, PredictOptions, SummaryOptions
from posterity.options.view import View
from posterity.render.figures import Figure, clipped, clipped_all
from posterity.render.text.grid import grid

if TYPE_CHECKING:
    from posterity import Store
    from posterity.models.draws import Draws
    from posterity.render.text import explanation
    from posterity.render.text import posteriors as text
else:
    explanation = Lazy("posterity.render.text.explanation")
    text = Lazy("posterity.render.text.posteriors")

Level = Annotated[str | None, typer.Option(metavar="P", help="The probability inside each interval (0.95).")]
_SHOWN = 50


@command("bag", "coin --at 3")
def explain(store: "Store", stream: StreamName, key: Key = None, *, options: ExplainOptions) -> Output:
    """Show one step, by default the last: prior, evidence, posterior."""
    step = store[stream].explain(key, **options)
    return Output(lambda: step, lambda: explanation.text(step))


@command("coin --trials 10", "faults --exposure 24 --above 3", "price area=92")
def predict(
    store: "Store",
    stream: StreamName,
    features: Annotated[list[str] | None, typer.Argument(metavar="[FEATURE=X]...", help="For a regression.")] = None,
    key: Key = None,
    level: Level = None,
    *,
    inputs: PredictOptions,
    view: View,
) -> Output:
    """Show what to expect of the next observation."""
    posteriors, given = store[stream].posteriors(key, **view), {**inputs, **({"level": level} if level else {})}
    for word in features or ():
        name, _, value = word.rpartition("=")
        if not name or name in given:
            raise InputError(f"{quoted(word)} is not FEATURE=X, or names a feature a second time.")
        given[name] = value
    found = posteriors.predict(**given)

    def table() -> str:
        parts = [
            *_predictions(found[:_SHOWN], validated(SummaryOptions, only(SummaryOptions, given))),
            text.reasons([posteriors[:_SHOWN]]),
        ]
        return "\n\n".join(part for part in (*parts, _more(len(found))) if part)

    return Output(lambda: found, table)


def _predictions(found: Sequence[Any], asking: Mapping[str, Any]) -> Iterator[str]:
    if not found:
        yield "There are no observations in this view."
    elif "median" in found[0]:
        keys = clipped_all(each.key for each in found)
        yield text.columns_of({"key": keys, **text.figures(found, asking, ("sd", "median"))})
    for each in found:
        if "probabilities" in each and (len(found) == 1 or "median" not in each):
            yield text.bars("next" if each.key is None else f"next for {clipped(each.key)}", each.probabilities)


def _more(keys: int) -> str:
    return f"... and {counted(keys - _SHOWN, 'more key')}. --format csv or json has them all." * (keys > _SHOWN)


@command("coin", "ab --draws 100000 --seed 7 --format csv")
def sample(
    store: "Store",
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

    def arrow() -> Iterator[Any]:
        for each in found:
            yield pa.table([pa.repeat(pa.scalar(each.key, pa.string()), draws), *each.values()], ["key", *each])

    def table() -> str:
        parts = [_drawn(each, level) for each in found[:_SHOWN]]
        note = f"{counted(draws, 'draw')}, seed {seed}; these figures carry simulation error. --format csv lists them."
        return "\n\n".join(part for part in (*parts, _more(len(found)), text.paragraph(note)) if part)

    return Output(lambda: [each.to_json() for each in found], table, arrow)


def _drawn(draws: "Draws", level: str | None) -> str:
    heading = "" if draws.key is None else f"{printable(draws.key)}\n"
    first = next(iter(draws.values()))
    if first.dtype == object:
        shares = {name: count / len(first) for name, count in Counter(first).most_common()}
        return heading + text.bars("hypothesis", shares)
    if len(first) == 1:
        return heading + grid(["", "draw"], [(name, Figure(values[0])) for name, values in draws.items()])
    summaries = [draws.summary(name, level) for name in draws]
    columns = {"": list(map(clipped, draws)), **text.figures(summaries, {"level": level})}
    return heading + text.columns_of({**columns, "error of mean": [Figure(each.error.mean) for each in summaries]})
