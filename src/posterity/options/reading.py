"""The options that say how a file or frame is read."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Literal, TypedDict

from posterity.core.lists import as_list
from posterity.options.base import AS_GIVEN, Help, ReadBy, whole_from
from posterity.options.view import Time

HEAD_ROWS = 1000
"""The header is among this many first rows."""


def _titles(given: object) -> list[str]:
    return [str(each) for each in as_list(given)]


def _one_title(given: object) -> str:
    if isinstance(given, list | tuple):
        raise ValueError("must be one name")
    return str(given)


def _pairs(given: object) -> list[tuple[str, object]]:
    """From a mapping, or from any number of pairs or of NAME=TEXT."""
    pairs: list[tuple[str, object]] = []
    for each in given.items() if isinstance(given, Mapping) else as_list(given):
        pair = each if isinstance(each, tuple | list) else str(each).split("=", 1)
        if len(pair) != 2:
            raise ValueError("must be a name, an equals sign and a text")
        pairs.append((str(pair[0]), pair[1]))
    return pairs


def _header(given: object) -> object:
    try:
        return "none" if str(given).lower() == "none" else whole_from(1, HEAD_ROWS).function(given)
    except ValueError:
        raise ValueError(f"is neither none, nor a line from 1 to {HEAD_ROWS:,}") from None


Title = Annotated[str | None, ReadBy(_one_title)]
Pairs = Annotated[Mapping[str, object] | Sequence[str] | str | None, ReadBy(_pairs)]
Cell = Annotated[str | float | None, AS_GIVEN]
"""Read as the model reads a cell."""


class ReadOptions(TypedDict, total=False):
    """How a file or frame becomes observations."""

    value: Annotated[
        str | Sequence[str] | None, ReadBy(_titles), Help("COLUMN", "The column of observed values; or several.", list)
    ]
    key: Annotated[Title, Help("COLUMN", "The column of keys.")]
    time: Annotated[Title, Help("COLUMN", "The column of times.")]
    id: Annotated[Title, Help("COLUMN", "The column of ids; a stored id is never counted again.")]
    unit: Annotated[Title, Help("COLUMN", "The column of units, in a stream made with --per-unit.")]
    count: Annotated[Title, Help("COLUMN", "The column that says how many identical observations a row is.")]
    trials: Annotated[Title, Help("COLUMN", "The column of trials.")]
    failures: Annotated[Title, Help("COLUMN", "The column of failures, in place of trials.")]
    exposure: Annotated[Title, Help("COLUMN", "The column of each count's exposure.")]
    event: Annotated[Title, Help("COLUMN[=LABEL]", "The column that tells events from censoring; or none.")]
    sigma: Annotated[Title, Help("COLUMN", "The column of each value's own sigma.")]
    column: Annotated[Pairs, Help("NAME=COLUMN", "The column for any other input, such as a feature.", list)]
    success: Annotated[Cell, Help("LABEL", "The label of a success; the one other label is failure.")]
    where: Annotated[Pairs, Help("COLUMN=TEXT", "Only rows with this text.", list)]
    as_key: Annotated[Cell, Help("KEY", "One key for every row.")]
    as_time: Annotated[Time | None, AS_GIVEN, Help("TIME", "One time for every row.")]
    as_value: Annotated[Cell, Help("VALUE", "One value for every row.")]
    as_trials: Annotated[Cell, Help("N", "One number of trials for every row.")]
    missing: Annotated[Cell, Help("VALUE", "The value of a blank, which is otherwise left out.")]
    na: Annotated[
        str | float | Sequence[str | float] | None, ReadBy(_titles), Help("TEXT", "Another word for missing.", list)
    ]
    header: Annotated[
        int | Literal["none"] | None, ReadBy(_header), Help("N|none", "The header's line, where it is in doubt.")
    ]
    keep_totals: Annotated[bool, Help("", "Rows labelled Total or the like are observations.", bool)]
    date_format: Annotated[str | None, Help("FORMAT", "How dates are written, such as %d/%m/%Y.")]
    decimal: Annotated[Literal[".", ","] | None, Help(".|,", "The decimal mark, where the numbers don't settle it.")]
    sheet: Annotated[Title, Help("NAME", "The sheet of an xlsx file.")]
    encoding: Annotated[str | None, Help("NAME", "The text's encoding, if not UTF-8.")]
    rejects: Annotated[str | Path | None, AS_GIVEN, Help("FILE", "Set bad rows aside in this file, and feed the rest.")]
