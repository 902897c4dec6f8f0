"""Families and priors: pure mathematics, from totals to answers."""

from posterity.models.base import Model
from posterity.models.bernoulli import Bernoulli
from posterity.models.categorical import Categorical
from posterity.models.grid import Grid
from posterity.models.hypotheses import Diagnostic, Hypotheses
from posterity.models.lognormal import LogNormal
from posterity.models.mixture import Mixture
from posterity.models.normal import Normal
from posterity.models.normal_mean import NormalMean
from posterity.models.posterior import Posterior, Posteriors
from posterity.models.rates import Exponential, Poisson
from posterity.models.registry import REGISTRY, from_spec, register
from posterity.models.regression import Regression
from posterity.models.replays import side_by_side
from posterity.models.urn import Urn

__all__ = [
    "REGISTRY",
    "Bernoulli",
    "Categorical",
    "Diagnostic",
    "Exponential",
    "Grid",
    "Hypotheses",
    "LogNormal",
    "Mixture",
    "Model",
    "Normal",
    "NormalMean",
    "Poisson",
    "Posterior",
    "Posteriors",
    "Regression",
    "Urn",
    "from_spec",
    "register",
    "side_by_side",
]

register(Hypotheses)
register(Urn)
register(Diagnostic)
register(Bernoulli)
register(Categorical)
register(Poisson)
register(Exponential)
register(NormalMean)
register(Normal)
register(LogNormal)
register(Regression)
register(Mixture)
register(Grid)
