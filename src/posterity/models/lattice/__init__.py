"""Posteriors of any likelihood of up to three unknowns, by the trapezoid rule on lattices that follow the mass."""

from posterity.models.lattice.likelihood import Likelihood
from posterity.models.lattice.target import WeightedRows
from posterity.models.lattice.unknowns import Between, Fixed, Flat

__all__ = ["Between", "Fixed", "Flat", "Likelihood", "WeightedRows"]
