"""The figures of a posterior: for many keys at once, and for one."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, Unpack

import numpy as np

from posterity.core.results import ByName, by_name
from posterity.core.totals import Totals
from posterity.core.types import Floats, Ints, Mask
from posterity.errors import ModelError, listed, quoted
from posterity.models import serialize
from posterity.models.beliefs import Basis, Beliefs, BeliefsOfTotals
from posterity.models.distributions import Discrete, Distribution, transformed
from posterity.models.distributions.base import quiet
from posterity.models.family import Family
from posterity.models.summaries import Summary, read_level, summaries, threshold
from posterity.options.base import validated
from posterity.options.summary import SummaryOptions


class Answers[F: Family]:
    """Arrays with NaN where a figure is undefined. `Posteriors` adds whose they are."""

    def __init__(self, model: F, totals: Totals, asking: SummaryOptions, basis: Basis | None) -> None:
        self.model, self.totals, self.asking, self.basis = model, totals, asking, basis

    def __len__(self) -> int:
        return self.totals.size or 0

    @cached_property
    def whole(self) -> Totals:
        """The totals, with those that the prior inherited."""
        return self.model.with_inherited(self.totals)

    @cached_property
    def beliefs(self) -> Beliefs:
        return quiet(self.basis.beliefs)() if self.basis else BeliefsOfTotals(self.model, self.totals)

    @cached_property
    def fields(self) -> dict[str, Any]:
        """The JSON's further fields that the model adds, such as `change`."""
        return quiet(self.beliefs.fields)()

    @property
    def observations(self) -> Ints | Floats:
        """Floats only where one is too large for an integer."""
        counts: Floats = self.totals["observations"].rounded()
        return counts.astype(np.int64) if counts.max(initial=0) < 2**63 else counts

    @cached_property
    def parameters(self) -> dict[str, Any]:
        return quiet(self.beliefs.parameters)()

    @cached_property
    def log_evidence(self) -> Floats:
        return quiet(self.beliefs.log_evidence)()

    @cached_property
    def marginals(self) -> dict[str, Distribution]:
        """Each unknown's distribution, the main one first. A table of hypotheses has none."""
        return quiet(self.beliefs.marginals)()

    def marginal(self, name: str | None = None) -> Distribution:
        if not self.marginals:
            raise ModelError("A table of hypotheses has no numeric parameter. Its probabilities are in `parameters`.")
        if name is not None and name not in self.marginals:
            raise ModelError(
                f"The {self.model.kind} model has no parameter {quoted(name)}, only {listed(self.marginals)}."
            )
        return self.marginals[name or next(iter(self.marginals))]

    @property
    def defined(self) -> Mask:
        """Which are proper."""
        return self.marginal().defined if self.marginals else np.ones(len(self), bool)

    @property
    def mean(self) -> Floats:
        return np.asarray(self.marginal().mean)

    @property
    def sd(self) -> Floats:
        return np.asarray(self.marginal().sd)

    @property
    def median(self) -> Floats:
        return np.asarray(self.marginal().median)

    @property
    def mode(self) -> Floats:
        return np.asarray(self.marginal().mode)

    def interval(self, level: float = 0.95, hdi: bool = False) -> tuple[Floats, Floats]:
        return (self.marginal().hdi if hdi else self.marginal().interval)(read_level(level))

    def above(self, value: float | str) -> Floats:
        return np.asarray(self.marginal().sf(threshold("above", value)))

    def below(self, value: float | str) -> Floats:
        return np.asarray(self.marginal().below(threshold("below", value)))

    @cached_property
    def summary(self) -> dict[str, dict[str, Floats]]:
        return summaries(self.marginals, self.asking)

    def summarise(self, **asking: Unpack[SummaryOptions]) -> dict[str, dict[str, Floats]]:
        return summaries(self.marginals, self.asking | validated(SummaryOptions, asking)) if asking else self.summary


class Answer:
    """The figures of one key, as plain numbers with None where one is undefined. `Posterior` adds whose they are."""

    @cached_property
    def many(self) -> Answers[Any]:
        raise NotImplementedError

    @cached_property
    def parameters(self) -> ByName[Any]:
        found: ByName[Any] = by_name(first(self.many.parameters))
        return found

    @cached_property
    def summary(self) -> ByName[Summary]:
        return self.summarise()

    def summarise(self, **asking: Unpack[SummaryOptions]) -> ByName[Summary]:
        return ByName({name: Summary(**each) for name, each in first(self.many.summarise(**asking)).items()})

    @property
    def log_evidence(self) -> float | None:
        return _figure(self.many.log_evidence)

    @property
    def undefined(self) -> str | None:
        """Why the posterior is improper, if it is."""
        return None if self.many.defined[0] else self.many.beliefs.why_undefined()

    # The main parameter

    @property
    def mean(self) -> float | None:
        return _figure(self.many.mean)

    @property
    def sd(self) -> float | None:
        return _figure(self.many.sd)

    @property
    def median(self) -> float | None:
        return _figure(self.many.median)

    @property
    def mode(self) -> float | str | None:
        """The most probable value, or hypothesis."""
        return _figure(self.many.mode) if self.many.marginals else max(self.parameters, key=self.parameters.__getitem__)

    def interval(self, level: float = 0.95, hdi: bool = False) -> tuple[float | None, float | None]:
        lower, upper = self.many.interval(level, hdi)
        return _figure(lower), _figure(upper)

    def hdi(self, level: float = 0.95) -> tuple[float | None, float | None]:
        return self.interval(level, hdi=True)

    def above(self, value: float | str) -> float | None:
        return _figure(self.many.above(value))

    def below(self, value: float | str) -> float | None:
        return _figure(self.many.below(value))

    def marginal(self, name: str | None = None) -> Distribution:
        return self.many.marginal(name)[0]

    def transform(self, function: str | Callable[[Floats], Floats], name: str | None = None) -> Distribution:
        """The distribution of its logit, odds, log or reciprocal, or of any monotone function of it."""
        return transformed(self.marginal(name), function)

    @property
    def distribution(self) -> Any:
        """As a frozen scipy distribution (for hypotheses, over their positions); None while it is improper."""
        if not self.many.marginals:
            return Discrete(np.array(list(self.parameters.values())), np.arange(len(self.parameters))).scipy()
        return self.marginal().scipy() if self.marginal().defined else None


def first(tree: object) -> Any:
    return serialize.entries(tree, 1)[0]


def _figure(values: Floats) -> float | None:
    return float(values[0]) if np.isfinite(values[0]) else None
