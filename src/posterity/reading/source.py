"""The one way in: anything that can be fed becomes a stream of checked `Chunk`s."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from threading import Event
from typing import Any

from posterity.models.base import Model
from posterity.options import Reading
from posterity.rows import Rows


@dataclass
class Chunk:
    """Some good rows, in the order of the input, and how many others were left out among them."""

    rows: Rows
    missing: int
    rejected: int
    where: Callable[[int, str], str]
    """Names a row's cell in an input (`value`, `id`, `time`, ...): `a.csv, line 3, column "user": "7"`."""
    done: float
    """The share of the input read so far, from 0 to 1; 0 for a pipe."""


class Source:
    """An input, opened far enough to know how each column is to be read."""

    name: str
    """For messages and the log: the path as given, "standard input", "a DataFrame", ..."""
    timed: bool
    identified: bool
    """Whether rows carry times (by a column or `as_time`), and ids."""
    identity: dict[str, Any]
    """JSON: the resolved choices that decide which observations the bytes stand for (columns, filter, labels,
    `as_key`, `as_time`, sheet). Two feeds have "the same options" when these are equal, whether they were typed,
    remembered or found by name."""
    reused: str | None
    """A sentence saying which remembered options were reused, if any were."""

    def __init__(
        self,
        data: Any,
        model: Model,
        options: Reading,
        *,
        timezone: str = "UTC",
        remembered: Mapping[str, Any] | None = None,
        size: int | None = None,
        stop: Event | None = None,
    ) -> None:
        """`data` is a path, a frame, a mapping of columns, an array, an iterable of values or of records, or an
        open binary stream, which is read live until it ends or `stop` is set. Only a file's first `size` bytes
        are read, since it may be growing."""
        raise NotImplementedError

    def chunks(self) -> Iterator[Chunk]:
        """The rows, in bounded memory. Anything but a live stream can be read again, and gives the same rows.

        A live stream yields what has arrived within 50 ms, and the good rows before a bad line before it raises.
        """
        raise NotImplementedError

    def memory(self) -> dict[str, Any]:
        """JSON, once the rows are read: what the next feed of this stream gets as `remembered`."""
        raise NotImplementedError

    def described(self) -> list[dict[str, str]]:
        """For a dry run: `{"input", "column", "read_as"}` for each column used."""
        raise NotImplementedError
