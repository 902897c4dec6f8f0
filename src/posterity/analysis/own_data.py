"""The rule that no key is singled out on its prior alone: its own data must point the same way."""

from collections.abc import Callable

import numpy as np

from posterity.analysis.observed import Observed
from posterity.analysis.pooling.scales import BETA, counts_of, scale_of
from posterity.core.types import Floats, Mask
from posterity.models import Model, Posteriors
from posterity.models.distributions import Distribution, transformed
from posterity.models.distributions.base import quiet
from posterity.models.distributions.mapped import SCALES
from posterity.models.families.changepoint import ChangePoint
from posterity.models.kernels import BINOMIAL
from posterity.models.updater import Updater

_LEVEL = 0.5
_FORGOTTEN = 0.05  # of one event: what a half-life leaves of it after about four halvings


@quiet
def backed_by_data(found: Posteriors, threshold: float, above: bool) -> Mask:
    """Which keys' own data put the main parameter past a threshold. No other key may raise an alert.

    The whole of the data's 50% confidence interval must be past it. For a model that has no such interval, the
    data must have halved the chance of the safe side. With a transform, the threshold is on the new scale.
    """
    if (ends := interval_of_data(found, _LEVEL)) is not None:
        first, second = (_transform(found)(np.clip(end, -1e300, 1e300)) for end in ends)
        backed = np.minimum(first, second) > threshold if above else np.maximum(first, second) < threshold
    else:
        now, before = (main_parameter(each) for each in (found, _prior(found)))
        doubt, prior_doubt = (each.cdf(threshold) if above else each.sf(threshold) for each in (now, before))
        backed = ~(doubt > prior_doubt / 2)
    return np.asarray(backed & (found.observations > 0))


@quiet
def on_prior_alone(found: Posteriors, highest: bool, counts: tuple[Floats, Floats] | None = None) -> Mask:
    """Which keys have shown nothing that could make them the highest, or the lowest. They are ranked last.

    A rate needs an event to be the highest, and a probability needs a failure to be the lowest.
    """
    if scale_of(found.model) is not None:
        counts = counts_of(found.model, found.totals)
    if counts is None:
        return unused(found)
    events, others = counts
    if highest == _rises(found):
        return unused(found) | (events < _FORGOTTEN)
    return unused(found) | ((others < _FORGOTTEN) & (_family(found.model).kernel is BINOMIAL))


def counts_only_in_rows(model: Model) -> bool:
    """Whether it is a model of counts whose totals don't hold them."""
    kernel = _family(model).kernel
    return isinstance(model, Updater) and kernel is not None and kernel.counts


def counts_in_rows(observed: Observed) -> tuple[Floats, Floats]:
    """Each key's events, and its trials or exposure less those."""
    family, totals = _family(observed.posteriors.model), np.zeros((2, len(observed.codes)))
    for rows in observed.slices():
        for total, each in zip(totals, family.row_outcome_and_size(rows.columns), strict=True):
            np.add.at(total, rows.keys, each * rows.columns["count"])
    return totals[0], totals[1] - totals[0]


def _family(model: Model) -> Model:
    return (model.likelihood if isinstance(model, ChangePoint) else model).likelihood_model


@quiet
def unused(found: Posteriors) -> Mask:
    """Which keys have no data to speak of, or none that a half-life remembers."""
    if (scale := scale_of(found.model)) is not None:
        first, second = counts_of(found.model, found.totals)
        if scale is not BETA:  # exposure has units, so it is measured by the events that the fleet has in it
            second = second * (first.sum() + 0.5) / second.sum()
        return ~(first + second >= _FORGOTTEN)
    mean, sd = found.marginal().moments()
    prior_mean, prior_sd = _prior(found).marginal().moments()
    unmoved = (np.abs(mean - prior_mean) < prior_sd / 100) & (np.abs(sd - prior_sd) < prior_sd / 100)
    return np.asarray((unmoved & np.isfinite(prior_sd)) | (found.observations == 0))


def main_parameter(found: Posteriors) -> Distribution:
    """On the scale that was asked for."""
    transform = found.asking.get("transform")
    return found.marginal() if transform is None else transformed(found.marginal(), transform)


def interval_of_data(found: Posteriors, level: float) -> tuple[Floats, Floats] | None:
    """The main parameter's confidence interval, in which no prior has a part. For counts, it holds with no events."""
    if (scale := scale_of(found.model)) is None:
        classical = found.model.classical(found.totals, level)
        return None if classical is None else (classical.lower, classical.upper)
    distribution, (first, second) = scale.distribution, counts_of(found.model, found.totals)
    lower = distribution(first, second + (scale is BETA)).ppf((1 - level) / 2)
    upper = distribution(first + 1, second).isf((1 - level) / 2)
    least, most = distribution.support
    return np.nan_to_num(lower, nan=least), np.nan_to_num(upper, nan=most, posinf=most)


def _prior(found: Posteriors) -> Posteriors:
    prior = found.model.update()
    prior.asking = found.asking
    return prior.many


def _transform(found: Posteriors) -> Callable[[Floats], Floats]:
    if (transform := found.asking.get("transform")) is None:
        return np.asarray
    if not callable(transform):
        return SCALES[transform]

    def at(x: float) -> float:
        try:
            return float(transform(x))
        except ValueError, ArithmeticError:  # as math.log is at 0
            return np.nan

    return np.vectorize(at, otypes=[float])


def _rises(found: Posteriors) -> bool:
    """Whether the transform, if there is one, keeps the order."""
    if found.asking.get("transform") is None:
        return True
    first, second = map(_transform(found), found.take(np.flatnonzero(found.defined)[:1]).interval(_LEVEL))
    return not (first > second).any()
