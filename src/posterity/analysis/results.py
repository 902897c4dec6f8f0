"""The results of decisions, trials and simulations. Each is its own JSON, and its fields are also attributes."""

from typing import Any, Literal

import numpy as np
lazy import pyarrow as pa

from posterity.core.results import Record, Result, table_of
from posterity.core.types import Real

Decision = Literal["ship", "keep", "equivalent", "continue", "none"]


def finite(value: Real) -> float | None:
    return float(value) + 0.0 if np.isfinite(value) else None


class Verdict(Record):
    decision: Decision
    winner: str | None
    reason: str


class Contrast(Record):
    """The posterior of an arm's difference from the control, or of its ratio. A figure that isn't defined is None."""

    mean: float | None
    sd: float | None
    median: float | None
    lower: float | None
    upper: float | None


class EfficacySummary(Contrast):
    p_above: float | None


class Efficacy(Record):
    key: str
    cases: float
    control: str
    control_cases: float
    efficacy: EfficacySummary


class Forecast(Record):
    key: str | None
    p_success: float
    error: float = 0.0
    runs: int | None = None
    """These two are in the JSON only where futures were simulated."""


class Outcome(Record):
    outcome: Decision | Literal["success", "futility"]
    winner: str | None
    probability: float
    error: float


class Look(Record):
    size: float | dict[str, float]
    """Of every arm, or of each."""
    stopped: float


class Simulation(Result, Record):
    outcomes: list[Outcome]
    expected_size: float
    expected_size_error: float
    looks: list[Look]
    runs: int
    seed: int

    def to_json(self) -> dict[str, Any]:
        return dict(self)

    def to_arrow(self) -> pa.Table:
        """A row for each outcome."""
        whole = {name: figure for name, figure in self.items() if not isinstance(figure, list)}
        return table_of([each | whole for each in self.outcomes])
