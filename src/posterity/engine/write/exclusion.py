"""`retract --unit`: a unit's events are retracted, and one row is added that keeps its later events out."""

import numpy as np
lazy import pyarrow.compute as pc

from posterity.core.arrays import holds, strings
from posterity.core.lists import as_list
from posterity.core.names import as_name
from posterity.core.rows import NO_KEY, Rows
from posterity.engine.read.periods import time_range
from posterity.engine.read.window import Window
from posterity.engine.write.commit import Change, CommitInfo, Piece
from posterity.engine.write.writer import Writer
from posterity.errors import InputError, NotFoundError, quoted
from posterity.models.units import EXCLUSION, TIMING, UNIT


def exclude(writer: Writer, info: CommitInfo, units: object) -> Change:
    """The exclusion is a row so that it merges, and is undone, as any other: by retracting its commit."""
    log, whole = writer.log, writer.log.whole()
    if not log.model.per_unit:
        raise InputError(
            f"--unit needs a stream that was made with --per-unit, which {quoted(log.ledger.name)} wasn't."
        )
    names = list(dict.fromkeys(as_name(each, "unit") for each in as_list(units)))
    span, seen, excluded = time_range(log, Window(whole, whole.commit, None)), set(), set()
    builder = writer.begin(info)
    for rows in log.live(whole):
        rows = rows.take(holds(pc.is_in(rows.columns[UNIT.name], value_set=strings(names))))
        exclusions = rows.full(rows.columns[TIMING.name]) == EXCLUSION
        seen |= set(rows.columns[UNIT.name].unique().to_pylist())
        excluded |= set(rows.take(exclusions).columns[UNIT.name].to_pylist())
        builder.retract(rows.take(~exclusions))
    if unknown := [name for name in names if name not in seen]:
        raise NotFoundError(f"No event of stream {quoted(log.ledger.name)} has the unit {quoted(unknown[0])}.")
    if span and (new := [name for name in names if name not in excluded]):
        columns: dict[str, object] = {column.name: column.default for column in log.model.columns}
        value = 0.0 if log.model.columns[0].kind == "label" else 1.0  # any model takes it, and no unit counts it
        columns |= {"value": np.full(len(new), value), UNIT.name: strings(new), TIMING.name: EXCLUSION}
        # At the stream's earliest time it is in every view, and never sets the latest.
        builder.add(Piece(Rows(len(new), columns, 0, [NO_KEY], span[0]), lambda at, _: f"The unit {quoted(new[at])}"))
    change = builder.finish()
    change.added = 0
    return change
