"""Seeded draws from a posterior, for the questions that have no exact answer."""

from collections.abc import Callable, Iterable
from hashlib import sha256
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
lazy import pyarrow as pa

from posterity.core.results import ByName, Record, Result, ResultList
from posterity.errors import InputError, ModelError, listed, quoted
from posterity.models import serialize
from posterity.models.summaries import read_level

MOST_DRAWS = 10_000_000


class StandardErrors(Record):
    mean: float | None
    sd: float | None
    median: float | None
    lower: float | None
    upper: float | None


class SampleSummary(Record):
    mean: float | None
    sd: float | None
    median: float | None
    lower: float | None
    upper: float | None
    draws: int
    error: StandardErrors


class Draws(Result, ByName[NDArray[Any]]):
    """An array of draws for each unknown, by name. Entries at the same position were drawn together."""

    key: str | None = None

    def to_json(self) -> dict[str, Any]:
        return {"key": self.key, "draws": serialize.entries({name: each[None] for name, each in self.items()}, 1)[0]}

    def to_arrow(self) -> pa.Table:
        """A row for each draw."""
        keys = pa.repeat(pa.scalar(self.key, pa.string()), len(next(iter(self.values()))))
        return pa.table([keys, *self.values()], ["key", *self])

    def summary(
        self, of: str | Callable[[Draws], ArrayLike] | None = None, level: float | str | None = None
    ) -> SampleSummary:
        """Of an unknown (the main one), or of any function of the draws. `error` has each figure's standard error."""
        if isinstance(of, str) and of not in self:
            raise ModelError(f"There are no draws of {quoted(of)}, only of {listed(self)}.")
        values = np.asarray(of(self) if callable(of) else self[of or next(iter(self))])
        if values.dtype.kind not in "biuf" or values.ndim != 1 or len(values) < 2:
            raise InputError("A summary needs one number for each draw, and at least two draws.")
        values, count, tail = values.astype(float), len(values), (1 - read_level(level)) / 2
        with np.errstate(all="ignore"):
            mean, sd = values.mean(), values.std(ddof=1)
            figures = {"mean": mean, "sd": sd}
            errors = {"mean": sd, "sd": ((values - mean) ** 2).std() / (2 * sd) if sd else 0.0}
            errors = {name: error / np.sqrt(count) for name, error in errors.items()}
            for name, q in {"median": 0.5, "lower": tail, "upper": 1 - tail}.items():
                reach = np.sqrt(q * (1 - q) / count)  # the standard error of the share of draws below a quantile
                low, figures[name], high = np.quantile(values, np.clip([q - reach, q, q + reach], 0, 1))
                errors[name] = (high - low) / 2
        leaves = [{name: np.array([value]) for name, value in each.items()} for each in (figures, errors)]
        found, error = serialize.entries(leaves, 1)[0]
        return SampleSummary(**found, draws=count, error=StandardErrors(**error))


class Samples(ResultList[Draws]):
    """Each key's draws."""

    def __init__(self, entries: Iterable[Draws], draws: int, seed: int) -> None:
        super().__init__(entries)
        self.draws, self.seed = draws, seed

    def to_json(self) -> list[dict[str, Any]]:
        return [each.to_json() for each in self]

    def to_arrow(self) -> pa.Table:
        tables = [each.to_arrow() for each in self]
        return pa.concat_tables(tables) if tables else pa.table({"key": pa.array([], pa.string())})


def generator(draws: object, seed: object, identity: str) -> np.random.Generator:
    """Posteriors that differ in `identity` get independent draws from one seed, so that their draws can be combined."""
    if not isinstance(draws, int | np.integer) or not 0 < draws <= MOST_DRAWS:
        raise InputError(f"The number of draws, {quoted(draws)}, is not a whole number from 1 to {MOST_DRAWS:,}.")
    if isinstance(seed, np.random.Generator):
        return seed
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise InputError(f"The seed {quoted(seed)} is not a whole number of 0 or more.")
    return np.random.default_rng([int.from_bytes(sha256(identity.encode()).digest()), int(seed)])
