"""The same observations under several models."""

from collections.abc import Sequence
from copy import copy
from typing import Any, overload

import numpy as np
lazy import pyarrow as pa

from posterity.core.results import Result
from posterity.models.distributions.base import quiet
from posterity.models.posterior import Posterior, Posteriors
from posterity.models.wide import Wide


class Replays(Result, Sequence[Posterior]):
    """Every key under the first model, then under the next. `groups` has each model's together."""

    def __init__(self, groups: Sequence[Posteriors]) -> None:
        self.groups = groups

    def __len__(self) -> int:
        return sum(map(len, self.groups))

    @overload
    def __getitem__(self, index: int) -> Posterior: ...
    @overload
    def __getitem__(self, index: slice) -> list[Posterior]: ...
    def __getitem__(self, index: int | slice) -> Posterior | list[Posterior]:
        if isinstance(at := range(len(self))[index], range):
            return [self[each] for each in at]
        group, key = divmod(at, len(self.groups[0]))
        return self.groups[group][key]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def __repr__(self) -> str:
        return "\n".join(map(repr, self.groups))

    def to_json(self) -> list[dict[str, Any]]:
        return [entry for group in self.groups for entry in group.to_json()]

    @property
    def arrow_is_json(self) -> bool:
        return len(self.groups) == 1

    def to_arrow(self) -> pa.Table:
        """Several models' columns differ, so theirs come from the JSON."""
        return self.groups[0].to_arrow() if self.arrow_is_json or not len(self) else super().to_arrow()


def _evidence(group: Posteriors) -> Wide:
    """In double length where it can be had, since a Bayes factor is a small difference of two."""
    return Wide(group.log_evidence) if group.basis else group.model.log_evidence(group.totals)


@quiet
def side_by_side(replays: Sequence[Posteriors]) -> Replays:
    """Each gets its `spec` and, if there are several, its Bayes factor against the first."""
    first, groups = replays[0], list(map(copy, replays))
    evidence = [_evidence(group) for group in groups if len(groups) > 1]
    for at, group in enumerate(groups):
        group.extra = {**group.extra, "spec": group.model.spec()}
        if len(groups) > 1:
            # Probabilities of counts and densities of measurements can't be set against each other.
            alike = group.model.discrete == first.model.discrete
            logs = (evidence[at] - evidence[0]).hi if alike else np.full(len(group), np.nan)
            group.extra |= {"bayes_factor": np.exp(logs), "log_bayes_factor": logs}
    return Replays(groups)
