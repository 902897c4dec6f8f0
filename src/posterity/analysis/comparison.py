"""What `compare` answers. Each figure is worked out when it is first asked for."""

from __future__ import annotations

from collections.abc import Callable
from datetime import datetime
from functools import cached_property
from typing import Any

import numpy as np

from posterity.analysis import given, sample_ratio, sequential_test
from posterity.analysis.arms import Difference, Ratio
from posterity.analysis.experiment import Experiment
from posterity.analysis.verdict import Rule, verdict
from posterity.core.totals import Totals
from posterity.errors import InputError, ModelError, quoted
from posterity.models import LogNormal, Posterior
from posterity.models.distributions import Distribution
from posterity.models.distributions.base import quiet
from posterity.models.summaries import Record, read_level, summary
from posterity.options.decisions import ComparisonOptions

_FIELDS = ("key", "observations", "mean", "p_best", "expected_loss", "p_beats_control", "difference", "ratio")


def finite(value: Any) -> float | None:
    return float(value) + 0.0 if np.isfinite(value) else None


def finished(figures: dict[str, Any]) -> Record:
    return Record({name: finite(figure) for name, figure in figures.items()})


class Growth(Difference):
    """The exponential of a difference of logarithms: the ratio of two lognormal arms' medians."""

    def moments(self) -> tuple[Any, Any]:
        return np.nan, np.nan  # the exponential of Student's t has none

    def tail(self, x: Any, upper: bool) -> Any:
        return super().tail(np.log(np.maximum(x, 0)), upper)

    def quantile(self, q: Any, upper: bool) -> Any:
        return np.exp(super().quantile(q, upper))


class Arm:
    """One arm's figures. Those against the control are None for the control itself."""

    def __init__(self, whole: Comparison, at: int, p_best: float, loss: float) -> None:
        self._whole, self._at, self._is_control = whole, at, at == whole.experiment.control
        self.key, self.p_best = whole.experiment.keys[at], p_best
        self.expected_loss = loss if loss < np.inf else None

    @cached_property
    def posterior(self) -> Posterior:
        return self._whole.experiment.own(self._at)[0]

    @property
    def observations(self) -> int:
        return int(self._whole.experiment.found.observations[self._at])

    @property
    def mean(self) -> float | None:
        return finite(self._whole.experiment.means[self._at])

    @cached_property
    def p_beats_control(self) -> float | None:
        experiment = self._whole.experiment
        return (
            None
            if self._is_control
            else quiet(experiment.arms.beats)(self._at, experiment.control, self._whole.rule.sign)
        )

    @cached_property
    def difference(self) -> Record | None:
        return self._summary(self._whole.difference)

    @cached_property
    def ratio(self) -> Record | None:
        return self._summary(self._whole.ratio)

    def _summary(self, contrast: Callable[[str], Distribution]) -> Record | None:
        return None if self._is_control else finished(summary(contrast(self.key), {"level": self._whole.level}))

    def to_json(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _FIELDS}

    def __repr__(self) -> str:
        return f"<Arm {quoted(self.key)}: p_best {self.p_best:.4g}>"


class Comparison:
    """Arms set against each other. The JSON's fields are its attributes, and `comparison[key]` is one arm."""

    number: int | None = None
    time: datetime | None = None
    """In a trajectory, those of the last observation that it takes in."""

    @quiet
    def __init__(
        self,
        experiment: Experiment,
        options: ComparisonOptions,
        objection: Callable[[], str | None] = lambda: None,
        unweighted: Callable[[], Totals] | None = None,
    ) -> None:
        """`objection` says why there can be no verdict, if so. Under a half-life, `unweighted` gives the sizes."""
        experiment.check("compare")
        self.experiment, self.rule, self.level = experiment, Rule(options), read_level(options.get("level"))
        self._objection, self._unweighted = objection, unweighted
        self._shares = None if (plan := options.get("split")) is None else sample_ratio.planned(plan, experiment.keys)
        self._best, self._losses = experiment.arms.contest(self.rule.sign)
        if np.isnan(self._best.sum()):
            raise ModelError("The arms' posteriors are too narrow or too wide for floats to compare them.")
        self.control = experiment.keys[experiment.control]
        self.arms = [
            Arm(self, *each)
            for each in zip(range(len(self._best)), self._best.tolist(), self._losses.tolist(), strict=True)
        ]
        self.parameter = next(iter(experiment.groups[0].marginals))
        self.notes = ["Observations without a key are left out."] * experiment.left_out
        if isinstance(experiment.family, LogNormal):
            self.notes.append(
                "Medians are compared, not means. The ratio is of the medians, and the other figures are of their "
                "logarithms. To compare means, such as revenue per user, use the normal model."
            )
        elif not isinstance(experiment.family, sequential_test.TESTED):
            self.notes.append(f"The arms are compared on the model's first parameter, {quoted(self.parameter)}.")

    def __getitem__(self, key: str) -> Arm:
        return self.arms[self.experiment.position(key)]

    @quiet
    def difference(self, key: str) -> Difference:
        """The distribution of an arm's parameter less the control's."""
        return self.experiment.contrast(self.experiment.position(key), Difference)

    @quiet
    def ratio(self, key: str) -> Difference:
        """The distribution of an arm's parameter over the control's."""
        kind = Growth if isinstance(self.experiment.family, LogNormal) else Ratio
        return self.experiment.contrast(self.experiment.position(key), kind)

    @cached_property
    @quiet
    def verdict(self) -> Record:
        experiment = self.experiment
        if objection := self._objection():
            return verdict("none", f"No verdict: {objection}.")
        if self.rule.name != "always-valid":
            return self.rule.on_posteriors(self._best, self._losses, experiment.keys)
        if not isinstance(experiment.family, sequential_test.TESTED):
            lack = f"there is no always-valid test for the {experiment.family.kind} model"
            return verdict("none", f"No verdict: {lack}. At a size fixed in advance, use --rule=probability.")
        statistics = sequential_test.statistics(experiment.family, experiment.found.totals)
        return self.rule.on_data(experiment.family, statistics, experiment.keys, experiment.control)

    @property
    def measure(self) -> str:
        """What `sizes` count."""
        return sample_ratio.measure(self.experiment.family) or "observations"

    @cached_property
    def _totals(self) -> Totals:
        return self._unweighted() if self._unweighted else self.experiment.found.totals

    @property
    def sizes(self) -> list[float]:
        return list(sample_ratio.sizes_of(self.experiment.family, self._totals).tolist())

    @cached_property
    @quiet
    def warnings(self) -> list[str]:
        if self._shares is None:
            return []
        found = sample_ratio.mismatch(self.experiment.family, self._totals, self._shares, self.experiment.keys)
        return [found] if found else []

    def weights(self, floor: float | str | None = None) -> dict[str, float]:
        """Thompson sampling's share of traffic for each arm: `floor` each, and the rest by the chance to be best."""
        least = 0.0 if floor is None else given.figure("floor", floor)
        if not 0 <= least * len(self.arms) <= 1:
            raise InputError(f"--floor {quoted(floor)} is not from 0 to 1/{len(self.arms)}, an equal share.")
        return {arm.key: least + (1 - least * len(self.arms)) * arm.p_best for arm in self.arms}

    def choose(self, seed: int | np.random.Generator | None = None, floor: float | str | None = None) -> str:
        """An arm drawn at those weights, which is the same as taking the best of one draw from each posterior."""
        weights = list(self.weights(floor).values())
        return self.arms[given.generator(seed).choice(len(weights), p=weights)].key

    def to_json(self) -> dict[str, Any]:
        when = {} if self.time is None else {"number": self.number, "time": self.time.isoformat()[:-6] + "Z"}
        arms = [arm.to_json() for arm in self.arms]
        said = {"parameter": self.parameter, "warnings": self.warnings, "notes": self.notes}
        return {**when, "control": self.control, "verdict": self.verdict, "arms": arms, **said}

    def __getstate__(self) -> dict[str, Any]:
        """A pickle can't ask the store later, so it takes the answers along."""
        return {"verdict": self.verdict, "_totals": self._totals, **vars(self), "_objection": None, "_unweighted": None}

    def __repr__(self) -> str:
        return f"<Comparison: {', '.join(f'{quoted(arm.key)} {arm.p_best:.4g}' for arm in self.arms[:10])}>"
