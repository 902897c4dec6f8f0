"""What a model's prior means, in the units of the data."""

import numpy as np

from posterity.errors import printable
from posterity.models import Model
from posterity.models.distributions.base import quiet
from posterity.render.figures import Figure


@quiet
def prior_meaning(model: Model) -> str | None:
    """One sentence on the main parameter; None for a table of hypotheses, whose spec says it all."""
    prior, family = model.without_units.update().many, model.likelihood_model
    if not prior.marginals:
        return None
    what = family.in_data_units(np.ones(1))[0] or printable(next(iter(prior.marginals)))
    if prior.defined[0]:
        values = np.sort(family.in_data_units(prior.marginal()[0].ppf(np.array([0.05, 0.5, 0.95])))[1])
        low, median, high = (Figure(each, float(np.ptp(values)) * 10) for each in values.tolist())
        return f"Its prior is 90% sure that {what} is from {low} to {high}, and centres on {median}."
    if (stated := model.mean_and_weight(prior.whole)) and stated[1][0] > 0 and np.isfinite(stated[0][0]):
        centre, worth = Figure(family.in_data_units(stated[0])[1][0]), Figure(stated[1][0])
        return f"Its prior puts {what} at {centre}, with a weight of {worth}, and leaves the spread to the data."
    return f"Its prior is improper: it says nothing of {what} until there are data."
