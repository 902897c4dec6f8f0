"""What a family states of its posteriors, and of its data for verdicts, forecasts, pooling and checks.

`summing.py` has what it states of an observation, and `spec.py` of its prior. `bernoulli.py` is the file to imitate.
"""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from pydantic import model_validator

from posterity.core.exact import Exact
from posterity.core.numbers import number
from posterity.core.totals import Totals
from posterity.core.types import Floats, Real
from posterity.errors import InputError, ModelError, quoted
from posterity.models import inheritance, serialize
from posterity.models.distributions import Distribution
from posterity.models.kernels import Kernel
from posterity.models.quick import Sums
from posterity.models.summing import SLICE, Row, Summing
from posterity.models.wide import Wide

Truth = Mapping[str, Floats]
"""Each unknown's true value in each of many runs."""
Simulated = Mapping[str, Real | Exact]
"""Some of a family's totals by name, in each of many runs. The others are 0."""


def exactly(simulated: Real | Exact) -> Exact:
    if not isinstance(simulated, Exact) and not np.isfinite(simulated).all():
        raise ModelError("The future is too uncertain to simulate in floats. It needs more data, or a firmer prior.")
    return Exact.of(simulated)


class Classical(NamedTuple):
    """What the data alone say of the main parameter."""

    estimate: Floats
    lower: Floats
    upper: Floats
    method: str


class Family(Summing):
    """The totals that it is given include the inherited ones, and (but in `parameters`) are those of many keys."""

    needs: ClassVar[str] = "more data"
    """What it takes for an improper posterior to become proper."""
    has_main_parameter: ClassVar[bool] = True
    """Whether keys may be compared on the first unknown when none is named. A regression's first slope won't do."""

    # What a family states

    def parameters(self, totals: Totals) -> dict[str, Any]:
        """The posterior's parameters: floats for one key's totals, arrays for many."""
        raise NotImplementedError

    def marginals(self, totals: Totals) -> dict[str, Distribution]:
        """The distribution of each unknown, the main one first."""
        raise NotImplementedError

    # What a family may state

    def log_mass(self, totals: Totals) -> Wide:
        """The log of the likelihood's integral against the prior, up to a constant; NaN where it diverges."""
        return Wide(np.full(totals.size or 0, np.nan))

    def quick_log_mass(self, sums: Sums) -> Floats | None:
        """`log_mass` in plain floats, for the filters that need millions; NaN where only `log_mass` is good enough."""
        return None

    def predictive(self, totals: Totals, given: Row) -> Distribution | dict[str, Floats]:
        """The next observation, given its other inputs: a distribution, or each label's chance."""
        raise ModelError(f"The {self.kind} model makes no predictions.")

    def draw(self, totals: Totals, rng: np.random.Generator, draws: int) -> dict[str, Floats]:
        """Draws of each unknown, from the totals of one key. A family whose unknowns are dependent overrides this."""
        return {name: each[0].sample(rng, draws) for name, each in self.marginals(totals).items()}

    def mean_and_weight(self, totals: Totals) -> tuple[Floats, Floats] | None:
        """The main parameter's mean and what it weighs against new data, if it moves as a weighted average."""
        return None

    def estimate(self, then: Totals, now: Totals) -> Floats | None:
        """What the data between two totals pull that mean towards."""
        classical = self.classical(now - then, 0.5)
        return classical.estimate if classical else None

    def classical(self, totals: Totals, level: float) -> Classical | None:
        return None

    def why_undefined(self, totals: Totals) -> str:
        return f"the prior is improper, and the posterior needs {self.needs}"

    @property
    def discrete(self) -> bool:
        """Whether the evidence is a probability, rather than a density."""
        return self.columns[0].kind != "number"

    def check_weighting(self, what: str) -> None:
        """Refuse `what`, "half-life" or "discount", if a fraction of an observation has no meaning."""

    def impossible(self, totals: Totals) -> Any:
        """Which keys' own totals rule out every hypothesis: a bool or a mask, or None if none can."""
        return None

    def weighing(self, weights: Mapping[str, object]) -> dict[str, Any]:
        """The row that stands for evidence given as a weight for each hypothesis."""
        raise ModelError(f"Only a table of hypotheses can be weighed, not the {self.kind} model.")

    def in_data_units(self, values: Floats) -> tuple[str | None, Floats]:
        """What the main parameter is to a user, such as "the mean life", and that at some of its values."""
        return None, values

    def events(self, totals: Totals) -> Floats | None:
        """For durations, how many ended in an event. The other observations were censored."""
        return None

    # For a verdict, pooling and the checks: the data as an outcome seen over a size

    kernel: ClassVar[Kernel | None] = None
    """How the outcome varies. With it, a family states `outcome_and_size`; or, having no sums, the same of a row."""
    size_input: ClassVar[str | None] = None
    """The input that gives a row's size, if that is settled before its outcome: trials, but not a duration."""
    logarithmic: ClassVar[bool] = False
    """Whether the main parameter is a logarithm, so that a difference in it is a ratio of medians."""
    hazard: ClassVar[bool] = False
    """Whether the main parameter is a hazard, of which neither more nor less is better until a user says so."""

    def outcome_and_size(self, totals: Totals) -> tuple[Exact, Exact]:
        """Two sums over the rows, whose quotient estimates the main parameter."""
        raise NotImplementedError

    def row_outcome_and_size(self, row: Row) -> tuple[Real, Real]:
        """The same of one observation in each row. This default takes them from the row's terms."""
        terms = dict.fromkeys(self.layout, 0.0) | {name: math.prod(term) for name, term in self.terms(row).items()}  # type: ignore[arg-type]
        return self.outcome_and_size(terms | {"observations": 1.0})  # type: ignore[arg-type, return-value]

    def squared_outcomes(self, totals: Totals) -> Exact | None:
        """Their sum, if the totals settle it and every observation has size 1. Then no row need be read for it."""
        return None

    @property
    def linear_features(self) -> tuple[str, ...]:
        """The inputs in which a value's mean is linear. Each is also an unknown, as `intercept` may be."""
        return ()

    def sizes(self, totals: Totals) -> Floats:
        """Each key's sum of `size_input`, or else its observations."""
        found: Floats = (self.outcome_and_size(totals)[1] if self.size_input else totals["observations"]).rounded()
        return found

    # For forecasts and simulations

    def simulate(self, truth: Truth, size: float, rng: np.random.Generator) -> Simulated:
        """Each run's totals of `size` more observations (or of so much `size_input`), drawn whole."""
        raise ModelError(f"The {self.kind} model can't simulate its observations.")

    def simulate_follow_up(self, truth: Truth, at_risk: int, time: float, rng: np.random.Generator) -> Simulated:
        """For durations, what so many who are at risk add to the totals if they are followed for a further time."""
        raise ModelError(f"--follow-up is for durations, not for the {self.kind} model.")

    def sums_of_count(self, counts: Floats, size: float) -> Simulated | None:
        """The totals of each count in a size, if a future is one count. A forecast then lists them, and is exact."""
        return None

    # Priors handed on

    @model_validator(mode="after")
    def _check_inherited(self) -> Self:
        _ = self.prior_totals
        return self

    @cached_property
    def prior_totals(self) -> Totals:
        """The inherited totals."""
        return inheritance.read(self.layout, self.inherited or {})

    def with_inherited(self, totals: Totals) -> Totals:
        return totals + self.prior_totals if self.inherited else totals

    def inherit(self, totals: Totals, discount: float | str = 1.0) -> Self:
        """The model whose prior is this one's plus `discount` times one key's totals."""
        if not 0 <= (weight := number(discount)) <= 1:
            raise InputError(f"The discount {quoted(discount)} is not between 0 and 1.")
        if weight != 1:
            self.check_weighting("discount")
        handed = self.with_inherited(totals.scaled(weight) if weight else Totals(self.layout))
        return type(self)(**{**self.spec(), "inherited": inheritance.written(handed) or None})

    def log_evidence(self, totals: Totals) -> Wide:
        """The log probability of many keys' own totals; NaN under an improper prior."""
        prior = self.log_mass(self.with_inherited(Totals(self.layout, 1)))
        if np.isnan(prior.hi[0]):
            return Wide(np.full(totals.size or 0, np.nan))
        return self.log_mass(self.with_inherited(totals)) - prior

    # What a store keeps

    def digest(self, totals: Totals) -> dict[str, serialize.Tree]:
        """What a store shows to SQL: the parameters, unless there are too many."""
        return self.parameters(totals)

    def stored(self, totals: Totals) -> list[str]:
        """Each key's `digest`, as JSON."""
        if totals.size is None:
            return [serialize.text(self.digest(self.with_inherited(totals)))]
        found, step = [], SLICE // (1 + len(self.layout) // 16)
        with np.errstate(all="ignore"):
            for first in range(0, totals.size, step):
                part = self.with_inherited(totals.take(slice(first, first + step)))
                found += serialize.texts(self.digest(part), part.size or 0)
        return found
