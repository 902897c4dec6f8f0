"""Questions about many keys at once."""

from posterity.analysis import ranking
from posterity.analysis.pooling.posteriors import pooled, pools_by_default
from posterity.core.totals import Totals
from posterity.core.types import Ints
from posterity.engine.ledger import Ledger
from posterity.engine.read import views
from posterity.engine.read.log import Log
from posterity.models import Posteriors
from posterity.models.distributions.base import quiet
from posterity.options.base import only
from posterity.options.ranking import RankOptions
from posterity.options.summary import SummaryOptions
from posterity.verbs.views import with_names


@quiet
def rank(ledger: Ledger, options: RankOptions) -> Posteriors:
    choice = options.get("pooled")
    pool = pools_by_default(ledger.model) if choice is None else choice
    with ledger.reading() as log:
        window = views.resolve(log, options)
        keyed = views.totals(log, window)
        found = with_names(log, window, None, ledger.model, keyed, only(SummaryOptions, options))
        squared = _with_squared_weights(log, window, keyed.codes) if pool and window.half_life else None
    return ranking.rank(pooled(found, squared) if pool else found, options)


def _with_squared_weights(log: Log, window: views.Window, codes: Ints) -> Totals | None:
    """To square every weight is to halve the half-life."""
    halved = window._replace(half_life=max((window.half_life or 0) // 2, 1))
    return views.totals(log, halved).at(codes) if len(codes) else None
