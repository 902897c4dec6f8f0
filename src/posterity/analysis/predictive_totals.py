"""The totals of observations that have not been made yet."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from posterity.core.exact import Exact
from posterity.core.totals import Totals
from posterity.errors import InputError, ModelError, quoted
from posterity.models import Bernoulli, Exponential, LogNormal, Model, Normal, NormalMean, Poisson, Posteriors

COUNTED = (Bernoulli, Poisson)
"""The families in which a future is one count, so that all futures can be listed."""


def check_family(family: Model, verb: str) -> None:
    if not isinstance(family, (*COUNTED, Exponential, Normal, NormalMean)):
        raise ModelError(
            f"`{verb}` needs bernoulli, poisson, exponential, normal, lognormal or normal-mean observations, "
            f"not {quoted(family.kind)} ones."
        )
    if isinstance(family, NormalMean) and family.sigma is None:
        raise ModelError(f'`{verb}` needs the error of future observations: give the model a "sigma".')


def check_size(family: Model, name: str, size: float) -> None:
    if size > 1e15 or (size % 1 and not isinstance(family, Poisson)):
        raise InputError(f"--{name} {quoted(f'{size:.15g}')} is not a whole number up to 1e15.")


def _totals(family: Model, runs: int, **terms: Any) -> Totals:
    if not all(np.isfinite(each).all() for each in terms.values()):
        raise ModelError("The future is too uncertain to simulate in floats. It needs more data, or a firmer prior.")
    return Totals(family.layout, runs, {name: Exact.of(np.broadcast_to(each, runs)) for name, each in terms.items()})


def counted(family: Model, counts: Any, size: Any) -> Totals:
    """Of successes in so many trials, or events in so much exposure."""
    if isinstance(family, Bernoulli):
        return _totals(family, len(counts), successes=counts, trials=size)
    return _totals(family, len(counts), events=counts, exposure=size)


def drawn(family: Model, truth: Mapping[str, Any], size: float, runs: int, rng: np.random.Generator) -> Totals:
    """Each run's totals, drawn whole, so that the cost doesn't grow with `size`."""
    if not size:
        return Totals(family.layout, runs)
    if isinstance(family, Bernoulli):
        return counted(family, rng.binomial(int(size), truth["p"], runs), size)
    if isinstance(family, Poisson):
        return counted(family, rng.poisson(truth["rate"] * size, runs), size)
    if isinstance(family, Exponential):
        return _totals(family, runs, events=size, exposure=rng.standard_gamma(size, runs) / truth["rate"])
    variance = (family.sigma or 0) ** 2 if isinstance(family, NormalMean) else truth["variance"]
    mean = truth["mu"] + np.sqrt(variance / size) * rng.standard_normal(runs)
    scatter = 2 * variance * rng.standard_gamma((size - 1) / 2, runs)
    n, mean, scatter = _totals(family, runs, n=size, mean=mean, scatter=scatter).terms.values()
    x, xx = mean * n, mean * mean * n + scatter
    if isinstance(family, NormalMean):
        terms = {"observations": n, "w": n * (1 / variance), "wx": x * (1 / variance), "wxx": xx * (1 / variance)}
    else:
        terms = {"n": n, "x0": x, "xx0": xx} if isinstance(family, LogNormal) else {"n": n, "x": x, "xx": xx}
    return Totals(family.layout, runs, terms)


def under(model: Model, totals: Totals) -> Posteriors:
    return Posteriors(model, totals, np.full(totals.size or 0, None))
