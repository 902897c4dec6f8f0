"""The arms of a test: which keys take part, under which priors, on which parameter, and which is the control."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from posterity.analysis.arms import Arms, Difference, lined_up
from posterity.core.names import as_name
from posterity.core.types import Floats
from posterity.errors import InputError, ModelError, NotFoundError, listed, quoted
from posterity.models import Model, Posteriors
from posterity.models.distributions import Distribution
from posterity.models.distributions.base import quiet
from posterity.options.decisions import MOST_ARMS

_CONTROLS = ("control", "placebo", "baseline")


def named_control(keys: Iterable[str]) -> str | None:
    """The key whose name says that it is the control."""
    named = [key for key in keys if key and key.casefold() in _CONTROLS]
    return min(named, key=lambda key: (_CONTROLS.index(key.casefold()), key not in _CONTROLS), default=None)


def check_priors(priors: Mapping[str, Model], keys: list[str], model: Model) -> None:
    """An arm's own prior is laid over the stream's totals, so both must sum the same things."""
    ours = model.likelihood_model
    for key, prior in priors.items():
        if key not in keys:
            raise NotFoundError(f"There is no arm {quoted(key)}. The arms are {listed(keys)}.")
        if not model.reduces_to_sums:
            raise ModelError(f"--prior needs a model of sums. To see {quoted(key)} under another prior, use `replay`.")
        theirs = prior.likelihood_model
        inputs = [[(column.name, column.labels) for column in each.columns] for each in (ours, theirs)]
        if theirs.kind != ours.kind or prior.layout != model.layout or inputs[0] != inputs[1]:
            raise ModelError(f"The prior of {quoted(key)}, {quoted(prior)}, is not one for {quoted(ours.kind)} data.")


@dataclass(frozen=True, eq=False)
class Experiment:
    found: Posteriors
    priors: Mapping[str, Model] = field(default_factory=dict)
    stated_control: str | None = None
    stated_parameter: str | None = None
    left_out: bool = False
    """Whether there were also observations without a key."""

    def __post_init__(self) -> None:
        check_priors(self.priors, self.keys, self.found.model)

    @property
    def family(self) -> Model:
        return self.found.model.likelihood_model

    @cached_property
    def keys(self) -> list[str]:
        return list(self.found.keys)

    @cached_property
    def control(self) -> int:
        key = self.stated_control or named_control(self.keys)
        return 0 if key is None else self.position(key)

    @property
    def parameter(self) -> str:
        return self.stated_parameter or next(iter(self.groups[0].marginals))

    @property
    def on_main_parameter(self) -> bool:
        return self.parameter == next(iter(self.groups[0].marginals))

    def position(self, key: str) -> int:
        if (key := as_name(key, "key")) not in self.keys:
            raise NotFoundError(f"There is no arm {quoted(key)}. The arms are {listed(self.keys)}.")
        return self.keys.index(key)

    def own(self, at: int) -> Posteriors:
        """One arm, under its own prior."""
        one = self.found.take(np.array([at]))
        if (prior := self.priors.get(self.keys[at])) is None:
            return one
        return Posteriors(prior, one.totals, one.keys, one.stream, one.commit)

    @cached_property
    def groups(self) -> list[Posteriors]:
        """The arms in order, in as few parts as their priors allow."""
        return list(map(self.own, range(len(self.keys)))) if self.priors else [self.found]

    @cached_property
    def marginals(self) -> list[Distribution]:
        """Each group's distribution of the parameter."""
        return [group.marginal(self.stated_parameter) for group in self.groups]

    def widened(self, factors: Floats) -> Experiment:
        """With each arm's data worth so many times less (a quasi-posterior), for rows that vary more than the model."""
        found = self.found
        totals = found.totals.scaled(1 / factors)
        return replace(self, found=Posteriors(found.model, totals, found.keys, found.stream, found.commit))

    def check_parameter(self, verb: str) -> None:
        """Refuse unless there is a number on which to compare so many arms."""
        kind, unknowns = self.found.model.kind, self.groups[0].marginals
        if not unknowns:
            raise ModelError(
                f"`{verb}` needs a model with a numeric parameter, such as bernoulli, poisson, normal or a grid. "
                f"The {quoted(kind)} model has only a table of hypotheses."
            )
        if self.stated_parameter is None and not self.family.has_main_parameter:
            raise ModelError(f"Say what to compare in the {kind} model, with --parameter NAME: {listed(unknowns)}.")
        if len(self.keys) > MOST_ARMS:
            raise InputError(
                f"`{verb}` takes at most {MOST_ARMS:,} arms, not {len(self.keys):,}. Pick some with --arm, or `rank`."
            )

    @quiet
    def check(self, verb: str, least: int = 2) -> None:
        """Also unless there are enough arms, and each has a posterior."""
        if len(self.keys) < least:
            have = f"only {quoted(self.keys[0])}" if self.keys else "none"
            raise InputError(
                f"`{verb}` needs at least {'two arms' if least > 1 else 'one arm'}, and this view has {have}. "
                "An arm is a key: give observations one with --key."
            )
        self.check_parameter(verb)
        for group, marginal in zip(self.groups, self.marginals, strict=True):
            # A mean is quick to check, though a posterior can be proper without one.
            if np.isnan(marginal.moments()[0].sum()) and not (defined := marginal.defined).all():
                one = group[int(defined.argmin())]
                whose = "The posterior" if one.key is None else f"The posterior of {quoted(one.key)}"
                why = one.undefined or "it needs more data"
                raise ModelError(
                    f"{whose} is undefined: {why}. Wait for more data, or give it a proper prior (an arm's is --prior)."
                )

    @cached_property
    def arms(self) -> Arms:
        return lined_up(self.marginals)

    @cached_property
    def means(self) -> Floats:
        return np.concatenate([each.mean for each in self.marginals])

    def marginal(self, at: int) -> Distribution:
        return self.marginals[at][0] if self.priors else self.marginals[0][at]

    def contrast(self, at: int, kind: type[Difference]) -> Difference:
        if at == self.control:
            raise InputError(f"{quoted(self.keys[at])} is the control. Name one of the other arms.")
        return kind(self.arms, at, self.control, [self.marginal(at), self.marginal(self.control)])
