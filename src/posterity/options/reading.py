"""The options that say how a file or frame is read."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated

from typing_extensions import TypedDict

from posterity.options.base import AS_GIVEN, Help
from posterity.options.view import Time


class ReadOptions(TypedDict, total=False):
    """How a file or frame becomes observations."""

    value: Annotated[str | None, AS_GIVEN, Help("COLUMN", "The column of observed values.")]
    key: Annotated[str | None, AS_GIVEN, Help("COLUMN", "The column of keys.")]
    time: Annotated[str | None, AS_GIVEN, Help("COLUMN", "The column of times.")]
    id: Annotated[str | None, AS_GIVEN, Help("COLUMN", "The column of ids; a stored id is never counted again.")]
    count: Annotated[
        str | None, AS_GIVEN, Help("COLUMN", "The column that says how many identical observations a row is.")
    ]
    trials: Annotated[str | None, AS_GIVEN, Help("COLUMN", "The column of trials (bernoulli).")]
    exposure: Annotated[str | None, AS_GIVEN, Help("COLUMN", "The column of exposures (poisson).")]
    event: Annotated[
        str | None, AS_GIVEN, Help("COLUMN[=LABEL]", "The column that tells events from censoring (exponential).")
    ]
    sigma: Annotated[str | None, AS_GIVEN, Help("COLUMN", "The column of each value's own sigma (normal-mean).")]
    column: Annotated[
        Mapping[str, str] | Sequence[str] | None,
        AS_GIVEN,
        Help("NAME=COLUMN", "The column for any other input of the model, such as a feature.", list),
    ]
    success: Annotated[str | None, AS_GIVEN, Help("LABEL", "The label of a success; the one other label is failure.")]
    where: Annotated[
        Mapping[str, str] | Sequence[str] | str | None, AS_GIVEN, Help("COLUMN=TEXT", "Only rows with this text.", list)
    ]
    as_key: Annotated[str | None, AS_GIVEN, Help("KEY", "One key for the whole file.")]
    as_time: Annotated[Time | None, AS_GIVEN, Help("TIME", "One time for the whole file.")]
    missing: Annotated[
        str | float | None, AS_GIVEN, Help("VALUE", "The value of a blank, which is otherwise left out.")
    ]
    date_format: Annotated[str | None, AS_GIVEN, Help("FORMAT", "How dates are written, such as %d/%m/%Y.")]
    decimal: Annotated[str | None, AS_GIVEN, Help(".|,", "The decimal mark, where the numbers don't settle it.")]
    sheet: Annotated[str | None, AS_GIVEN, Help("NAME", "The sheet of an xlsx file.")]
    encoding: Annotated[str | None, AS_GIVEN, Help("NAME", "The text's encoding, if not UTF-8.")]
    rejects: Annotated[str | Path | None, AS_GIVEN, Help("FILE", "Set bad rows aside in this file, and feed the rest.")]
