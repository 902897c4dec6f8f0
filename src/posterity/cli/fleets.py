"""Commands that look over many keys for trouble."""

from typing import TYPE_CHECKING

from posterity.cli.app import StreamName, command
from posterity.cli.output import Output, of_posteriors
from posterity.core.lazy import Lazy
from posterity.options.ranking import RankingOptions
from posterity.options.summary import SummaryOptions
from posterity.options.view import View

if TYPE_CHECKING:
    from posterity import Store

ALERT = 3
"""The exit status of `rank --fdr` when it lists any key, and of `check` when it finds anything."""

_tables = Lazy("posterity.render.text.fleets")


@command("fleet --top 10 --by lower", "fleet --half-life 7d", "fleet --above 0.02 --fdr 0.05")
def rank(store: "Store", stream: StreamName, *, ranking: RankingOptions, view: View, asking: SummaryOptions) -> Output:
    """Show the highest or lowest keys. With --fdr, the exit status is 3 if any is listed."""
    target = store[stream]
    found = target.rank(**ranking, **view, **asking)
    output, alert = of_posteriors(found), "fdr" in ranking
    if alert and not len(found):
        return Output(list, str, output.arrow)  # cron sends mail whenever there is output
    output.table = lambda: _tables.ranking(found, {**ranking, **view}, target.configure())
    output.status = ALERT if alert else 0
    return output
