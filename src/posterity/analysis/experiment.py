"""The arms of a test: which keys take part, under which priors, and which is the control."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from posterity.analysis import given
from posterity.analysis.arms import Arms, Difference, Ratio, check_defined, lined_up, main
from posterity.core.names import as_name
from posterity.errors import InputError, NotFoundError, listed, quoted
from posterity.models import Model, Posteriors
from posterity.models.distributions import Distribution
from posterity.options.decisions import MOST_ARMS


class Experiment:
    left_out = False
    """Whether there were also observations without a key."""

    def __init__(self, found: Posteriors, priors: Mapping[str, Model], control: str | None = None) -> None:
        self.found, self.priors, self.family = found, priors, given.family(found.model)
        self.keys: list[str] = list(found.keys)
        for key, prior in priors.items():
            self.position(key)
            given.check_prior(key, prior, found.model)
        if control is None:
            named = [key for key in self.keys if key and key.casefold() == "control"]
            control = "control" if "control" in named else named[0] if named else None
        self.control = 0 if control is None else self.position(control)

    def position(self, key: str) -> int:
        if (key := as_name(key, "key")) not in self.keys:
            raise NotFoundError(f"There is no arm {quoted(key)}. The arms are {listed(self.keys)}.")
        return self.keys.index(key)

    def own(self, at: int) -> Posteriors:
        """One arm, under its own prior."""
        found, key = self.found, self.keys[at]
        model = self.priors.get(key, found.model)
        return Posteriors(model, found.totals.take(np.array([at])), [key], found.stream, found.commit)

    @cached_property
    def groups(self) -> list[Posteriors]:
        """The arms in order, in as few parts as their priors allow."""
        return list(map(self.own, range(len(self.keys)))) if self.priors else [self.found]

    def check(self, verb: str, least: int = 2) -> None:
        """Refuse unless there are arms to set against each other."""
        main(self.groups[0], verb)
        if len(self.keys) > MOST_ARMS:
            raise InputError(
                f"`{verb}` takes at most {MOST_ARMS:,} arms, not {len(self.keys):,}. Pick some with --arm, or `rank`."
            )
        if len(self.keys) < least:
            have = f"only {quoted(self.keys[0])}" if self.keys else "none"
            raise InputError(
                f"`{verb}` needs at least {'two arms' if least > 1 else 'one arm'}, and this view has {have}. "
                "An arm is a key: give observations one with --key."
            )
        for group in self.groups:
            check_defined(group, verb)

    @cached_property
    def arms(self) -> Arms:
        return lined_up([group.marginal() for group in self.groups])

    @cached_property
    def means(self) -> Any:
        return np.concatenate([group.mean for group in self.groups])

    def marginal(self, at: int) -> Distribution:
        return self.groups[at].marginal()[0] if self.priors else self.found.marginal()[at]

    def contrast(self, at: int, kind: type[Difference] | type[Ratio]) -> Difference:
        if at == self.control:
            raise InputError(f"{quoted(self.keys[at])} is the control. Name one of the other arms.")
        return kind(self.arms, at, self.control, [self.marginal(at), self.marginal(self.control)])
