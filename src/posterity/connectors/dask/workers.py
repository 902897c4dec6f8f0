"""What a cluster's workers do with a file. No task touches the store or changes its input, so any may run twice."""

from collections.abc import Iterable
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import NamedTuple, cast

import numpy as np
lazy import pyarrow as pa

from posterity.core.arrays import strings, take, to_numpy
from posterity.core.rows import NO_TIME, Rows, varies
from posterity.core.types import Ints
from posterity.core.version import VERSION
from posterity.engine.ingest.digests import InputDigests
from posterity.engine.ingest.feed_records import FeedRecord
from posterity.engine.ingest.files import FedFile
from posterity.engine.ingest.memory import Remembered
from posterity.engine.write.keys import first_seen
from posterity.errors import InputError, PosterityError, printable
from posterity.models import Model
from posterity.options.reading import ReadOptions
from posterity.readers.rejects import Rejects
from posterity.readers.source import Source
from posterity.storage import runs


class Order(NamedTuple):
    """A file to read, and all that a local feed would read it with."""

    path: str
    name: str
    file: FedFile
    model: Model
    timezone: str
    options: ReadOptions
    remembered: Remembered | None
    version: str = VERSION


class FileSummary(NamedTuple):
    """All that the driver learns of a file, unless it asks for the rows."""

    file: FedFile
    """With its checksum worked out."""
    record: FeedRecord
    survey: InputDigests
    """Compared with no other feed."""
    first_time: int
    reused: str | None
    memory: Remembered
    names: pa.Array
    """Its keys, in the order first seen."""
    sizes: list[int]
    """The rows in each run."""
    whole_times: bool
    """Whether all its rows have times, or none."""
    missing: int
    bad: list[tuple[int, str, str]]


@dataclass
class Held:
    """A file's rows, which stay on the worker. Their keys are positions in the summary's names."""

    summary: FileSummary | str
    """Or why there is none."""
    runs: list[Rows] = field(default_factory=list)

    def __sizeof__(self) -> int:
        """So that Dask brings tasks to the rows, and not the rows to tasks."""
        cells = (each for rows in self.runs for each in (rows.keys, rows.times, rows.ids, *rows.columns.values()))
        return sum(each.nbytes for each in cells if varies(each))


class _Collected(Rejects):
    def __init__(self) -> None:
        super().__init__()
        self.whole: list[tuple[int, str, str]] = []

    def add(self, source: str, rows: Iterable[tuple[int, str, str]]) -> None:
        self.whole += rows


def read(order: Order) -> Held:
    if order.version != VERSION:
        raise PosterityError(f"A worker has Posterity {VERSION}, not {order.version}. Install the same.")
    try:
        return _read(order)
    except (InputError, OSError) as error:
        return Held(error.message if isinstance(error, InputError) else str(error))


def _read(order: Order) -> Held:
    file, rejects = FedFile(order.path), _Collected()
    if (file.size, file.modified) != (order.file.size, order.file.modified):
        raise InputError("the file that a worker has at that path differs in size or time")
    options = cast(ReadOptions, {**order.options, "rejects": rejects if order.options.get("rejects") else None})
    source = Source(
        order.path, order.model, options, timezone=order.timezone, remembered=order.remembered, size=file.size
    )
    record = FeedRecord.read_by(source.identity, source.timed, source.identified)
    parts, survey, missing = [], record.survey(()), 0
    for chunk in source.chunks():
        survey.add(chunk.rows)
        parts += [chunk.rows] if chunk.rows.size else []
        missing += chunk.missing
    file.checksum()
    file.confirm()
    file.path = order.file.path  # links may resolve otherwise here
    names = _rank_keys(parts)
    held = _runs(parts, order.model)
    summary = FileSummary(
        file,
        record,
        survey,
        int(np.atleast_1d(held[0].times)[0]) if held else NO_TIME,
        source.reused and source.reused.replace(printable(order.path), order.name, 1),
        source.memory(),
        names,
        [rows.size for rows in held],
        survey.until == NO_TIME or all(np.min(rows.times) != NO_TIME for rows in held),
        missing,
        rejects.whole,
    )
    return Held(summary, held)


def _rank_keys(parts: list[Rows]) -> pa.Array:
    """The keys that the parts use, in the order first seen. Their rows are changed to positions among those."""
    offsets = np.cumsum([0, *(len(part.names) for part in parts)]).tolist()
    used = first_seen(parts, offsets, np.ones(offsets[-1], bool))
    encoded = take(pa.concat_arrays([strings([]), *(part.names for part in parts)]), used).dictionary_encode()
    ranks = np.zeros(offsets[-1], np.int32)
    ranks[used] = to_numpy(encoded.indices, np.int32)
    for part, offset in zip(parts, offsets, strict=False):
        keys = ranks[offset:][part.keys]
        part.keys, part.names = keys if varies(keys) else int(keys), None
    return encoded.dictionary


def _runs(parts: list[Rows], model: Model) -> list[Rows]:
    """The same rows in runs of even length. The list is emptied as it goes, so that they aren't held twice."""
    left = sum(part.size for part in parts)
    found = []
    for count in range(-(-left // runs.RUN_ROWS), 0, -1):
        taken, room = [], left // count
        left -= room
        while room:
            taken.append((part := parts.pop(0)).take(slice(room)))
            if part.size > room:
                parts.insert(0, part.take(slice(room, None)))
            room -= taken[-1].size
        rows = Rows.join(taken)
        found.append(replace(rows, columns={column.name: rows.columns[column.name] for column in model.columns}))
    return found


def summary(held: Held) -> FileSummary | str:
    return held.summary


def run(index: int, held: Held) -> Rows:
    if isinstance(held.summary, str):  # it was read again after a worker's death, and had changed
        raise InputError(held.summary)
    return replace(held.runs[index], names=held.summary.names)


def surveyed(survey: InputDigests, held: Held) -> InputDigests:
    """Fill in a copy of a blank survey."""
    survey = deepcopy(survey)
    for index in range(len(held.runs)):
        survey.add(run(index, held))
    return survey


def pack(index: int, codes: Ints, first: int, model: Model, held: Held) -> runs.Packed:
    """Sum and encode one run, given the stream's codes for the file's keys, and its first number."""
    rows = run(index, held)
    coded = codes[rows.keys] if varies(rows.keys) else int(codes[rows.keys])
    return runs.pack(replace(rows, keys=coded, names=None, numbers=np.arange(first, first + rows.size)), model.total)
