"""The answers of `decisions.py`, `fleets.py` and `sources.py`, each with the table that it prints as."""

from collections.abc import Iterable
from functools import partial
from typing import Any

lazy import pyarrow as pa

from posterity.analysis.changes.report import RegimeChange
from posterity.analysis.check.findings import Finding
from posterity.analysis.comparison import Comparison
from posterity.analysis.results import Efficacy, Forecast
from posterity.core.results import Result, ResultList, Results, table_of
from posterity.engine.ledger import Ledger
from posterity.models import Posteriors
from posterity.options.checking import CheckOptions
from posterity.options.decisions import EfficacyOptions, ForecastOptions
from posterity.options.ranking import RankOptions
from posterity.options.view import View
from posterity.render.text import decisions as decision_tables
from posterity.render.text import fleets as fleet_tables
from posterity.render.text import upkeep as upkeep_tables
from posterity.verbs import decisions, fleets, sources
from posterity.verbs.settings import configure
lazy from posterity.connectors.redis.consumer import Reject


class Comparisons(ResultList[Comparison]):
    """A comparison for each step."""

    def __init__(self, steps: Iterable[Comparison], timezone: str) -> None:
        super().__init__(steps)
        self._timezone = timezone

    def __str__(self) -> str:
        return decision_tables.course(self, self._timezone)

    def to_json(self) -> list[dict[str, Any]]:
        return [step.to_json() for step in self]

    def to_arrow(self) -> pa.Table:
        """A row for each arm at each step."""
        rows = [row for step in self for row in step.rows()]
        return table_of(rows) if rows else pa.table({name: pa.nulls(0) for name in ("number", "time", "key")})


class Weights(Result, dict[str, float]):
    """Each arm's share of traffic."""

    def __str__(self) -> str:
        return decision_tables.weights(self)

    def to_json(self) -> list[dict[str, Any]]:
        return [{"key": key, "weight": weight} for key, weight in self.items()]


def forecast(ledger: Ledger, key: str | None, options: ForecastOptions) -> Results[Forecast]:
    return Results(Forecast, decisions.forecast(ledger, key, options), decision_tables.forecast)


def efficacy(ledger: Ledger, options: EfficacyOptions) -> Results[Efficacy]:
    return Results(Efficacy, decisions.efficacy(ledger, options), partial(decision_tables.efficacy, options=options))


def check(ledger: Ledger, key: str | None, options: CheckOptions) -> Results[Finding]:
    return Results(Finding, fleets.check(ledger, key, options), fleet_tables.findings)


def changes(ledger: Ledger, key: str | None, view: View) -> Results[RegimeChange]:
    table = partial(fleet_tables.changes, timezone=ledger.timezone)
    return Results(RegimeChange, fleets.changes(ledger, key, view), table)


def rank(ledger: Ledger, options: RankOptions) -> Posteriors:
    """Its title says what the stream measures, and whether the best or the worst come first."""
    found = fleets.rank(ledger, options)
    stated = configure(ledger, {"as_of": found.commit if "as_of" in options else None})
    direction = stated.lower_is_better if stated.lower_is_better or stated.higher_is_better else None
    found.table = partial(fleet_tables.ranking, options=options, label=stated.label, lower_is_better=direction)
    return found


def rejects(ledger: Ledger) -> Results[Reject]:
    return Results(Reject, sources.rejects(ledger), upkeep_tables.rejects)
