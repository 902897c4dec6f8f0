"""Families and priors: pure mathematics, from totals to answers."""

from posterity.models.base import Model
from posterity.models.families.bernoulli import Bernoulli
from posterity.models.families.beta_binomial import BetaBinomial
from posterity.models.families.categorical import Categorical
from posterity.models.families.changepoint import ChangePoint
from posterity.models.families.grid import Grid
from posterity.models.families.hypotheses import Diagnostic, Hypotheses
from posterity.models.families.local_level import LocalLevel
from posterity.models.families.logistic import Logistic
from posterity.models.families.lognormal import LogNormal
from posterity.models.families.mixture import Mixture
from posterity.models.families.negative_binomial import NegativeBinomial
from posterity.models.families.normal import Normal
from posterity.models.families.normal_mean import NormalMean
from posterity.models.families.random_effects import RandomEffects
from posterity.models.families.rates import Exponential, Poisson
from posterity.models.families.regression import Regression
from posterity.models.families.student_t import StudentT
from posterity.models.families.urn import Urn
from posterity.models.families.weibull import Weibull
from posterity.models.lattice import Between, Fixed, Flat, Likelihood
from posterity.models.posterior import Posterior, Posteriors
from posterity.models.registry import REGISTRY, from_spec, register
from posterity.models.updater import Updater

__all__ = [
    "REGISTRY",
    "Bernoulli",
    "BetaBinomial",
    "Between",
    "Categorical",
    "ChangePoint",
    "Diagnostic",
    "Exponential",
    "Fixed",
    "Flat",
    "Grid",
    "Hypotheses",
    "Likelihood",
    "LocalLevel",
    "LogNormal",
    "Logistic",
    "Mixture",
    "Model",
    "NegativeBinomial",
    "Normal",
    "NormalMean",
    "Poisson",
    "Posterior",
    "Posteriors",
    "RandomEffects",
    "Regression",
    "StudentT",
    "Updater",
    "Urn",
    "Weibull",
    "from_spec",
    "register",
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
register(Weibull)
register(NegativeBinomial)
register(BetaBinomial)
register(StudentT)
register(RandomEffects)
register(Logistic)
register(ChangePoint)
register(LocalLevel)
