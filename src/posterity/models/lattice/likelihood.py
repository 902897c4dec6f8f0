"""`Likelihood`: a model that is stated by its priors and one function."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from pydantic import ConfigDict

from posterity.core.totals import Totals
from posterity.core.types import Floats, Mask
from posterity.errors import InputError, ModelError, listed, quoted
from posterity.models.base import Row
from posterity.models.distributions.base import quiet
from posterity.models.lattice.beliefs import ERROR, LatticeBeliefs
from posterity.models.lattice.fits import Fit, Status, as_states, compacted, fit_at, fitted, stepped
from posterity.models.lattice.search import impossible_row
from posterity.models.lattice.target import Target, WeightedRows
from posterity.models.lattice.unknowns import Between, Fixed, Unknown, as_prior, restated
from posterity.models.states import States
from posterity.models.updater import Series, Updater

MOST_UNKNOWNS = 3
MOST_INHERITED = 100_000
_MOST_DECIDING = 2000


class Likelihood(Updater):
    """State `kind`, `priors` and `log_likelihood`. A spec may then fix any unknown, or give it a 90% prior interval.

    >>> import scipy.stats
    >>> class Tanks(Likelihood):
    ...     kind = "tanks"
    ...     priors = {"n": scipy.stats.randint(1, 1001)}
    ...
    ...     def log_likelihood(self, row, n):
    ...         return np.where(row["value"] <= n, -np.log(n), -np.inf)
    >>> round(Tanks().update([60, 30, 90]).mean, 1)
    164.3
    """

    model_config = ConfigDict(extra="allow")
    tolerance = ERROR

    priors: ClassVar[Mapping[str, object]] = {}
    """For each unknown, the main one first: a scipy distribution, a `Flat`, a `Between`, or a number that fixes it."""
    patience: ClassVar[int] = 12
    """After how many fruitless climbs the search for modes ends. With 1, it climbs once, and watches for no other."""
    optional_in_prediction: ClassVar[tuple[str, ...]] = ()
    """Inputs that every observation has, but that `sampling` may be given as None."""

    if TYPE_CHECKING:  # each model names its own unknowns
        log_likelihood: ClassVar[Callable[..., Floats]]
        sampling: ClassVar[Callable[..., Any]]
    else:

        def log_likelihood(self, row, /, **unknowns):
            """Of each row at each value of the unknowns, which are arrays that broadcast; -inf where impossible."""
            raise NotImplementedError

        def sampling(self, given, /, **unknowns):
            """For predictions: a scipy distribution of the next observation, at each value of the unknowns."""
            raise ModelError(f"The {self.kind} model makes no predictions, since its class has no method `sampling`.")

    def improper(self, rows: WeightedRows) -> str | None:
        """With a `Flat` prior: what these rows lack for a proper posterior, if anything.

        Left out, a lattice finds that the posterior has no bounds, but it is laid anew for each row until it has.
        """
        return None

    def deciding(self, rows: WeightedRows) -> WeightedRows:
        """Few rows that, with any later ones, are improper whenever these are. They are kept while that lasts."""
        return rows

    def declared(self) -> Mapping[str, object]:
        """The `priors`, for a model whose fields decide what its unknowns are."""
        return self.priors

    # The spec

    @cached_property
    def _priors(self) -> dict[str, Unknown | Fixed]:
        found, given = {}, self.model_extra or {}
        if odd := [name for name in given if name not in self.declared()]:
            names = [*(name for name in type(self).model_fields if name != "inherited"), *self.declared()]
            raise ValueError(f"there is no field {quoted(odd[0])}; its fields are {listed(names)}")
        for name, declared in self.declared().items():
            try:
                prior = as_prior(declared)
                found[name] = prior if given.get(name) is None else restated(prior, given[name])
            except ValueError as error:
                raise ValueError(f"in {quoted(name)}, {error}") from None
        return found

    @cached_property
    def unknowns(self) -> dict[str, Unknown]:
        return {name: prior for name, prior in self._priors.items() if isinstance(prior, Unknown)}

    @cached_property
    def fixed(self) -> dict[str, float]:
        return {name: prior.value for name, prior in self._priors.items() if isinstance(prior, Fixed)}

    def is_flat(self, name: str) -> bool:
        return name in self.unknowns and not self.unknowns[name].proper

    def check(self) -> None:
        if type(self).log_likelihood is Likelihood.log_likelihood or not self.declared():
            raise ValueError("its class needs `priors`, and a method `log_likelihood(self, row, ...)`")
        if not self.unknowns:
            raise ValueError("every unknown is fixed. Give one of them an interval: low,high")
        if len(self.unknowns) > MOST_UNKNOWNS:
            raise ValueError(f"it has {len(self.unknowns)} unknowns, and the limit is {MOST_UNKNOWNS}. Fix some")
        if any(column.kind == "text" for column in self.inputs()):
            raise ValueError("its inputs must be numbers or labels, not text")
        _ = self._inherited_rows

    def spec(self) -> dict[str, Any]:
        """Each number and interval is spelled out, so that a stored stream never depends on a default."""
        fields = {name: each for name, each in super().spec().items() if name not in self._priors}
        inherited = fields.pop("inherited", None)
        for name, prior in self._priors.items():
            if isinstance(prior, Fixed | Between):
                fields[name] = prior.value if isinstance(prior, Fixed) else [prior.low, prior.high]
        return fields | ({"inherited": inherited} if inherited else {})

    # Priors handed on: rows, with their weights

    @cached_property
    def _names(self) -> list[str]:
        return [column.name for column in self.inputs()]

    @cached_property
    def prior_totals(self) -> Totals:
        return Totals(self.layout)

    @cached_property
    def _inherited_rows(self) -> WeightedRows:
        if not self.inherited:
            return self._from_table(np.empty((len(self._names) + 1, 0)))
        try:
            table = np.array([self.inherited[name] for name in (*self._names, "count")], float)
        except KeyError, TypeError, ValueError:
            table = np.empty(0)
        if table.ndim != 2 or len(table) != len(self.inherited) or not (np.isfinite(table) & (table[-1] > 0)).all():
            raise ValueError(f"it must inherit a list of numbers for each of {listed([*self._names, 'count'])}")
        rows = self._from_table(table)
        if not all(np.all(holds) for _, holds, _ in self.rules(rows.columns)):
            raise ValueError("it inherits an observation that it can't take")
        return rows

    def _from_table(self, table: Floats) -> WeightedRows:
        return WeightedRows(dict(zip(self._names, table, strict=False)), table[-1])

    def inherit_rows(self, series: Series | None, discount: float) -> Self:
        rows = self._inherited_rows
        for own in self._by_key(series) if series else ():
            rows = (rows + WeightedRows(own.columns, own.weights * discount)).distinct()
        if len(rows) > MOST_INHERITED:
            raise ModelError(
                f"A {self.kind} prior holds the observations that it comes from: at most {MOST_INHERITED:,} different "
                f"ones, not {len(rows):,}. State it by each unknown's 90% interval instead."
            )
        lists = {name: cells.tolist() for name, cells in {**rows.columns, "count": rows.weights}.items()}
        return type(self)(**{**self.spec(), "inherited": lists if len(rows) else None})

    @cached_property
    def prior_fit(self) -> Fit:
        return quiet(self._fitted)(self._inherited_rows)

    @property
    def prior_log_mass(self) -> float:
        if self.inherited:
            return self.prior_fit.log_mass
        return 0.0 if all(unknown.proper for unknown in self.unknowns.values()) else np.nan

    # The updater's contract

    def init(self, size: int) -> States:
        return as_states([self._bare(Status.EMPTY)], len(self.unknowns)).take(np.zeros(size, np.int64))

    @quiet
    def step(self, states: States, series: Series) -> States:
        fits = [self._stepped(fit_at(states, at), rows) for at, rows in enumerate(self._by_key(series))]
        return as_states(fits, len(self.unknowns))

    def stale(self, states: States) -> Mask:
        return np.asarray(states["status"] == Status.STALE)

    def beliefs(self, states: States) -> LatticeBeliefs:
        return LatticeBeliefs(self, states, self.optional_in_prediction)

    def all_improper(self, series: Series) -> bool:
        """Whether `improper` says that no key would have a posterior. No lattice is laid."""
        return all(self._improper(rows) for rows in self._by_key(series))

    def _by_key(self, series: Series) -> Iterator[WeightedRows]:
        rows = series.rows
        cells = {c.name: np.asarray(rows.full(c.filled(rows.columns[c.name])), float) for c in self.inputs()}
        weights = rows.full(rows.columns["count"]) * (1.0 if series.weights is None else series.weights)
        for first, length in zip(series.starts.tolist(), series.lengths.tolist(), strict=True):
            yield WeightedRows(cells, weights).take(slice(first, first + length)).distinct()

    def _bare(self, status: Status) -> Fit:
        return Fit.without_lattice(status, len(self.unknowns))

    def _stepped(self, fit: Fit, rows: WeightedRows) -> Fit:
        if not len(rows):
            return fit
        if fit.status == Status.EMPTY:
            fit = self._fitted((self._inherited_rows + rows).distinct() if self.inherited else rows)
            if fit.status == Status.IMPOSSIBLE:
                raise InputError(self._ruled_out(rows))
            return fit
        if fit.status == Status.LAID:
            after = stepped(fit._replace(values=self.log_densities(fit)), self._target(rows))
            return compacted(after, (self._from_table(fit.rows) + rows).distinct()) if len(fit.rows) else after
        if fit.status == Status.IMPROPER and len(fit.rows[0]) <= _MOST_DECIDING:
            self._target(rows).probe()
            return self._improper((self._from_table(fit.rows) + rows).distinct()) or self._bare(Status.STALE)
        return self._bare(Status.STALE)

    def _fitted(self, rows: WeightedRows) -> Fit:
        if fit := self._improper(rows):
            self._target(rows).probe()
            return fit
        return compacted(fitted(self._target(rows), self.patience), rows)

    def _improper(self, rows: WeightedRows) -> Fit | None:
        if not any(map(self.is_flat, self.unknowns)) or (len(rows) and not self.improper(rows)):
            return None
        return self._bare(Status.IMPROPER)._replace(rows=(self.deciding(rows) if len(rows) else rows).table())

    def _ruled_out(self, rows: WeightedRows) -> str:
        if (alone := impossible_row(self._target(rows))) is None:
            return f"Together, these observations rule out all that the {self.kind} model's prior allows."
        return f"The observation {self._in_words(alone)} rules out all that the {self.kind} model's prior allows."

    def _target(self, rows: WeightedRows) -> Target:
        def describe(rows: WeightedRows) -> str:
            return f"For the observation {self._in_words(rows)}, the log likelihood of the {self.kind} model"

        return Target(self.unknowns, lambda row, at: self.log_likelihood(row, **at, **self.fixed), describe, rows)

    def _in_words(self, rows: WeightedRows) -> str:
        shown = self.shown({**rows.columns, "count": 1.0}, 0, defaults=False)
        return ", ".join(quoted(text) if name == "value" else f"{name} {quoted(text)}" for name, text in shown.items())

    # What its beliefs ask

    def log_densities(self, fit: Fit) -> Floats:
        if len(fit.values):
            return fit.values
        return np.fmax(self._target(self._from_table(fit.rows)).log_density(fit.coverage.points), -np.inf)

    def why_improper(self, fit: Fit) -> str:
        rows = self._from_table(fit.rows)
        return f"the prior is improper, and the posterior needs {(len(rows) and self.improper(rows)) or self.needs}"

    def sampling_at(self, given: Row, points: Floats) -> Any:
        return self.sampling(given, **self._target(self._inherited_rows).values(points), **self.fixed)

    def chances_at(self, given: Row, points: Floats) -> Iterator[Floats]:
        """The chance of each number of successes at each point, a few numbers at a time."""
        values = self._target(self._inherited_rows).values(points)
        for first in range(0, int(given["trials"]) + 1, 16):
            successes = np.arange(first, min(first + 16, given["trials"] + 1), dtype=float)[:, None]
            yield np.exp(self.log_likelihood({**given, "value": successes}, **values, **self.fixed))
