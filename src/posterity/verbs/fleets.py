"""Questions about many keys at once."""

from posterity.analysis import ranking
from posterity.engine.ledger import Ledger
from posterity.models import Posteriors
from posterity.options.ranking import RankOptions
from posterity.verbs.views import posteriors


def rank(ledger: Ledger, options: RankOptions) -> Posteriors:
    return ranking.rank(posteriors(ledger, None, options), options)
