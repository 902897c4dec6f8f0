"""Choosing the observations to take back."""

from collections.abc import Iterator

import numpy as np
lazy import pyarrow as pa

from posterity.core.lists import as_list
from posterity.core.names import as_name
from posterity.core.rows import Rows
from posterity.core.types import Ints
from posterity.engine.read import views
from posterity.engine.read.log import Log
from posterity.engine.write import dedupe
from posterity.errors import InputError, NotFoundError, quoted
from posterity.options.view import View
from posterity.storage import ids


def chosen(log: Log, commit: object, number: object, id: object, key: str | None, times: View) -> Iterator[Rows]:
    """The live rows that meet every condition given. Each of the first three may be a list."""
    lists = [None if each is None else as_list(each) for each in (commit, number, id)]
    if [] in lists:  # no row meets that condition
        return
    commits, numbers, names = (each or [] for each in lists)
    if not (commits or numbers or names) and key is None and all(each is None for each in times.values()):
        raise InputError("Say what to retract: --commit, --number, --id, or --since, --until and --key.")
    selection = views.resolve(log, times, key).selection
    for each in numbers:
        if not isinstance(each, int | np.integer) or not 1 <= each <= selection.last:
            raise NotFoundError(f"There is no observation {quoted(each)}; the last is {selection.last}.")
    if numbers:
        selection = selection._replace(numbers=np.unique(numbers))
    if names:
        held = _with_ids(log, [as_name(each, "id") for each in names])
        selection = selection._replace(numbers=np.intersect1d(held, numbers) if numbers else held)
    found = [log.commit(each) for each in sorted({views.check_commit(log, each) for each in commits})]
    for first, last in [(c.last_number - c.added + 1, c.last_number) for c in found] or [(1, selection.last)]:
        yield from log.live(selection._replace(first=first, last=last))


def _with_ids(log: Log, names: list[str]) -> Ints:
    wanted = pa.array(names, pa.string())
    hashes = ids.hashes_of(wanted)
    distinct = np.unique(hashes)
    if (unknown := ~np.isin(hashes, distinct[ids.find(log.tables, distinct)[0]])).any():
        raise NotFoundError(f"No observation has the id {quoted(names[int(unknown.argmax())])}.")
    return np.sort(np.concatenate([np.empty(0, np.int64), *(rows.numbers for rows in dedupe.holding(log, wanted))]))
