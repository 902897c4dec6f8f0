"""Commands that look over many keys for trouble."""

from typing import TYPE_CHECKING

from posterity.cli.app import Key, StreamName, command
from posterity.cli.output import Output
from posterity.core.results import Result
from posterity.options.checking import CheckingOptions
from posterity.options.ranking import RankingOptions
from posterity.options.summary import SummaryOptions
from posterity.options.view import View

if TYPE_CHECKING:
    from posterity import Store

ALERT = 3
"""The exit status of `rank --fdr` when it lists any key, and of `check` when it finds anything."""


@command("fleet --top 10 --by lower", "fleet --half-life 7d", "fleet --above 0.02 --fdr 0.05")
def rank(store: Store, stream: StreamName, *, ranking: RankingOptions, view: View, asking: SummaryOptions) -> Output:
    """Show the highest or lowest keys. With --fdr, the exit status is 3 if any is listed."""
    found, alert = store[stream].rank(**ranking, **view, **asking), "fdr" in ranking
    if alert and not len(found):
        return Output(list, str, lambda: [found.to_arrow()])  # cron sends mail whenever there is output
    return Output.of(found, ALERT if alert else 0)


@command("fleet", "fleet --test dispersion --test change", "fleet --key pump-07 --since 2026-03-01")
def check(store: Store, stream: StreamName, key: Key = None, *, checking: CheckingOptions, view: View) -> Output:
    """Test whether the model fits. The exit status is 3 if anything is found."""
    found = store[stream].check(key, **checking, **view)
    return Output.of(found, ALERT if found else 0)


@command("errors", "fleet --key pump-07 --since 2026-03-01")
def changes(store: Store, stream: StreamName, key: Key = None, *, view: View) -> Result:
    """Find when each key changed, how surely, and from what to what."""
    return store[stream].changes(key, **view)
