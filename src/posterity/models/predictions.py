"""The next observation."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
lazy import pyarrow as pa

from posterity.core.results import ByName, Result, ResultList, table_of
from posterity.core.types import Floats
from posterity.errors import InputError, listed, quoted
from posterity.models.beliefs import Beliefs
from posterity.models.distributions import Counting, Discrete, Distribution, Mixed
from posterity.models.distributions.base import quiet
from posterity.models.family import Family
from posterity.models.summaries import Summary, summary
from posterity.options.summary import SummaryOptions

_MOST_LISTED = 1000


class Prediction(Result, Summary):
    """That of a label has only `key` and `probabilities`; that of a measurement has no `probabilities`."""

    key: str | None
    probabilities: ByName[float | None]

    def __init__(self, asking: SummaryOptions, **fields: Any) -> None:
        super().__init__(**fields)
        self._asking = asking

    def to_json(self) -> dict[str, Any]:
        return dict(self)

    def __str__(self) -> str:
        return str(Predictions([self], self._asking))


class Predictions(ResultList[Prediction]):
    """Each key's. `undefined` has the reasons why any are."""

    def __init__(self, entries: Iterable[Prediction], asking: SummaryOptions, undefined: Iterable[str] = ()) -> None:
        super().__init__(entries)
        self.asking, self.undefined = asking, list(undefined)

    def to_json(self) -> list[dict[str, Any]]:
        return [each.to_json() for each in self]

    def to_arrow(self) -> pa.Table:
        return table_of(self) if self else pa.table({"key": pa.array([], pa.string())})


@quiet
def predicted(model: Family, beliefs: Beliefs, inputs: Mapping[str, Any], asking: SummaryOptions) -> dict[str, Any]:
    """The figures that apply, as a tree."""
    names = [column.name for column in model.columns[1:] if column.kind == "number" and column.name != "count"]
    taken = list(dict.fromkeys([*names, *beliefs.questions]))
    if unknown := [name for name, value in inputs.items() if name not in taken and value is not None]:
        takes = f"only {listed(taken)}" if taken else "no inputs"
        raise InputError(f"The {model.kind} model's prediction takes {takes}, not {listed(unknown)}.")
    value = model.columns[0]
    optional = {name: 1 for name in beliefs.questions if name in names and inputs.get(name) is None}
    given = model.read({name: inputs.get(name) for name in names} | optional | {"value": value.show(0.0)})
    for name, holds, template in model.rules(given):
        if name != "value" and not holds:
            raise InputError(f"The {name} {quoted(inputs.get(name))} {model.complaint(template, given)}.")
    found = beliefs.predictive(given | {name: inputs.get(name) for name in beliefs.questions})
    if isinstance(found, dict):
        if any(asking.get(name) is not None for name in ("above", "below")):
            raise InputError(f"The {model.kind} model predicts a label, which is neither above nor below a number.")
        return {"probabilities": found}
    return summary(found, asking) | _probabilities(found, given.get("trials"))


def _probabilities(count: Distribution, trials: float | None) -> dict[str, dict[str, Floats]]:
    """The chance of each count, up to the trials or to where a millionth is left, unless those are too many."""
    if not isinstance(count.parts if isinstance(count, Mixed) else count, Counting | Discrete):
        return {}
    most = np.nanmax(count.isf(1e-6), initial=0) if trials is None else trials
    if most > _MOST_LISTED:
        return {}
    if isinstance(count, Discrete):
        return {"probabilities": {str(k): chances for k, chances in enumerate(count.probabilities.T)}}
    return {"probabilities": {str(k): count.pdf(k) for k in range(int(most) + 1)}}
