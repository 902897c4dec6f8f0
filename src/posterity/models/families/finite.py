"""A prior on finitely many hypotheses. The posterior comes from the totals, in log space.

A hypothesis that is ruled out has NaN for its log likelihood. That is never stored, so a retraction brings it back.
"""

import json
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from posterity.core.names import tidy
from posterity.core.numbers import number
from posterity.core.totals import Layout, Slots, Term, Totals
from posterity.core.types import Floats, Mask
from posterity.errors import InputError, listed, quoted
from posterity.models.base import Model, Row
from posterity.models.columns import WEIGHED, Column, Rule
from posterity.models.distributions import Distribution
from posterity.models.distributions.base import quiet
from posterity.models.fields import check_cells
from posterity.models.serialize import Tree, by_arrays
from posterity.models.wide import Wide, log, normalised, times_log

WIDEST = 50
"""Past this many hypotheses, a store shows SQL only the totals, so that a feed's rate doesn't depend on them."""


class Finite(Model):
    # What a family states

    @cached_property
    def names(self) -> tuple[str, ...]:
        raise NotImplementedError

    def shares(self) -> Floats:
        """The prior's weights."""
        raise NotImplementedError

    def log_likelihoods(self, totals: Totals) -> Wide:
        """A row for each key, and a column for each hypothesis."""
        raise NotImplementedError

    def log_step(self, before: Totals, step: Totals) -> Wide:
        """The log likelihoods of further observations."""
        return self.log_likelihoods(step)

    def safe(self, totals: Totals) -> bool:
        """Whether it is plain, at no cost for each hypothesis, that every key has one left."""
        raise NotImplementedError

    def seen(self, totals: Totals) -> dict[str, Tree]:
        """The totals that the posterior comes from, for a reader."""
        raise NotImplementedError

    # What follows

    @cached_property
    def log_prior(self) -> Wide:
        return log(self.shares())

    def _slices(self, totals: Totals) -> Iterator[Wide]:
        """Log prior plus log likelihood, a few keys at a time so that the work stays in the cache."""
        step = max((1 << 14) // len(self.log_prior.hi), 1)
        for first in range(0, totals.size or 1, step):
            yield self.log_likelihoods(totals.take(slice(first, first + step))) + self.log_prior

    def probabilities(self, totals: Totals) -> Floats:
        check_cells((totals.size or 0) * len(self.log_prior.hi), "probabilities")
        return np.concatenate([normalised(logs)[0] for logs in self._slices(totals)])

    def log_mass(self, totals: Totals) -> Wide:
        return Wide.join([normalised(logs)[1] for logs in self._slices(totals)])

    @quiet
    def impossible(self, totals: Totals) -> bool | Mask | None:
        whole = self.with_inherited(totals).lifted()
        if not whole.size or self.safe(whole):
            return None
        _, first, index = np.unique(np.array(whole.to_blobs()), return_index=True, return_inverse=True)
        found = np.concatenate([np.isnan(logs.hi).all(axis=1) for logs in self._slices(whole.take(first))])[index]
        return bool(found[0]) if totals.size is None else found

    @by_arrays
    def digest(self, totals: Totals) -> dict[str, Tree]:
        count = len(self.log_prior.hi)
        return self.parameters(totals) if count <= WIDEST else {"hypotheses": count, "totals": self.seen(totals)}


class Table(Finite):
    """Named hypotheses, each with a chance for every outcome."""

    @cached_property
    def outcomes(self) -> tuple[str, ...]:
        raise NotImplementedError

    @cached_property
    def chances(self) -> Wide:
        """A row for each outcome, and a column for each hypothesis."""
        raise NotImplementedError

    def inputs(self) -> tuple[Column, ...]:
        return Column("value", "label", labels=(*self.outcomes, WEIGHED)), Column("weights", "text")

    def rules(self, row: Row) -> Iterator[Rule]:
        weighed, texts = row["value"] == len(self.outcomes), row["weights"]
        if texts is None:
            yield "value", row["value"] != len(self.outcomes), "needs its weights"
        elif isinstance(texts, str):
            yield "weights", weighed and _read(self, texts) is not None, _BAD_WEIGHTS
        else:
            holds = texts.is_valid().to_numpy(False) == weighed
            for index in np.flatnonzero(holds & weighed).tolist():
                holds[index] = _read(self, texts[index].as_py()) is not None
            yield "weights", holds, _BAD_WEIGHTS

    def weighing(self, weights: Mapping[str, object]) -> dict[str, Any]:
        text = json.dumps(dict(zip(self.names, self.weights_of(weights).tolist(), strict=True)), ensure_ascii=False)
        return {"value": float(len(self.outcomes)), "weights": text, "count": 1.0}

    def weights_of(self, weights: Mapping[str, object]) -> Floats:
        if not hasattr(weights, "items"):
            raise InputError(f"The weights {quoted(weights)} must be given by name: {listed(self.names)}.")
        given = {tidy(str(name)): weight for name, weight in weights.items()}
        if unknown := given.keys() - set(self.names):
            raise InputError(f"There is no hypothesis {listed(sorted(unknown))}. They are {listed(self.names)}.")
        if lacking := [name for name in self.names if name not in given]:
            raise InputError(f"Every hypothesis needs a weight, and there is none for {listed(lacking)}.")
        found = np.array([number(given[name]) for name in self.names])
        if (found < 0).any():
            name = self.names[int(found.argmin())]
            raise InputError(f"The weight of {quoted(name)}, {quoted(given[name])}, is negative.")
        if not found.any():
            raise InputError("Weights that are all 0 rule out every hypothesis.")
        return found

    def sums(self) -> Layout:
        return {"counts": len(self.outcomes) + 1, "log_weights": len(self.names), "vetoes": len(self.names)}

    def terms(self, row: Row) -> dict[str, Term]:
        terms: dict[str, Term] = {"counts": Slots(row["value"])}
        texts = row["weights"]
        if texts is None or not (isinstance(texts, str) or texts.null_count < len(texts)):
            return terms
        rows = np.zeros(1, np.int64) if isinstance(texts, str) else np.flatnonzero(texts.is_valid().to_numpy(False))
        each = [texts] if isinstance(texts, str) else texts.drop_null().to_pylist()
        weights = np.concatenate([self.weights_of(json.loads(text)) for text in each])
        slots, rows = np.tile(np.arange(len(self.names)), len(rows)), np.repeat(rows, len(self.names))
        terms["log_weights"] = Slots(slots, (log(np.where(weights > 0, weights, 1.0)).hi,), rows)
        return terms | {"vetoes": Slots(slots, ((weights == 0).astype(float),), rows)}

    @cached_property
    def _log_chances(self) -> Wide:
        return log(self.chances)

    def log_draws(self, counts: Wide) -> Wide:
        """The log likelihoods of each key's counts of outcomes."""
        logs = Wide(np.zeros((len(counts.hi), len(self.names))))
        for outcome in np.flatnonzero(counts.hi[:, :-1].any(axis=0)):
            logs += times_log(counts[:, outcome, None], self._log_chances[outcome])
        return logs

    def log_likelihoods(self, totals: Totals) -> Wide:
        counts = Wide.of(totals["counts"])
        logs = self.log_draws(counts)
        if counts.hi[:, -1].any():
            logs = (logs + totals["log_weights"]).only(totals["vetoes"].ints == 0)
        return logs

    @cached_property
    def _one_allows_all(self) -> bool:
        return bool(((self.chances.hi > 0).all(axis=0) & (self.shares() > 0)).any())

    def safe(self, totals: Totals) -> bool:
        return self._one_allows_all and not totals["counts"].ints[:, -1].any()

    def seen(self, totals: Totals) -> dict[str, Tree]:
        return dict(zip(self.outcomes, totals["counts"].rounded().T, strict=False))

    @by_arrays
    def parameters(self, totals: Totals) -> dict[str, Tree]:
        return dict(zip(self.names, self.probabilities(totals).T, strict=True))

    def marginals(self, totals: Totals) -> dict[str, Distribution]:
        return {}

    def predictive(self, totals: Totals, given: Row) -> dict[str, Floats]:
        beliefs = self.probabilities(totals)
        return {
            name: (beliefs * chances).sum(axis=1) for name, chances in zip(self.outcomes, self.chances.hi, strict=True)
        }

    def draw(self, totals: Totals, rng: np.random.Generator, draws: int) -> dict[str, Floats]:
        return {"hypothesis": rng.choice(np.array(self.names, object), draws, p=self.probabilities(totals)[0])}


_BAD_WEIGHTS = f'should name each of this model\'s hypotheses, in JSON, and go only with the value "{WEIGHED}"'


def _read(table: Table, text: str) -> Floats | None:
    try:
        return table.weights_of(json.loads(text))
    except ValueError, AttributeError, RecursionError:
        return None
