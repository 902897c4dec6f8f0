"""A model, one key's posterior under it, and many keys'. Each gives the others; their figures are in `answers.py`."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any, Unpack, cast, overload

import numpy as np
lazy import pyarrow as pa

from posterity.core import clock
from posterity.core.names import tidy
from posterity.core.results import ByName, Record, Result, by_name
from posterity.core.totals import Totals
from posterity.core.types import Floats, Index, Ints, Objects
from posterity.errors import InputError, ModelError, NotFoundError, listed, quoted
from posterity.models import serialize
from posterity.models.answers import Answer, Answers, first
from posterity.models.beliefs import Basis
from posterity.models.distributions.base import quiet
from posterity.models.draws import Draws, Samples, generator
from posterity.models.family import Family
from posterity.models.fields import check_cells
from posterity.models.predictions import Prediction, Predictions, predicted
from posterity.options.base import validated
from posterity.options.summary import SummaryOptions


class Model(Family):
    """A likelihood and a prior."""

    @property
    def likelihood_model(self) -> Model:
        """The model that answers for this one's rows and totals: a mixture's component, or itself."""
        return self

    def scaled_prior(self, totals: Totals) -> tuple[Model, Totals]:
        """In place of an improper prior, a weak one on the scale of each key's data: a model, and totals to add to it.

        By default it is worth a few average observations: two more than there are unknowns.
        """
        worth = len(self.marginals(Totals(self.layout, 1))) + 2
        return self, totals.scaled(worth / np.maximum(totals["observations"].rounded(), 1))

    def update(self, values: object = (), /, **inputs: object) -> Posterior:
        """The posterior after one value or many. Their other inputs are keywords, each one value or as many.

        >>> from posterity.models import Bernoulli
        >>> Bernoulli().update([1, 0]).update(7, trials=10).parameters
        {'alpha': 9.0, 'beta': 5.0}
        """
        return Posterior(self, Totals(self.layout)).update(values, **inputs)


class Regime(Record):
    """What a changepoint model says of the present regime."""

    probability: float
    """Of any change so far."""
    since: str | int | None
    regime: int
    pruned: float


class Posterior(Answer, Result):
    """One key's posterior. The JSON's fields are its attributes; a figure that isn't defined is None."""

    number: int | None = None
    time: datetime | None = None
    """In a history, those of the observation that it follows."""
    asking: SummaryOptions = {}  # noqa: RUF012 (replaced, never changed)
    extra: Mapping[str, Any] = {}
    """Further fields, such as `spec` and `prior`, which are attributes too."""
    basis: Basis | None = None
    """What its figures come from, where that is not its totals."""

    # Fields that only some verbs and models give
    spec: ByName[Any]
    bayes_factor: float | None
    log_bayes_factor: float | None
    prior: ByName[Any]
    fdr: float
    pending: int
    crossed: int
    keyless: int
    too_early: int
    changed: int
    change: Regime

    def __init__(
        self, model: Model, totals: Totals, stream: str | None = None, key: str | None = None, commit: int | None = None
    ) -> None:
        self.full_model, self.totals, self.stream, self.key, self.commit = model, totals, stream, key, commit

    @property
    def model(self) -> str:
        """The kind, as in the JSON. `full_model` is the `Model` itself."""
        return self.full_model.kind

    if not TYPE_CHECKING:  # so that a type checker knows only the fields declared above

        def __getattr__(self, name: str) -> object:
            if name in self.extra:
                return by_name(self.extra[name])
            if self.basis and not name.startswith("_") and name != "many" and name in self.many.fields:
                found = by_name(first(self.many.fields[name]))
                return Regime(**found) if name == "change" else found
            raise AttributeError(f"A Posterior has no attribute {quoted(name)}.")

    @cached_property
    def many(self) -> Posteriors:
        """Itself, as `Posteriors` of one. Every figure comes from there, so that one key's and many keys' agree."""
        numbers = None if self.number is None else np.array([self.number])
        times = None if self.time is None else np.array([clock.instant(self.time)])
        totals = self.totals.lifted()
        return Posteriors(
            self.full_model,
            totals,
            [self.key],
            self.stream,
            self.commit,
            numbers=numbers,
            times=times,
            asking=self.asking,
            basis=self.basis,
            **self.extra,
        )

    @property
    def observations(self) -> int:
        return int(self.totals["observations"].rounded())

    @property
    def events(self) -> float | None:
        """Of durations: how many ended in an event, and weren't censored."""
        return None if self.many.events is None else float(self.many.events[0])

    # Further questions

    def predict(self, **inputs: object) -> Prediction:
        """The next observation, given its `trials`, `exposure` or features. Takes `level`, `above` and `below` too."""
        return self.many.predict(**inputs)[0]

    def sample(self, draws: int = 1000, seed: int | np.random.Generator = 0) -> Draws:
        rng = generator(draws, seed, f"{self.key} {self._seed_text()}")
        if reason := self.undefined:
            whose = "" if self.key is None else f" for the key {quoted(self.key)}"
            raise ModelError(f"There is nothing to draw from{whose}: {reason}.")
        check_cells(draws * len(self.many.marginals), "draws")
        found = Draws(quiet(self.many.beliefs.draw)(rng, draws))
        found.key = self.key
        return found

    def _seed_text(self) -> str:
        """So that keys draw independently, and so do one key's posteriors at different times."""
        if self.basis:
            return f"{self.observations} {serialize.text(first(self.many.parameters))}"
        return str(self.full_model.stored(self.totals))

    def update(self, values: object = (), /, **inputs: object) -> Posterior:
        """The posterior after further observations. Nothing is stored."""
        if self.basis is None:
            return self._after(self.full_model.summed(values, inputs))
        more, basis = self.basis.updated(values, inputs)
        found = Posterior(self.full_model, self.totals + more, key=self.key)
        found.basis = basis
        return found

    def weigh(self, weights: Mapping[str, object]) -> Posterior:
        return self._after(self.full_model.total_one(self.full_model.weighing(weights)))

    def _after(self, more: Totals) -> Posterior:
        totals = self.totals + more
        if self.full_model.impossible(totals):
            raise InputError("That evidence rules out every hypothesis.")
        return Posterior(self.full_model, totals, key=self.key)

    def as_prior(self, discount: float | str = 1.0) -> Model:
        """The model whose prior is this posterior."""
        if self.basis:
            return cast(Model, self.basis.as_prior(discount))
        return self.full_model.inherit(self.totals, discount)

    def to_json(self, **asking: Unpack[SummaryOptions]) -> dict[str, Any]:
        return self.many.to_json(**asking)[0]

    def to_arrow(self, **asking: Unpack[SummaryOptions]) -> pa.Table:
        return self.many.to_arrow(**asking)

    def __eq__(self, other: object) -> bool:
        """The same model and the same totals, wherever they are kept and however many rows held them."""
        if not isinstance(other, Posterior) or self.full_model != other.full_model:
            return False
        if (self.basis or other.basis) and self.parameters != other.parameters:
            return False
        gap = self.totals - other.totals
        return not any(np.any(term.ints != 0) for name, term in gap.terms.items() if name != "rows")

    def __repr__(self) -> str:
        key = "" if self.key is None else f" {quoted(self.key)}"
        shown = serialize.text(dict(self.parameters))
        shown = shown if len(shown) < 200 else shown[:200] + "..."
        return f"<Posterior{key}: {self.full_model.kind}, {self.observations:,} observations, {shown}>"


class Posteriors(Answers[Model], Result, Sequence[Posterior]):
    """Many keys' posteriors, or a history's, by position or by key. Figures are arrays, with NaN where undefined."""

    table: Callable[[Posteriors], str] | None = None
    """How they print, if not as `show` or `history` prints them."""

    def __init__(
        self,
        model: Model,
        totals: Totals,
        keys: Sequence[str | None] | Objects | Ints,
        stream: str | None = None,
        commit: int | Ints | None = None,
        *,
        numbers: Ints | None = None,
        times: Ints | None = None,
        asking: SummaryOptions | None = None,
        basis: Basis | None = None,
        **extra: Any,
    ) -> None:
        """`times` are microseconds in UTC. `extra` fields are the same for all, unless they are arrays."""
        super().__init__(model, totals, asking or {}, basis)
        self.stream, self.extra = stream, extra
        # Arrays in a history; otherwise one commit, and no numbers or times. The verb that gave them settles which.
        self.keys: Any = keys
        self.commit: Any = commit
        self.numbers: Any = numbers
        self.times: Any = times

    def __iter__(self) -> Iterator[Posterior]:
        return map(self.__getitem__, range(len(self)))

    @overload
    def __getitem__(self, index: int | str | None) -> Posterior: ...
    @overload
    def __getitem__(self, index: slice) -> Posteriors: ...
    def __getitem__(self, index: int | str | slice | None) -> Posterior | Posteriors:
        if isinstance(index, slice):
            return self.take(index)
        at = self.position(index) if index is None or isinstance(index, str) else range(len(self))[index]
        commit = int(self.commit[at]) if isinstance(self.commit, np.ndarray) else self.commit
        one = Posterior(self.model, self.totals.take(at), self.stream, self.keys[at], commit)
        one.asking, one.basis = self.asking, self.basis and self.basis.take(np.array([at]))
        one.extra = {name: _part(each, at) for name, each in self.extra.items()}
        if self.numbers is not None:
            one.number, one.time = int(self.numbers[at]), clock.as_datetime(int(self.times[at]))
        return one

    @cached_property
    def _positions(self) -> dict[str | None, int]:
        return dict(zip(self.keys, range(len(self)), strict=True))

    def position(self, key: str | None) -> int:
        """Where a key is; in a history, its last row."""
        if (found := self._positions.get(key and tidy(key))) is None:
            raise NotFoundError(f"There is no key {quoted(key)} here. The keys are {listed(self._positions)}.")
        return found

    def __contains__(self, item: object) -> bool:
        return item in self._positions if item is None or isinstance(item, str) else super().__contains__(item)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def take(self, index: Index | Sequence[int]) -> Posteriors:
        """Those picked by a slice, a mask or an array of positions."""
        index = np.arange(len(self))[index]
        commit, numbers, times = (_part(each, index) for each in (self.commit, self.numbers, self.times))
        extra = {name: _part(each, index) for name, each in self.extra.items()}
        keys = np.asarray(self.keys, object)[index]
        basis = self.basis and self.basis.take(index)
        return Posteriors(
            self.model,
            self.totals.take(index),
            keys,
            self.stream,
            commit,
            numbers=numbers,
            times=times,
            asking=self.asking,
            basis=basis,
            **extra,
        )

    @cached_property
    def events(self) -> Floats | None:
        """Of durations: how many ended in an event, and weren't censored."""
        return self.model.likelihood_model.events(self.totals)

    def why_undefined(self) -> list[str]:
        """The distinct reasons, among the first few that are improper."""
        reasons = (self[at].undefined for at in np.flatnonzero(~self.defined)[:20].tolist())
        return list(dict.fromkeys(filter(None, reasons)))

    def predict(self, **inputs: object) -> Predictions:
        features = {column.name for column in self.model.columns}
        asked = {name: inputs.pop(name) for name in {"level", "above", "below"} & inputs.keys() - features}
        asking = validated(SummaryOptions, asked)
        tree = {"key": np.asarray(self.keys, object), **predicted(self.model, self.beliefs, inputs, asking)}
        entries = [Prediction(asking, **by_name(each)) for each in serialize.entries(tree, len(self))]
        lacking = any(None in (each.get("median", 0), *each.get("probabilities", {}).values()) for each in entries)
        return Predictions(entries, asking, self.why_undefined() if lacking else ())

    def sample(self, draws: int = 1000, seed: int = 0) -> Samples:
        check_cells(draws * len(self) * (len(self.marginals) or 1), "draws")
        return Samples((each.sample(draws, seed) for each in self), draws, seed)

    def _tree(self, times: object, asking: SummaryOptions) -> dict[str, Any]:
        return {
            "stream": self.stream,
            "key": np.asarray(self.keys, object),
            "model": self.model.kind,
            "observations": self.observations,
            **({} if self.events is None else {"events": self.events}),
            "commit": self.commit,
            **({} if self.numbers is None else {"number": self.numbers, "time": times}),
            "parameters": self.parameters,
            "summary": self.summarise(**asking),
            "log_evidence": self.log_evidence,
            **self.fields,
            **self.extra,
        }

    def to_json(self, **asking: Unpack[SummaryOptions]) -> list[dict[str, Any]]:
        times = None
        if self.times is not None:
            text = np.datetime_as_string(self.times.astype("datetime64[us]"), timezone="UTC")
            times = np.strings.replace(text, ".000000Z", "Z") if len(self) else text
        return serialize.entries(self._tree(times, asking), len(self))

    @property
    def arrow_is_json(self) -> bool:
        return True

    def to_arrow(self, **asking: Unpack[SummaryOptions]) -> pa.Table:
        """An Arrow table with the JSON's shape: `parameters` and `summary` are struct columns."""
        columns = {name: serialize.arrow(each, len(self)) for name, each in self._tree(self.times, asking).items()}
        types = {"key": pa.string(), "time": pa.timestamp("us", "UTC")}
        return pa.table({name: cells.cast(types[name]) if name in types else cells for name, cells in columns.items()})

    def __repr__(self) -> str:
        return "[" + ",\n ".join([*map(repr, self[:10]), *[f"... {len(self):,} in all"] * (len(self) > 10)]) + "]"


def _part(field: Any, index: Any) -> Any:
    if not isinstance(field, np.ndarray):
        return field
    return serialize.entries(field[[index]], 1)[0] if isinstance(index, int) else field[index]
