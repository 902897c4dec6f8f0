"""The options of `consume`."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Literal

from typing_extensions import TypedDict

from posterity.options.base import AS_GIVEN, Help, whole_from

BATCH = 20_000


class ConsumeOptions(TypedDict, total=False):
    """Which entries are read, and how their fields become observations."""

    source: Annotated[str | None, Help("KEY", "The Redis key to read (the stream's name).")]
    once: Annotated[bool, Help("", "Stop when there is nothing more to read.", bool)]
    value: Annotated[str | None, AS_GIVEN, Help("FIELD", "The field of observed values.")]
    key: Annotated[str | None, AS_GIVEN, Help("FIELD", "The field of keys.")]
    time: Annotated[str | None, AS_GIVEN, Help("FIELD", "The field of times.")]
    id: Annotated[str | None, AS_GIVEN, Help("FIELD", "The field of ids, if a producer may send an event twice.")]
    column: Annotated[
        Mapping[str, str] | Sequence[str] | None,
        AS_GIVEN,
        Help("NAME=FIELD", "The field for any other input of the model, such as trials.", list),
    ]
    success: Annotated[str | None, AS_GIVEN, Help("LABEL", "The label of a success; the one other label is failure.")]
    event: Annotated[
        str | None, AS_GIVEN, Help("FIELD[=LABEL]", "The field that tells events from censoring (exponential).")
    ]
    where: Annotated[
        Mapping[str, str] | Sequence[str] | str | None,
        AS_GIVEN,
        Help("FIELD=TEXT", "Only entries with this text.", list),
    ]
    as_key: Annotated[str | None, AS_GIVEN, Help("KEY", "One key for every entry.")]
    missing: Annotated[
        str | float | None, AS_GIVEN, Help("VALUE", "The value of a blank, which is otherwise left out.")
    ]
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
