"""Predictions and draws as a terminal shows them."""

from collections import Counter
from collections.abc import Iterator, Sequence

from posterity.errors import counted, printable
from posterity.models.draws import Draws, Samples
from posterity.models.predictions import Prediction, Predictions
from posterity.options.summary import SummaryOptions
from posterity.render.figures import Figure, clipped, clipped_all
from posterity.render.text.grid import grid
from posterity.render.text.posteriors import bars, columns_of, figures, paragraph, undefined

_SHOWN = 50


def predictions(found: Predictions) -> str:
    parts = [*_predicted(found[:_SHOWN], found.asking), undefined(found.undefined), _more(len(found))]
    return "\n\n".join(filter(None, parts))


def _predicted(found: Sequence[Prediction], asking: SummaryOptions) -> Iterator[str]:
    if not found:
        yield "There are no observations in this view."
    elif "median" in found[0]:
        keys = clipped_all(each.key for each in found)
        yield columns_of({"key": keys, **figures(found, asking, ("sd", "median"))})
    for each in found:
        if "probabilities" in each and (len(found) == 1 or "median" not in each):
            yield bars("next" if each.key is None else f"next for {clipped(each.key)}", each.probabilities)


def _more(keys: int) -> str:
    return f"... and {counted(keys - _SHOWN, 'more key')}. --format csv or json has them all." * (keys > _SHOWN)


def samples(found: Samples, level: str | None = None) -> str:
    parts = [drawn(each, level) for each in found[:_SHOWN]]
    note = f"{counted(found.draws, 'draw')}, seed {found.seed}; these figures carry simulation error."
    return "\n\n".join(filter(None, [*parts, _more(len(found)), paragraph(f"{note} --format csv lists them.")]))


def drawn(draws: Draws, level: str | None = None) -> str:
    heading = "" if draws.key is None else f"{printable(draws.key)}\n"
    first = next(iter(draws.values()))
    if first.dtype == object:
        shares = {name: count / len(first) for name, count in Counter(first).most_common()}
        return heading + bars("hypothesis", shares)
    if len(first) == 1:
        return heading + grid(["", "draw"], [(name, Figure(values[0])) for name, values in draws.items()])
    summaries = [draws.summary(name, level) for name in draws]
    columns = {"": list(map(clipped, draws)), **figures(summaries, {"level": level})}
    return heading + columns_of({**columns, "error of mean": [Figure(each.error.mean) for each in summaries]})
