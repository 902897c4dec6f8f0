"""The log mass of a stretch of periods, whose totals are the difference of two running totals."""

from threading import Lock

import numpy as np

from posterity.core.exact import Exact, bits
from posterity.core.totals import COUNTS, Totals
from posterity.core.types import Floats, Ints, Mask
from posterity.models.base import Model
from posterity.models.wide import Wide


class Segments:
    """Every `ends[i] - bases[j]`. A segment's result depends on its two totals alone, to the last bit."""

    def __init__(self, ends: Totals, bases: Totals) -> None:
        self.ends, self.bases = ends, bases
        self._floats: dict[str, tuple[Wide, Wide]] = {}
        self._splitting = Lock()

    def log_mass(self, model: Model, end: Ints, base: Ints, wanted: Mask) -> Floats:
        """Minus infinity where it is undefined, or not `wanted`. The positions broadcast to the shape of that."""
        quick = None
        if _has_quick_log_mass(type(model)):
            names = (name for name in model.layout if name not in COUNTS)
            quick = model.quick_log_mass({name: self._sum(name, end, base) for name in names})
        found = np.where(wanted, np.nan if quick is None else quick, -np.inf)
        if (left := wanted & ~np.isfinite(found)).any():
            end, base = (np.broadcast_to(index, left.shape)[left] for index in (end, base))
            exact = model.log_mass(self.ends.take(end) - self.bases.take(base)).hi
            found[left] = np.where(np.isnan(exact), -np.inf, exact)
        return found

    def _sum(self, name: str, end: Ints, base: Ints) -> Floats:
        if name not in self.ends.terms and name not in self.bases.terms:
            return Totals(self.ends.layout, 1)[name].ints.astype(float)  # type: ignore[no-any-return]
        with self._splitting:
            if name not in self._floats:
                self._floats[name] = _split(self.ends[name]), _split(self.bases[name])
        ends, bases = self._floats[name]
        found: Floats = ends.hi.take(end, axis=0) - bases.hi.take(base, axis=0)
        if np.ndim(ends.lo) or np.ndim(bases.lo):
            low = ends.lo[end] if np.ndim(ends.lo) else 0.0
            found += low - (bases.lo[base] if np.ndim(bases.lo) else 0.0)
            if self.ends[name].ints.dtype == object:  # after a huge value, two floats may not reach down to the rest
                found[(found != 0) & (np.abs(found) < np.abs(low))] = np.nan
        return found


def _split(term: Exact) -> Wide:
    """`Wide.of`, without the detour through Python's integers where they aren't needed."""
    if term.ints.dtype == object or not 53 < bits(term.ints) <= 62:
        return Wide.of(term)
    rest = term.ints - term.ints.astype(float).astype(np.int64)
    return Wide(term.rounded(), Exact(rest, term.exponent).rounded())


def _has_quick_log_mass(family: type[Model]) -> bool:
    """Not if it is inherited by a class with a `log_mass` of its own, which it would no longer match."""
    stated = next(vars(each) for each in family.__mro__ if {"log_mass", "quick_log_mass"} & vars(each).keys())
    return "quick_log_mass" in stated
