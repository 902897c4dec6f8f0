"""The results of decisions and rankings, each with its table."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from typing import Any

from posterity.analysis.comparison import Comparison
from posterity.core.lazy import pa
from posterity.core.results import Result, table_of
from posterity.engine.ledger import Ledger
from posterity.models import Posteriors
from posterity.options.ranking import RankOptions
from posterity.render.text import decisions, fleets
from posterity.verbs.settings import configure


class Comparisons(Result, list[Comparison]):
    """A comparison for each step."""

    def __init__(self, steps: Iterable[Comparison], timezone: str) -> None:
        super().__init__(steps)
        self._timezone = timezone

    def __str__(self) -> str:
        return decisions.course(self, self._timezone)

    def to_json(self) -> list[dict[str, Any]]:
        return [step.to_json() for step in self]

    def to_arrow(self) -> pa.Table:
        """A row for each arm at each step."""
        rows = [row for step in self for row in step.rows()]
        return table_of(rows) if rows else pa.table({name: pa.nulls(0) for name in ("number", "time", "key")})


class Weights(Result, dict[str, float]):
    """Each arm's share of traffic."""

    def __str__(self) -> str:
        return decisions.weights(self)

    def to_json(self) -> list[dict[str, Any]]:
        return [{"key": key, "weight": weight} for key, weight in self.items()]


def as_ranking(ledger: Ledger, found: Posteriors, options: RankOptions) -> Posteriors:
    """Its title says what the stream measures, and whether the best or the worst come first."""
    stated = configure(ledger, {"as_of": found.commit if "as_of" in options else None})
    direction = stated.lower_is_better if stated.lower_is_better or stated.higher_is_better else None
    found.table = partial(fleets.ranking, options=options, label=stated.label, lower_is_better=direction)
    return found
