"""The options of `consume`."""

from collections.abc import Sequence
from typing import Annotated, Literal, TypedDict

from posterity.options.base import Help, whole_from
from posterity.options.reading import Cell, Pairs, Title

BATCH = 20_000


class ConsumeOptions(TypedDict, total=False):
    """Which entries are read, and how their fields become observations."""

    source: Annotated[str | None, Help("KEY", "The Redis key to read (the stream's name).")]
    once: Annotated[bool, Help("", "Stop when there is nothing more to read.", bool)]
    value: Annotated[Title, Help("FIELD", "The field of observed values.")]
    key: Annotated[Title, Help("FIELD", "The field of keys.")]
    time: Annotated[Title, Help("FIELD", "The field of times.")]
    id: Annotated[Title, Help("FIELD", "The field of ids, if a producer may send an event twice.")]
    unit: Annotated[Title, Help("FIELD", "The field of units, in a stream made with --per-unit.")]
    failures: Annotated[Title, Help("FIELD", "The field of failures, in place of trials.")]
    column: Annotated[Pairs, Help("NAME=FIELD", "The field for any other input of the model, such as trials.", list)]
    success: Annotated[Cell, Help("LABEL", "The label of a success; the one other label is failure.")]
    event: Annotated[Title, Help("FIELD[=LABEL]", "The field that tells events from censoring; or none.")]
    where: Annotated[Pairs, Help("FIELD=TEXT", "Only entries with this text.", list)]
    as_key: Annotated[Cell, Help("KEY", "One key for every entry.")]
    as_trials: Annotated[Cell, Help("N", "One number of trials for every entry.")]
    missing: Annotated[Cell, Help("VALUE", "The value of a blank, which is otherwise left out.")]
    na: Annotated[str | Sequence[str] | None, Help("TEXT", "Another word for missing.", list)]
    date_format: Annotated[str | None, Help("FORMAT", "How dates are written, such as %d/%m/%Y.")]
    decimal: Annotated[Literal[".", ","] | None, Help(".|,", "The decimal mark, where the numbers don't settle it.")]
    overlap: Annotated[Literal["replace"] | None, Help("replace", "An id that comes back changed is a correction.")]
    commit_every: Annotated[
        int | None, whole_from(1, 10**6), Help("N", f"The most entries in a commit ({BATCH:,}).", int)
    ]
    retry: Annotated[bool, Help("", "First read again the entries that were set aside.", bool)]
    after: Annotated[str | int | None, Help("ID", "Move the stored position to just after this entry; 0 is the start.")]
    name: Annotated[str | None, Help("NAME", "Keep the position under this name, and not the key's.")]
    note: Annotated[str | None, Help("TEXT", "A note to keep with each commit.")]
