"""Plots of posteriors. Each takes matplotlib axes, or makes its own, and returns them. They need the extra `plots`."""

from posterity.plots.bars import ranking
from posterity.plots.densities import arms, difference, posterior
from posterity.plots.histories import Correction, history

__all__ = ["Correction", "arms", "difference", "history", "posterior", "ranking"]
