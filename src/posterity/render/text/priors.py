"""What a model's prior means, in the units of the data."""

import numpy as np

from posterity.errors import printable
from posterity.models import Model
from posterity.models.distributions.base import quiet
from posterity.render.figures import Figure


@quiet
def prior_meaning(model: Model) -> str | None:
    """One sentence on the main parameter; None for a table of hypotheses, whose spec says it all."""
    if not (marginals := model.update().many.marginals):
        return None
    name, prior = next(iter(marginals.items()))
    if not prior.defined[0]:
        return f"Its prior is improper: it says nothing of {printable(name)} until there are data."
    what, values = model.likelihood_model.in_data_units(prior[0].ppf(np.array([0.05, 0.5, 0.95])))
    low, median, high = (Figure(each, float(np.ptp(values)) * 10) for each in np.sort(values).tolist())
    return f"Its prior is 90% sure that {what or printable(name)} is from {low} to {high}, with a median of {median}."
