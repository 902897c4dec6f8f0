"""The results of decisions, trials and simulations. Each is its own JSON, and its fields are also attributes."""

from typing import Any, Literal, dataclass_transform

import numpy as np

Decision = Literal["ship", "keep", "equivalent", "continue", "none"]


@dataclass_transform(kw_only_default=True)
class Result(dict[str, Any]):
    def __init__(self, **fields: object) -> None:
        super().__init__(fields)
        vars(self).update(fields)


def finite(value: float) -> float | None:
    return float(value) + 0.0 if np.isfinite(value) else None


class Verdict(Result):
    decision: Decision
    winner: str | None
    reason: str


class Contrast(Result):
    """The posterior of an arm's difference from the control, or of its ratio. A figure that isn't defined is None."""

    mean: float | None
    sd: float | None
    median: float | None
    lower: float | None
    upper: float | None


class EfficacySummary(Contrast):
    p_above: float | None


class Efficacy(Result):
    key: str
    cases: float
    control: str
    control_cases: float
    efficacy: EfficacySummary


class Forecast(Result):
    key: str | None
    p_success: float
    error: float = 0.0
    runs: int | None = None
    """These two are in the JSON only where futures were simulated."""


class Outcome(Result):
    outcome: Decision | Literal["success", "futility"]
    winner: str | None
    probability: float
    error: float


class Look(Result):
    size: float | dict[str, float]
    """Of every arm, or of each."""
    stopped: float


class Simulation(Result):
    outcomes: list[Outcome]
    expected_size: float
    expected_size_error: float
    looks: list[Look]
    runs: int
    seed: int
