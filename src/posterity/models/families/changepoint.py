"""Any model of sums, whose unknown is now and then drawn anew from its prior."""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import Field, PlainSerializer, PlainValidator, ValidationInfo, field_validator

from posterity.core.clock import duration, periods
from posterity.core.dates import DAY, HOUR
from posterity.core.totals import Totals, distinct, starts_of
from posterity.core.types import Floats, Ints, Mask
from posterity.errors import InputError, printable, quoted
from posterity.models.base import Model, Row
from posterity.models.beliefs import Beliefs
from posterity.models.columns import Column, Rule
from posterity.models.distributions import Distribution
from posterity.models.distributions.base import quiet
from posterity.models.families.finite import WIDEST
from posterity.models.fields import in_brief
from posterity.models.filters.base import Filter, Span, one_by_one, repeat_rules, steps_ahead
from posterity.models.filters.mixing import averaged, mixed
from posterity.models.filters.regimes import SPARE_SLOTS, Arrivals, Regimes, packed, unpacked
from posterity.models.filters.segments import Segments
from posterity.models.registry import from_spec
from posterity.models.states import States
from posterity.models.updater import Series, Updater

_YEAR = 365 * DAY + 6 * HOUR
_LENGTHS = {"hour": HOUR, "day": DAY, "week": 7 * DAY, "month": _YEAR // 12, "year": _YEAR}
_SLOT_FIELDS = ("openings", "starts", "borrowed", "used", "regime", "settled")


class _Periods(NamedTuple):
    """Those that have rows, key after key."""

    keys: Ints
    starts: Ints
    """A time; or where observations are counted, the position among its key's."""
    totals: Totals


class ChangePoint(Filter):
    """An observation of another kind, whose unknown may jump."""

    kind = "changepoint"

    likelihood: Annotated[Model, PlainValidator(from_spec), PlainSerializer(lambda model: model.spec())]
    expected: Span
    """How long a regime lasts on average: a length of time, or a number of observations."""
    every: Literal["hour", "day", "week", "month", "year"] | None = Field(None, validate_default=True)
    keep: Annotated[int, Field(ge=4, le=1000)] = 32
    """How many possible starts of the present regime a pruning leaves."""

    @field_validator("every", mode="before")
    @classmethod
    def _about_a_fiftieth(cls, every: object, info: ValidationInfo) -> object:
        if every is not None or not isinstance(expected := info.data.get("expected"), str):
            return every
        return min(_LENGTHS, key=lambda unit: abs(math.log(50 * _LENGTHS[unit] / duration(expected))))

    def check(self) -> None:
        kind = quoted(self.likelihood.kind)
        if isinstance(self.likelihood, Updater):
            raise ValueError(f"its likelihood must be a model of sums, such as bernoulli or normal, unlike {kind}")
        if type(self.likelihood).log_mass is Model.log_mass:
            raise ValueError(f"its likelihood {kind} needs a log_mass method, by which regimes are compared")
        if self.every and not isinstance(self.expected, str):
            raise ValueError(
                'with "every", "expected" is a length of time, such as 30d. A plain number counts observations'
            )
        if not 0 < self.change_chance < 1:
            least = f"one {self.every}; a plain number counts observations" if self.every else "1 observation"
            raise ValueError(f'"expected" must be more than {least}')

    def __str__(self) -> str:
        fields = {name: each for name, each in self.spec().items() if name not in ("kind", "likelihood")}
        words = (f"{name}={in_brief(each)}" for name, each in fields.items())
        return printable(" ".join([self.kind, f"likelihood='{self.likelihood}'", *words]))

    @cached_property
    def step_length(self) -> int | None:
        return _LENGTHS[self.every] if self.every else None

    @cached_property
    def change_chance(self) -> float:
        """The chance of a change at each boundary between periods."""
        length = duration(self.expected) if isinstance(self.expected, str) else self.expected
        return (self.step_length or 1) / length if length else math.inf

    @cached_property
    def slots(self) -> int:
        return self.keep + SPARE_SLOTS

    # Its observations are the likelihood's

    @property
    def discrete(self) -> bool:
        return self.likelihood.discrete

    def inputs(self) -> tuple[Column, ...]:
        return self.likelihood.inputs()

    def rules(self, row: Row) -> Iterator[Rule]:
        yield from self.likelihood.rules(row)
        if not self.every:
            yield from repeat_rules(row)

    def weighing(self, weights: Mapping[str, Any]) -> dict[str, Any]:
        return self.likelihood.weighing(weights)

    # A new regime's prior

    @cached_property
    def _nothing(self) -> Totals:
        return Totals(self.likelihood.layout, 1)

    @cached_property
    @quiet
    def prior_mass(self) -> float:
        """The log mass of the likelihood's prior; NaN if that is improper."""
        return float(self.likelihood.log_mass(self.likelihood.with_inherited(self._nothing)).hi[0])

    @cached_property
    @quiet
    def later_model(self) -> Model:
        return self.likelihood.scaled_prior(self._nothing)[0] if math.isnan(self.prior_mass) else self.likelihood

    def prior_after(self, earlier: Totals) -> tuple[Totals, Floats]:
        """The prior of a regime that follows each of these totals: as totals, and its log mass (inf if improper)."""
        size = earlier.size or 0
        if not math.isnan(self.prior_mass):
            return self.likelihood.with_inherited(Totals(earlier.layout, size)), np.full(size, self.prior_mass)
        if not size:
            return earlier, np.zeros(0)
        prior = self.likelihood.scaled_prior(self.likelihood.with_inherited(earlier))[1]
        wanted, origin = np.ones(size, bool), np.zeros(1, np.int64)
        mass = Segments(prior, self._nothing).log_mass(self.later_model, np.arange(size), origin, wanted)
        return prior, np.where(mass > -np.inf, mass, np.inf)

    # The filter

    def init(self, size: int) -> States:
        """`totals` has a base for each slot, and then the running totals. A slot's own are those less its base."""
        first = -self.likelihood.with_inherited(self._nothing)
        totals = Totals.join(first.layout, [first.take(np.zeros(self.slots, np.int64)), self._nothing])
        openings = np.full((size, self.slots), -np.inf)
        openings[:, 0] = 0
        return States(
            totals=packed(totals, self.slots + 1).repeat(size),
            openings=openings,
            starts=np.zeros((size, self.slots), np.int64),
            borrowed=np.zeros((size, self.slots)),
            used=np.zeros(size, np.int64),
            regime=np.ones(size, np.int64),
            **{name: np.zeros(size, np.int64) for name in ("settled", "latest", "boundaries")},
        )

    def _periods(self, states: States, series: Series) -> _Periods:
        keys = np.repeat(np.arange(states.size), series.lengths)
        if not self.every:
            rows = np.arange(series.rows.size)
            positions = rows + 1 + (states["latest"] - series.starts)[keys]
            return _Periods(keys, positions, self.likelihood.total(series.rows, rows))
        ends = periods(series.rows.full(series.rows.times), self.every, series.timezone)
        rows = distinct(series.starts, starts_of(ends))
        # Periods differ in length, but a length and a half before the end of one is always inside the one before.
        starts = periods(ends[rows] - _LENGTHS[self.every] * 3 // 2, self.every, series.timezone) + 1
        return _Periods(keys[rows], starts, self.likelihood.total(series.rows, rows))

    def stored_totals(self, states: States) -> tuple[Totals, Totals]:
        """Every key's bases, slot after slot, and its running totals."""
        totals = unpacked(self.likelihood.layout, states["totals"], self.slots + 1)
        index = np.arange(totals.size or 0).reshape(-1, self.slots + 1)
        return totals.take(index[:, :-1].ravel()), totals.take(index[:, -1])

    def regimes(self, states: States, segments: Segments) -> Regimes:
        bases = np.arange(states.size * self.slots).reshape(-1, self.slots)
        copies = {name: states[name].copy() for name in _SLOT_FIELDS}
        return Regimes(self.likelihood, self.later_model, segments, bases, **copies)

    @quiet
    def step(self, states: States, series: Series) -> States:
        series = series if self.every else one_by_one(series)
        if not series.rows.size:
            return states
        layout, everyone = self.likelihood.layout, np.arange(states.size)
        keys, starts, totals = self._periods(states, series)
        firsts = starts_of(keys)
        lasts, present = np.append(firsts[1:], len(keys)) - 1, keys[firsts]
        is_new = states["used"][present] == 0
        new, origins = present[is_new], starts[firsts[is_new]]

        # The boundaries crossed on the way to each period: none, where it goes on with the key's present one.
        previous = np.roll(starts, 1)
        previous[firsts] = np.where(is_new, starts[firsts], states["latest"][present])
        crossed = np.ceil((starts - previous) / (self.step_length or 1) - 0.25).astype(np.int64)
        opens = np.flatnonzero(crossed)

        # `ends` has the running totals as they were, and then those after each period.
        bases, running = self.stored_totals(states)
        ends = Totals.join(layout, [running, totals.running(firsts) + running.take(keys)])
        before, now = states.size + np.arange(len(keys)) - 1, everyone.copy()
        before[firsts], now[present] = present, states.size + lasts
        earlier = ends.take(before[opens])
        prior, prior_mass = self.prior_after(earlier)
        stay = crossed[opens] * math.log1p(-self.change_chance)
        # Given time, the prior alone is sure of a change. So one is counted only if it came within the last `expected`,
        # which takes evidence; and not across a longer silence.
        reach = round(min((self.step_length or 1) / self.change_chance, 2.0**62))
        arrivals = Arrivals(
            starts[opens],
            before[opens],
            (bases.size or 0) + np.arange(len(opens)),
            np.log(-np.expm1(stay)) - stay - prior_mass,
            np.where(crossed[opens] * self.change_chance > 1, starts[opens], starts[opens] - reach),
        )

        regimes = self.regimes(states, Segments(ends, Totals.join(layout, [bases, earlier - prior])))
        regimes.used[new], regimes.starts[new, 0], regimes.settled[new] = 1, origins, origins
        regimes.advance(arrivals, np.bincount(keys[opens], minlength=states.size))
        if not math.isnan(self.prior_mass) and (regimes.weights(everyone, now)[1] == -np.inf).any():
            raise InputError("That evidence rules out every hypothesis, even if there was a change.")

        latest, boundaries = states["latest"].copy(), states["boundaries"].copy()
        latest[present] = starts[lasts]
        boundaries[present] += np.add.reduceat(crossed, firsts)
        held = np.where(np.arange(self.slots) < regimes.used[:, None], regimes.bases, regimes.bases[:, :1])
        kept = Totals.join(layout, [regimes.segments.bases.take(held.ravel()), ends.take(now)])
        order = np.column_stack([np.arange(held.size).reshape(held.shape), held.size + everyone])
        return States(
            totals=packed(kept.take(order.ravel()), self.slots + 1),
            **{name: getattr(regimes, name) for name in _SLOT_FIELDS},
            latest=latest,
            boundaries=boundaries,
        )

    def beliefs(self, states: States) -> Beliefs:
        return RegimeBeliefs(self, states)


class RegimeBeliefs(Beliefs):
    """A mixture of the likelihood's posteriors, one for each possible start of the present regime."""

    questions = ("ahead",)

    @quiet
    def __init__(self, model: ChangePoint, states: States) -> None:
        self.model, self.states, keys = model, states, np.arange(states.size)
        bases, self._running = model.stored_totals(states)
        regimes = model.regimes(states, Segments(self._running, bases))
        self._weights, self._log_total = regimes.weights(keys, keys)
        self._has_changed = regimes.has_changed(keys, self._weights)
        self._totals = self._running.take(keys.repeat(model.slots)) - bases

    def _mixture(self, weights: Floats, each: Callable[[Model], Distribution]) -> Distribution:
        parts = each(self.model.later_model)
        if self.model.later_model is not self.model.likelihood:
            entries = np.arange(weights.size)
            is_first: Mask = entries % weights.shape[1] == 0
            parts = Distribution.stack([parts, each(self.model.likelihood)])[entries, is_first.astype(int)]
        return mixed(weights, parts)

    @cached_property
    @quiet
    def _marginals(self) -> dict[str, Distribution]:
        each = {model: model.marginals(self._totals) for model in {self.model.likelihood, self.model.later_model}}
        return {
            name: self._mixture(self._weights, lambda model, name=name: each[model][name])  # type: ignore[misc]
            for name in each[self.model.likelihood]
        }

    def marginals(self) -> dict[str, Distribution]:
        return self._marginals

    @quiet
    def parameters(self) -> dict[str, Any]:
        """Each hypothesis's probability; or the main unknown's mean and standard deviation."""
        if self._marginals:
            mean, sd = next(iter(self._marginals.values())).moments()
            return {"mean": mean, "sd": sd}
        chances = self.model.likelihood.parameters(self._totals)
        return {name: averaged(self._weights, each) for name, each in chances.items()}

    def digest(self) -> dict[str, Any]:
        return found if len(found := self.parameters()) <= WIDEST else {"hypotheses": len(found)}

    def log_evidence(self) -> Floats:
        staying = self.states["boundaries"] * math.log1p(-self.model.change_chance)
        found: Floats = self._log_total + staying - self.model.prior_mass
        return found

    def fields(self) -> dict[str, Any]:
        since = self.states["starts"][np.arange(self.states.size), self._weights.argmax(axis=1)]
        if self.model.every:
            since = np.datetime_as_string(since.astype("M8[us]"), "s", "UTC").astype(object)
            since[self.states["used"] == 0] = None
        change = {
            "probability": np.minimum(self._weights[:, 1:].sum(axis=1), 1),
            "since": since,
            "regime": self.states["regime"] + self._has_changed,
            "pruned": (self._weights * self.states["borrowed"]).sum(axis=1),
        }
        return {"change": change}

    @quiet
    def predictive(self, given: Mapping[str, Any]) -> Distribution | dict[str, Floats]:
        """There is one more part to the mixture: a regime that is yet to start."""
        model, size = self.model, self.states.size
        prior, prior_mass = model.prior_after(self._running)
        chance = -math.expm1(steps_ahead(given, model.step_length) * math.log1p(-model.change_chance))
        fresh = np.where(np.isfinite(prior_mass), chance, 0.0)[:, None]
        weights = np.hstack([self._weights * (1 - fresh), fresh])
        order = np.column_stack(
            [np.arange(self._weights.size).reshape(self._weights.shape), self._weights.size + np.arange(size)]
        )
        totals = Totals.join(prior.layout, [self._totals, prior]).take(order.ravel())
        each: dict[Model, Any] = {one: one.predictive(totals, given) for one in {model.likelihood, model.later_model}}
        if isinstance(labels := each[model.likelihood], dict):
            return {name: averaged(weights, chances) for name, chances in labels.items()}
        return self._mixture(weights, each.__getitem__)

    def draw(self, rng: np.random.Generator, draws: int) -> dict[str, Any]:
        parts = [
            (self.model.later_model if slot else self.model.likelihood).draw(self._totals.take([slot]), rng, count)
            for slot, count in enumerate(rng.multinomial(draws, self._weights[0]).tolist())
            if count
        ]
        order = rng.permutation(draws)
        return {name: np.concatenate([part[name] for part in parts])[order] for name in parts[0]}

    def why_undefined(self) -> str:
        return self.model.likelihood.why_undefined(self._totals.take([0]))
