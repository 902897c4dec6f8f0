"""A bag of marbles in unknown numbers of known colours. Each composition is a hypothesis."""

import math
from functools import cached_property
from itertools import combinations
from typing import Annotated

import numpy as np
from pydantic import Field

from posterity.core.totals import Totals
from posterity.core.types import Floats, Ints
from posterity.errors import ModelError, listed
from posterity.models.base import Row
from posterity.models.columns import WEIGHED
from posterity.models.families.finite import Table
from posterity.models.fields import MOST_HYPOTHESES, Names, Weights
from posterity.models.wide import Wide, log_gamma

_LONGEST_NAME = 1000


class Urn(Table):
    """The colour of a marble drawn from a bag."""

    kind = "urn"

    size: Annotated[int, Field(ge=1, lt=MOST_HYPOTHESES)]
    colors: Annotated[Names, Field(min_length=2, max_length=100)]
    replace: bool = True
    prior: Weights | None = None
    """A composition that it leaves out has no weight."""

    def check(self) -> None:
        if math.comb(self.size + len(self.colors) - 1, self.size) > MOST_HYPOTHESES:
            raise ValueError(
                f"size {self.size} in {len(self.colors)} colors is past the limit of {MOST_HYPOTHESES:,} compositions"
            )
        if WEIGHED in self.colors or len(set(self.names)) < len(self.names):
            raise ValueError(f"the colors {listed(self.colors)} need plainer names")
        if unknown := (self.prior or {}).keys() - set(self.names):
            raise ValueError(
                f"the prior names {listed(sorted(unknown))}, but the compositions are {listed(self.names)}"
            )
        if not self.shares().any():
            raise ValueError("the prior's weights are all 0")

    @cached_property
    def _marbles(self) -> Floats:
        """A row for each colour, and a column for each composition: the ways to put bars among the marbles."""
        places = self.size + len(self.colors) - 1
        bars = np.array(list(combinations(range(places), len(self.colors) - 1)), float)
        return np.ascontiguousarray(np.diff(bars, prepend=-1, append=places).T - 1)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """`BBBW`; or `3_red+1_blue`, where letters would not do."""
        letters = self.size <= _LONGEST_NAME and all(len(color) == 1 for color in self.colors)
        bags = (zip(self.colors, bag, strict=True) for bag in self._marbles.T.astype(int).tolist())
        if letters:
            return tuple("".join(color * count for color, count in bag) for bag in bags)
        return tuple("+".join(f"{count}_{color}" for color, count in bag if count) for bag in bags)

    @cached_property
    def outcomes(self) -> tuple[str, ...]:
        return self.colors

    def shares(self) -> Floats:
        return np.array([1.0 if self.prior is None else self.prior.get(name, 0.0) for name in self.names])

    @cached_property
    def chances(self) -> Wide:
        return Wide(self._marbles) / float(self.size)

    # Without replacement

    def check_weighting(self, what: str) -> None:
        if not self.replace:
            raise ModelError(
                f"An urn without replacement can't take a {what}: a marble is either out of the bag or in it."
            )

    @cached_property
    def _log_factorials(self) -> Wide:
        """Up to the size; and then NaN, which is what index -1 finds when more are drawn than there were."""
        return log_gamma(np.append(np.arange(1.0, self.size + 2), np.nan))

    def _log_falling(self, marbles: list[int] | Ints, drawn: Floats) -> Wide:
        left = np.maximum(marbles - drawn[:, None], -1).astype(np.intp)
        return self._log_factorials[np.asarray(marbles, np.intp)[None]] - self._log_factorials[left]

    def log_draws(self, counts: Wide) -> Wide:
        if self.replace:
            return super().log_draws(counts)
        drawn = counts.hi[:, :-1]
        return sum(
            map(self._log_falling, self._marbles, drawn.T, strict=True),
            -self._log_falling([self.size], drawn.sum(axis=1)),
        )

    def log_step(self, before: Totals, step: Totals) -> Wide:
        if self.replace or step["counts"].ints[0, -1]:
            return super().log_step(before, step)
        return self.log_draws(Wide.of((before + step)["counts"])) - self.log_draws(Wide.of(before["counts"]))

    def safe(self, totals: Totals) -> bool:
        if self.replace:
            return super().safe(totals)
        counts = totals["counts"].rounded()
        return self.prior is None and not counts[:, -1].any() and bool(counts.sum(axis=1).max() <= self.size)

    def predictive(self, totals: Totals, given: Row) -> dict[str, Floats]:
        if self.replace:
            return super().predictive(totals, given)
        beliefs, drawn = self.probabilities(totals), totals["counts"].rounded()[:, :-1]
        left = self.size - drawn.sum(axis=1)
        bags = zip(self.colors, self._marbles, drawn.T, strict=True)
        return {color: (beliefs * (marbles - out[:, None])).sum(axis=1) / left for color, marbles, out in bags}
