"""The options of `consume`. This module loads nothing heavy, so that `--help` is quick."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Literal, TypedDict

from posterity.options import Help


class Consuming(TypedDict, total=False):
    """Which entries are read, and how their fields become observations."""

    source: Annotated[str | None, Help("KEY", "The Redis key to read (the stream's name).")]
    once: Annotated[bool, Help("", "Stop when there is nothing more to read.", bool)]
    value: Annotated[str | None, Help("FIELD", "The field of observed values.")]
    key: Annotated[str | None, Help("FIELD", "The field of keys.")]
    time: Annotated[str | None, Help("FIELD", "The field of times.")]
    id: Annotated[str | None, Help("FIELD", "The field of ids, if a producer may send an event twice.")]
    column: Annotated[
        Mapping[str, str] | Sequence[str] | None,
        Help("NAME=FIELD", "The field for any other input of the model, such as trials.", list),
    ]
    success: Annotated[str | None, Help("LABEL", "The label of a success; the one other label is failure.")]
    event: Annotated[str | None, Help("FIELD[=LABEL]", "The field that tells events from censoring (exponential).")]
    where: Annotated[
        Mapping[str, str] | Sequence[str] | str | None, Help("FIELD=TEXT", "Only entries with this text.", list)
    ]
    as_key: Annotated[str | None, Help("KEY", "One key for every entry.")]
    missing: Annotated[str | float | None, Help("VALUE", "The value of a blank, which is otherwise left out.")]
    date_format: Annotated[str | None, Help("FORMAT", "How dates are written, such as %d/%m/%Y.")]
    decimal: Annotated[str | None, Help(".|,", "The decimal mark, where the numbers don't settle it.")]
    overlap: Annotated[Literal["replace"] | None, Help("replace", "An id that comes back changed is a correction.")]
    commit_every: Annotated[int | None, Help("N", "The most entries in a commit (20,000).", int)]
    retry: Annotated[bool, Help("", "First read again the entries that were set aside.", bool)]
    after: Annotated[str | None, Help("ID", "Move the stored position to just after this entry; 0 is the start.")]
    name: Annotated[str | None, Help("NAME", "Keep the position under this name, and not the key's.")]
    note: Annotated[str | None, Help("TEXT", "A note to keep with each commit.")]
