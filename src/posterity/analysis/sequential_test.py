"""The always-valid test: a likelihood ratio, mixed over the size of the effect, between each arm and the control.

With no true difference the ratio is a martingale that starts at 1, so the chance that it ever reaches 1/a is at most a
(Ville's inequality), however often it is read. The ratio is taken in its normal form, with the deviance in place of z
squared, which keeps it in hand for rare events and uneven splits. Only the data enter it: no prior can name a winner.
"""

from typing import Any, NamedTuple

import numpy as np

from posterity.core.exact import Exact
from posterity.core.lazy import special
from posterity.core.totals import Totals
from posterity.models import Bernoulli, LogNormal, Model, Normal, NormalMean
from posterity.models.families.rates import Rate

TESTED = (Bernoulli, Rate, Normal, NormalMean)

_OF_RATES = np.array([0.03, 0.1, 0.3, 1])
"""The standard deviations of the effects that are mixed over: log odds ratios and log rate ratios."""
_OF_MEANS = np.array([0.01, 0.03, 0.1, 0.3, 1, 3])
"""The same for differences of means, in standard deviations of one observation."""


class Evidence(NamedTuple):
    """Of arms against their control. Every field broadcasts."""

    base: Any
    """The control's estimate."""
    lead: Any
    """The arm's estimate less the control's."""
    error: Any
    deviance: Any
    information: Any
    """About the effect, on the scale of `effects`."""
    effects: Any
    unit: Any
    """The size beside which a difference counts as small."""

    def log_ratio(self, deviance: Any) -> Any:
        gain = np.asarray(self.information)[..., None] * self.effects**2
        each = (np.asarray(deviance)[..., None] * gain / (1 + gain) - np.log1p(gain)) / 2
        return np.nan_to_num(np.logaddexp.reduce(each, axis=-1) - np.log(len(self.effects)), nan=0.0)

    def within(self, margin: Any) -> Any:
        """The log ratio against a difference as large as `margin`."""
        return self.log_ratio((np.maximum(margin - np.abs(self.lead), 0) / self.error) ** 2)


def statistics(family: Model, totals: Totals) -> Any:
    """What the test needs of each entry, as the rows of an array."""
    if isinstance(family, Bernoulli):
        found = [totals["successes"].rounded(), (totals["trials"] - totals["successes"]).rounded()]
    elif isinstance(family, Rate):
        found = [totals["events"].rounded(), totals["exposure"].rounded()]
    elif isinstance(family, Normal):
        n, (x, xx) = totals["n"], family.powers(totals)
        found = [n.rounded(), x / n, (xx * n - x * x) / (n * (n - 1))]
    else:
        n = totals["observations"]
        found = [n.rounded(), totals["wx"] / totals["w"], Exact.of(n) / totals["w"]]
    return np.array(found)


def weighed(family: Model, arm: Any, control: Any) -> Evidence:
    if isinstance(family, Bernoulli):
        return _proportions(*arm, *control)
    return _rates(*arm, *control) if isinstance(family, Rate) else _means(family, arm, control)


def deviance(*cells: tuple[Any, Any]) -> Any:
    """Of pairs of an observed count and an expected one."""
    return 2 * sum(special.kl_div(seen, expected) for seen, expected in cells)


def _proportions(won: Any, lost: Any, control_won: Any, control_lost: Any) -> Evidence:
    n, m = won + lost, control_won + control_lost
    p, q = (won + control_won) / (n + m), (lost + control_lost) / (n + m)
    # Two more of each outcome keep the error honest where one of them is rare (Agresti and Coull).
    variance = (won + 2) * (lost + 2) / (n + 4) ** 3 + (control_won + 2) * (control_lost + 2) / (m + 4) ** 3
    found = deviance((won, n * p), (lost, n * q), (control_won, m * p), (control_lost, m * q))
    information = n * m / (n + m) * np.maximum(p * q, 0.5 / (n + m))
    base = control_won / m
    return Evidence(base, won / n - base, np.sqrt(variance), found, information, _OF_RATES, np.minimum(p, q))


def _rates(events: Any, time: Any, control_events: Any, control_time: Any) -> Evidence:
    both, share = events + control_events, time / (time + control_time)
    error = np.hypot(np.sqrt(events + 2) / time, np.sqrt(control_events + 2) / control_time)
    found = deviance((events, both * share), (control_events, both * (1 - share)))
    base, information = control_events / control_time, np.maximum(both, 0.5) * share * (1 - share)
    return Evidence(base, events / time - base, error, found, information, _OF_RATES, base)


def _means(family: Model, arm: Any, control: Any) -> Evidence:
    (n, mean, variance), (m, base, control_variance) = arm, control
    lead, information = mean - base, n * m / (n + m)
    squared = variance / n + control_variance / m
    if isinstance(family, Normal):
        # With skewed values and an uneven split, Welch's error is too small when the lesser arm lacks large values,
        # and the pooled one when it has them. The larger of the two is safe in both.
        df = squared**2 / ((variance / n) ** 2 / (n - 1) + (control_variance / m) ** 2 / (m - 1))
        squared = np.maximum(squared, ((n - 1) * variance + (m - 1) * control_variance) / (n + m - 2) / information)
        found = (df + 1) * np.log1p(lead**2 / squared / df)
    else:
        found = lead**2 / squared
    unit = np.minimum(1 if isinstance(family, LogNormal) else np.abs(base), np.sqrt(control_variance))
    return Evidence(base, lead, np.sqrt(squared), found, information, _OF_MEANS, unit)
