"""Running the tests, so that all of them on all keys together find fault with a sound model at most 5% of the time."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import asdict, dataclass
from datetime import tzinfo
from itertools import groupby
from typing import Any

import numpy as np

from posterity.analysis.changes.report import RegimeChange, find_changes
from posterity.analysis.check import scatter
from posterity.analysis.check.advice import Adviser
from posterity.analysis.check.prior import PriorConflict
from posterity.analysis.observed import Observed
from posterity.core import clock
from posterity.core.types import Floats
from posterity.errors import quoted
from posterity.models.distributions.base import quiet
from posterity.models.updater import Updater
from posterity.options.checking import TESTS

FALSE_FINDINGS = 0.05
_ROW_TESTS: dict[str, type[scatter.RowTest]] = {
    "dispersion": scatter.DispersionTest,
    "outliers": scatter.OutlierTest,
    "wear": scatter.WearTest,
}


@dataclass(frozen=True)
class Finding:
    key: str | None
    """None for a stream without keys, and for what only all the keys together show."""
    test: str
    p_value: float
    """Allowing for the number of keys that were tested."""
    finding: str
    advice: str | None
    """The command that replays the log under a better model, if there is one."""

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


def applicable(observed: Observed) -> list[str]:
    """The tests that mean something for this model and these rows."""
    model = observed.posteriors.model
    applies = {name: test.applies(observed) for name, test in _ROW_TESTS.items()}
    moves = isinstance(model, Updater) and model.ordered  # such a model expects change, and leaves its prior behind
    applies["change"] = bool(observed.channels) and not moves
    applies["prior"] = not moves and PriorConflict(observed.posteriors).applies
    return [name for name in TESTS if applies[name]]


@quiet
def check(observed: Observed, wanted: Collection[str]) -> list[Finding]:
    """By test, and then surest first. Bonferroni's rule shares the 5% between the tests, and then between the keys."""
    if not observed.posteriors.observations.any():
        return []
    names = [name for name in applicable(observed) if name in wanted]
    level, adviser = FALSE_FINDINGS / max(len(names), 1), Adviser(observed)
    row_tests = {name: _ROW_TESTS[name](observed) for name in names if name in _ROW_TESTS}
    if row_tests:
        scatter.scan(observed, row_tests.values())
    found = []
    for name, test in row_tests.items():
        if test.sums:
            found += _significant(observed, name, test.p_values(), level, test.finding, lambda: adviser.looser)
    if "prior" in names:
        prior = PriorConflict(observed.posteriors)
        p_values = prior.p_values(level / len(observed.codes))
        found += _significant(observed, "prior", p_values, level, prior.finding, lambda: adviser.vaguer)
    if "change" in names:
        changes = [each for each in find_changes(observed) if each.p_value <= level]
        unordered = _sorted_by_value(observed) if changes and not observed.timed else set()
        found += _changes(
            [each for each in changes if each.key not in unordered], adviser, clock.zone(observed.timezone)
        )
    return sorted(found, key=lambda each: (TESTS.index(each.test), each.p_value))


def _significant(
    observed: Observed,
    test: str,
    p_values: Floats,
    level: float,
    finding: Callable[[int], str],
    advice: Callable[[], str | None],
) -> list[Finding]:
    """The last p-value is of all keys together, which is reported if no single key is."""
    each, together = p_values[:-1], p_values[-1]
    tested = np.count_nonzero(~np.isnan(each))
    shares = 2 if tested > 1 and not np.isnan(together) else 1
    adjusted = each * tested * shares
    keys = observed.posteriors.keys
    if len(index := np.flatnonzero(adjusted <= level)):
        return [Finding(keys[at], test, float(adjusted[at]), finding(at), advice()) for at in index.tolist()]
    if shares > 1 and together * shares <= level:
        return [Finding(None, test, float(together * shares), f"All keys together: {finding(-1)}", advice())]
    return []


def _sorted_by_value(observed: Observed) -> set[str | None]:
    """The keys whose values only rise, or only fall, in several steps. Tables are often published so."""
    rises, falls = np.zeros((2, len(observed.codes)), np.int64)
    for rows in observed.slices():
        steps = np.diff(rows.full(rows.columns["value"])) * (np.diff(rows.keys) == 0)
        np.add.at(rises, rows.keys[1:], steps > 0)
        np.add.at(falls, rows.keys[1:], steps < 0)
    return set(observed.posteriors.take((rises * falls == 0) & (rises + falls >= 4)).keys)


def _changes(changes: list[RegimeChange], adviser: Adviser, zone: tzinfo) -> Iterator[Finding]:
    for key, group in groupby(changes, lambda change: change.key):
        own = list(group)
        yield Finding(
            key, "change", min(change.p_value for change in own), _in_words(own, zone), adviser.after(own[-1])
        )


def _in_words(changes: list[RegimeChange], zone: tzinfo) -> str:
    last = changes[-1]
    often = f" {len(changes)} times, most recently" if len(changes) > 1 else ""
    how = "" if last.before is None or last.after is None else " from {} to {}".format(*_apart(last))
    if isinstance(last.earliest, int):
        when = f"at observation {last.number}, if the rows are in order of time"
    else:
        when = f"on {last.time.astimezone(zone):%A %Y-%m-%d at %H:%M}".removesuffix(" at 00:00")
    return f"{quoted(last.parameter)} changed{often}{how} {when}. The posterior is an average of before and after."


def _apart(change: RegimeChange) -> tuple[str, str]:
    """The two levels, with enough digits to tell them apart."""
    texts = ((f"{change.before:.{digits}g}", f"{change.after:.{digits}g}") for digits in range(4, 18))
    return next((pair for pair in texts if pair[0] != pair[1]), (str(change.before), str(change.after)))
