"""What a family's file imports. What it may state is in `spec.py`, `summing.py` and `family.py`."""

from posterity.core.totals import Totals
from posterity.core.types import Floats
from posterity.models.distributions import Distribution
from posterity.models.family import Classical
from posterity.models.posterior import Model
from posterity.models.summing import Row
from posterity.models.wide import Wide

__all__ = ["Classical", "Model", "OneParameter", "Row"]


class OneParameter(Model):
    """A family with one unknown, over which a grid can be laid."""

    def log_likelihood(self, totals: Totals, points: Floats) -> Wide:
        """A row for each key and a column for each point; NaN where the data rule the point out."""
        raise NotImplementedError

    def sampling(self, points: Floats, given: Row) -> Distribution:
        """The distribution of one observation at each point."""
        raise NotImplementedError
