"""Totals by period: each key's exact totals for each hour, day, commit or stretch of rows.

Histories, the checks of a split and of a model, and the search for changes all stand on this.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from posterity.core import progress
from posterity.core.keyed import Keyed
from posterity.core.rows import Rows
from posterity.core.totals import Layout, Totals, lasts_of, starts_of
from posterity.core.types import Index, Ints
from posterity.engine.read import views
from posterity.engine.read.block_index import ALWAYS
from posterity.engine.read.log import Log
from posterity.engine.read.steps import PERIODS, Every, Span, Stride, by_time, read_every, step_of
from posterity.engine.read.times import decay, latest_time
from posterity.engine.read.window import Window
from posterity.models import Model
from posterity.storage.runs import COLUMNS, NUMBERS, TIMES

__all__ = [
    "PERIODS",
    "Every",
    "Periods",
    "Span",
    "Stride",
    "by_period",
    "by_time",
    "pieces",
    "read_every",
    "time_range",
]


@dataclass(frozen=True)
class Periods:
    """An entry for each key and period in which it has a row."""

    codes: Ints
    totals: Totals
    periods: Ints
    """A period of time's last microsecond, a commit's number, or a step's place among its key's from 0."""
    first_numbers: Ints
    last_numbers: Ints
    first_times: Ints
    last_times: Ints
    """The least and the greatest of its rows' numbers and times."""
    arrived_times: Ints
    """The time of the row that arrived last."""
    moments: Ints
    """Under a half-life, the time as of which its rows are weighted."""

    def __len__(self) -> int:
        return len(self.codes)

    @property
    def keyed(self) -> Keyed:
        return Keyed(self.codes, self.totals)

    def _arrays(self) -> dict[str, Ints]:
        return {field.name: getattr(self, field.name) for field in fields(self) if field.name != "totals"}

    def take(self, index: Index) -> Periods:
        return Periods(totals=self.totals.take(index), **{name: cells[index] for name, cells in self._arrays().items()})

    @classmethod
    def join(cls, layout: Layout, parts: Sequence[Periods]) -> Self:
        names = [field.name for field in fields(cls) if field.name != "totals"]
        arrays = {name: np.concatenate([np.empty(0, np.int64), *(getattr(p, name) for p in parts)]) for name in names}
        return cls(totals=Keyed.join(layout, [part.keyed for part in parts]).totals, **arrays)

    def in_order(self) -> Periods:
        """By key, then by period, then by arrival."""
        return self.take(np.lexsort((self.last_numbers, self.periods, self.codes)))

    def merged(self) -> Periods:
        """With one entry for a key and period that had several, as where a run ended. They must be `in_order`."""
        if len(starts := starts_of(self.codes, self.periods)) == len(self):
            return self
        return replace(
            self.take(lasts_of(starts, len(self))),
            totals=self.totals.grouped(starts),
            first_numbers=np.minimum.reduceat(self.first_numbers, starts),
            first_times=np.minimum.reduceat(self.first_times, starts),
            last_times=np.maximum.reduceat(self.last_times, starts),
        )


def by_period(log: Log, window: Window, every: Every, model: Model | None = None) -> Periods:
    """Each key's totals in each period of the view, by key and then by period.

    `model` sums other terms of the rows than the stream's own, such as their squares; then every row is read.
    Under a half-life, all rows are weighted as of the view's latest time.
    """
    model = model or log.model
    parts: list[Periods] = []
    for part in pieces(log, window, every, model):
        parts.append(part)
        if sum(map(len, parts[1:])) > (1 << 20) + len(parts[0]):  # so that memory follows the periods, not the rows
            parts = [Periods.join(model.layout, parts).in_order().merged()]
    return Periods.join(model.layout, parts).in_order().merged()


def time_range(log: Log, window: Window) -> tuple[int, int] | None:
    """Times between which all of the view's rows lie, from the index of blocks. Retracted rows may widen them."""
    selection, blocks = window.selection, log.block_index.blocks
    index = log.block_index.touched(selection)
    unpacked = [rows.full(rows.times) for rows in log.live(selection, [TIMES], index[:0])]
    if not len(times := np.concatenate([blocks["time_lo"][index], blocks["time_hi"][index], *unpacked])):
        return None
    return max(int(times.min()), selection.since), min(int(times.max()), selection.until)


def pieces(log: Log, window: Window, every: Every, model: Model, running: bool = False) -> Iterator[Periods]:
    """`by_period` a run at a time, in no order, so that a period may come in several pieces.

    If `running`, a half-life weights each period as of its own end, as a history needs.
    """
    selection, half_life = window.selection, window.half_life
    final = latest_time(log, selection) if half_life else 0
    by_arrival = bool(half_life) and running and not by_time(every) and selection.until == ALWAYS[1]
    blocks = log.block_index.touched(selection._replace(key=None) if by_arrival else selection)
    if model is log.model and not (half_life or model.per_unit):
        whole, blocks = _whole_blocks(log, window, every, blocks)
        yield whole
    scan = log.live(selection._replace(key=None) if by_arrival else selection, [COLUMNS, NUMBERS, TIMES], blocks)
    scan = views.rows(log, window) if log.model.per_unit else scan
    seen = np.zeros(log.head.key_count, np.int64)
    for rows, latest in _with_latest(scan, selection.key, final) if by_arrival else ((rows, None) for rows in scan):
        keys, periods = rows.full(rows.keys), periods_of(log, rows, every, seen)
        if by_time(every) and ((periods[1:] < periods[:-1]) & (keys[1:] == keys[:-1])).any():
            order = np.lexsort((periods, keys))
            rows, periods = rows.take(order), periods[order]
        times, starts = rows.full(rows.times), starts_of(keys, periods)
        lasts = lasts_of(starts, rows.size)
        if latest is not None:
            moments = latest[lasts]
        else:
            moments = np.minimum(periods[lasts], final) if running and by_time(every) else np.full(len(lasts), final)
        weights = decay(np.repeat(moments, lasts + 1 - starts) - times, half_life) if half_life else None
        if by_arrival and weights is not None:
            weights[times > final] = 0  # these never grow old, so a history adds them apart
        yield Periods(
            keys[starts],
            model.total(rows, starts, weights),
            periods[starts],
            rows.numbers[starts],
            rows.numbers[lasts],
            np.minimum.reduceat(times, starts),
            np.maximum.reduceat(times, starts),
            times[lasts],
            moments,
        )
        progress.advance("Reading", int(rows.numbers[lasts].max()) / selection.last)


def periods_of(log: Log, rows: Rows, every: Every, seen: Ints) -> Ints:
    """Each row's period. The rows are sorted by key. `seen` counts each key's rows so far, and is kept up."""
    if not isinstance(every, int):
        return step_of(log, every, rows.numbers, rows.full(rows.times))
    starts = rows.key_starts()
    codes, lengths = rows.keys_at(starts), np.diff(starts, append=rows.size)
    places = np.arange(rows.size) + np.repeat(seen[codes] - starts, lengths)
    seen[codes] += lengths
    return np.floor_divide(places, every)


def _whole_blocks(log: Log, window: Window, every: Every, index: Ints) -> tuple[Periods, Ints]:
    """The blocks whose stored totals can stand for their rows, as periods; and the others, which must be read."""
    if isinstance(every, int):
        return Periods.join(log.model.layout, []), index
    block_index = log.block_index
    first, last, earliest, latest = (
        block_index.blocks[name][index] for name in ("number_lo", "number_hi", "time_lo", "time_hi")
    )
    periods = step_of(log, every, last, latest)
    if isinstance(every, Stride):
        within = (last - first < window.selection.last / 25) & ~block_index.by_time[index]
    else:  # a history by commit shows the time of the row that came last, which only the rows tell
        within = (step_of(log, every, first, earliest) == periods) & (by_time(every) | (earliest == latest))
    whole = within & block_index.intact(index, window.selection)
    marks = (each[whole] for each in (periods, first, last, earliest, latest, latest, latest))
    return Periods(block_index.blocks["key_lo"][index[whole]], block_index.totals.take(index[whole]), *marks), index[
        ~whole
    ]


def _with_latest(scan: Iterable[Rows], key: int | None, final: int) -> Iterator[tuple[Rows, Ints]]:
    """Rows of one key or all, each with the latest time over all keys when it arrived, of those up to `final`."""
    before = ALWAYS[0]
    for rows in scan:
        order, times = np.argsort(rows.numbers, kind="stable"), rows.full(rows.times)
        counted = np.where(times <= final, times, times.min(initial=final) if before == ALWAYS[0] else before)
        latest = np.empty(rows.size, np.int64)
        latest[order] = np.maximum(np.maximum.accumulate(counted[order]), before)
        before = int(latest.max())
        if (chosen := np.full(rows.size, True) if key is None else rows.full(rows.keys) == key).any():
            yield rows.take(chosen), latest[chosen]
