"""Options that travel together. Python's keywords, the command line's flags and HTTP's parameters all come from here.

This module loads nothing heavy, so that `--help` is quick.
"""

from collections.abc import Mapping, Sequence
from datetime import date, timedelta
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, TypedDict

from posterity.errors import InputError, listed, quoted

Time = str | date
"""Text, a `datetime`, or a `date`, which stands for the whole day."""


class Help(NamedTuple):
    """How an option is described. `parse` is the type that its text is read as; `list` means it may be repeated."""

    metavar: str
    text: str
    parse: type = str


class View(TypedDict, total=False):
    """Which observations count."""

    at: Annotated[int | None, Help("N", "Only observations numbered up to N; 0 gives the prior.", int)]
    as_of: Annotated[int | Time | None, Help("COMMIT|TAG|TIME", "What the store held then, before later corrections.")]
    since: Annotated[Time | None, Help("TIME", "Only observations at or after this time.")]
    until: Annotated[Time | None, Help("TIME", "Only observations up to this time; a date is the whole day.")]
    half_life: Annotated[str | timedelta | None, Help("SPAN", "Older observations count for less: 7d, 12h, 30m.")]


class Reading(TypedDict, total=False):
    """How a file or frame becomes observations."""

    value: Annotated[str | None, Help("COLUMN", "The column of observed values.")]
    key: Annotated[str | None, Help("COLUMN", "The column of keys.")]
    time: Annotated[str | None, Help("COLUMN", "The column of times.")]
    id: Annotated[str | None, Help("COLUMN", "The column of ids; a stored id is never counted again.")]
    count: Annotated[str | None, Help("COLUMN", "The column that says how many identical observations a row is.")]
    trials: Annotated[str | None, Help("COLUMN", "The column of trials (bernoulli).")]
    exposure: Annotated[str | None, Help("COLUMN", "The column of exposures (poisson).")]
    event: Annotated[str | None, Help("COLUMN[=LABEL]", "The column that tells events from censoring (exponential).")]
    sigma: Annotated[str | None, Help("COLUMN", "The column of each value's own sigma (normal-mean).")]
    column: Annotated[
        Mapping[str, str] | Sequence[str] | None,
        Help("NAME=COLUMN", "The column for any other input of the model, such as a feature.", list),
    ]
    success: Annotated[str | None, Help("LABEL", "The label of a success; the one other label is failure.")]
    where: Annotated[
        Mapping[str, str] | Sequence[str] | str | None, Help("COLUMN=TEXT", "Only rows with this text.", list)
    ]
    as_key: Annotated[str | None, Help("KEY", "One key for the whole file.")]
    as_time: Annotated[Time | None, Help("TIME", "One time for the whole file.")]
    missing: Annotated[str | float | None, Help("VALUE", "The value of a blank, which is otherwise left out.")]
    date_format: Annotated[str | None, Help("FORMAT", "How dates are written, such as %d/%m/%Y.")]
    decimal: Annotated[str | None, Help(".|,", "The decimal mark, where the numbers don't settle it.")]
    sheet: Annotated[str | None, Help("NAME", "The sheet of an xlsx file.")]
    encoding: Annotated[str | None, Help("NAME", "The text's encoding, if not UTF-8.")]
    rejects: Annotated[str | Path | None, Help("FILE", "Set bad rows aside in this file, and feed the rest.")]


class Feeding(Reading, total=False):
    """How those observations are committed."""

    overlap: Annotated[
        Literal["add", "replace"] | None, Help("add|replace", "What rows that overlap an earlier feed's are.")
    ]
    commit: Annotated[int | Sequence[int] | None, Help("N", "The commit that --overlap replace corrects.", list)]
    commit_every: Annotated[int | None, Help("N", "Commit every N rows; a feed cut short resumes.", int)]
    cluster: Annotated[str | None, Help("ADDRESS", "A Dask scheduler whose workers read the files; or local.")]
    dry_run: Annotated[bool, Help("", "Show how each column is read and what would change; store nothing.", bool)]
    note: Annotated[str | None, Help("TEXT", "A note to keep with the commit.")]


def check_names(given: Mapping[str, Any], *kinds: type) -> None:
    """Refuse a keyword that none of these option groups has, as a plain signature would."""
    for name in given:
        if not any(name in kind.__annotations__ for kind in kinds):
            known = [each for kind in kinds for each in kind.__annotations__]
            raise InputError(f"There is no option {quoted(name)}. The options are {listed(known, 40)}.")
