"""Commands that look over many keys for trouble."""

from typing import TYPE_CHECKING

from posterity.cli.app import Key, StreamName, command
from posterity.cli.output import Output, of_posteriors
from posterity.core.lazy import Lazy
from posterity.options.checking import CheckingOptions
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
    settings = target.configure(as_of=found.commit if "as_of" in view else None)
    direction = settings.lower_is_better if settings.lower_is_better or settings.higher_is_better else None
    output.table = lambda: _tables.ranking(found, {**ranking, **view}, settings.label, direction)
    output.status = ALERT if alert else 0
    return output


@command("fleet", "fleet --test dispersion --test change", "fleet --key pump-07 --since 2026-03-01")
def check(store: "Store", stream: StreamName, key: Key = None, *, checking: CheckingOptions, view: View) -> Output:
    """Test whether the model fits. The exit status is 3 if anything is found."""
    found = store[stream].check(key, **checking, **view)
    return Output(
        lambda: [each.to_json() for each in found], lambda: _tables.findings(found), status=ALERT * bool(found)
    )


@command("errors", "fleet --key pump-07 --since 2026-03-01")
def changes(store: "Store", stream: StreamName, key: Key = None, *, view: View) -> Output:
    """Find when each key changed, how surely, and from what to what."""
    target = store[stream]
    found = target.changes(key, **view)
    return Output(lambda: [each.to_json() for each in found], lambda: _tables.changes(found, target.timezone))
