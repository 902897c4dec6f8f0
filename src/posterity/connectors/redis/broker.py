"""One Redis or Valkey stream: what follows a position, and whether anything went missing before it was read."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Sequence
from typing import Any, NamedTuple
from zlib import crc32

from posterity.core.lazy import require
from posterity.errors import ConflictError, InputError, PosterityError, printable, quoted
from posterity.storage import urls

Entry = tuple[str, list[str]]
"""An id, and its fields' names and values in turn."""

_SCHEMES = ("redis", "rediss", "valkey", "valkeys", "unix")
_BY_THE_CLOCK = 10**12  # ids above this are taken to be milliseconds since 1970, as Redis gives them


class Unreachable(PosterityError):
    """The broker may come back."""


class Position(NamedTuple):
    """How far a source has been read."""

    id: list[int]
    passed: int | None
    """How many entries the broker had been given up to that one, lost ones included; None if unknown."""
    crc: int | None
    """Of that entry, by which the stream is known again at another address."""
    url: str

    def past(self, entries: Sequence[Entry]) -> Position:
        passed = None if self.passed is None else self.passed + len(entries)
        return Position(parsed(entries[-1][0]), passed, _crc(entries[-1]), self.url)


class Arrival(NamedTuple):
    entries: list[Entry]
    start: Position
    """Just before them, and so past any that were lost."""
    trimmed: int
    rewound: bool
    """Whether the broker has forgotten some of its past, so that what was lost can't be counted."""
    more: bool


def parsed(entry_id: str) -> list[int]:
    if not re.fullmatch(r"[0-9]{1,20}(-[0-9]{1,20})?", entry_id):
        raise InputError(f"{quoted(entry_id)} is not an entry's id, such as 1700000000000-0.")
    return [*map(int, entry_id.split("-")), 0][:2]


def written(entry_id: list[int]) -> str:
    return "{}-{}".format(*entry_id)


def _crc(entry: Entry) -> int:
    return crc32(json.dumps(entry).encode())


class Broker:
    def __init__(self, url: str, key: str) -> None:
        self.url, self.key = urls.public(url, _SCHEMES, "a broker"), key
        self._redis = redis = require("redis", "redis")
        if not re.fullmatch(r"unix://.*|\w+://[^/]*(/[0-9]*)?", self.url):
            raise InputError(f"The path of {quoted(self.url)} is not a database's number. Name the key with --source.")
        try:
            options = {"password": os.environ.get("REDISCLI_AUTH"), "socket_timeout": 30, "socket_connect_timeout": 5}
            options |= redis.connection.parse_url(re.sub("^valkey", "redis", url))
            options |= {"protocol": 2, "decode_responses": True, "encoding_errors": "surrogateescape"}
            # A bare connection, since the client would make a dict of each entry and lose a field given twice.
            self._connection = redis.ConnectionPool(**options).make_connection()
        except (TypeError, ValueError, redis.RedisError):
            raise urls.unreadable("redis", "a broker") from None

    def __str__(self) -> str:
        return f"{quoted(self.key)} at {quoted(self.url)}"

    def close(self) -> None:
        self._connection.disconnect()

    def _ask(self, *commands: tuple[Any, ...]) -> Any:
        """The last command's reply."""
        try:
            self._connection.send_packed_command(self._connection.pack_commands(commands))
            return [self._connection.read_response() for _ in commands][-1]
        except self._redis.RedisError as error:
            self.close()
            raise self._translated(error) from None

    def _translated(self, error: Exception) -> PosterityError:
        redis, reason = self._redis, printable(str(error).rstrip(". "))
        if isinstance(error, redis.AuthenticationError) or "AUTH" in reason:  # the reply may quote the password
            return PosterityError(
                f"{quoted(self.url)} refused the user or password. Give it in the URL, or in REDISCLI_AUTH."
            )
        if isinstance(error, redis.ConnectionError | redis.TimeoutError) or reason.startswith("BUSY"):
            return Unreachable(f"Can't reach {quoted(self.url)}: {reason}.")
        if reason.startswith("WRONGTYPE"):
            return InputError(f"The key {self} is not a stream. Name one with --source.")
        return PosterityError(f"Can't read {self}: {reason}.")

    def wait(self, position: Position) -> None:
        """Return when there is an entry after the position, or shortly anyway."""
        self._ask(("XREAD", "COUNT", 1, "BLOCK", 250, "STREAMS", self.key, written(position.id)))

    def read(self, position: Position, most: int) -> Arrival | None:
        """Up to `most` entries, or None if there is no such key.

        Redis reads past trimmed entries in silence, so its counters are read at the same instant as the entries.
        """
        start = written(position.id)
        info, entries = self._ask(
            ("MULTI",), ("XINFO", "STREAM", self.key), ("XRANGE", self.key, start, "+", "COUNT", most + 1), ("EXEC",)
        )
        if isinstance(info, Exception):
            if "no such key" in str(info):
                return None
            raise self._translated(info)
        info = dict(zip(info[::2], info[1::2], strict=True))
        if "entries-added" not in info:
            raise PosterityError(f"{quoted(self.url)} can't tell of trimmed entries. Use Redis 7 or later, or Valkey.")
        anchor = entries.pop(0) if entries and entries[0][0] == start else None
        earlier = bool(info["length"]) and parsed(info["first-entry"][0]) <= position.id
        del entries[most:]
        more = len(entries) == most
        # How many entries were given before these is known at either end of the stream, and not in between.
        passed = position.passed
        if not earlier:
            passed = info["entries-added"] - info["length"]
        elif not more:
            passed = info["entries-added"] - len(entries)
        lost = 0 if passed is None or position.passed is None else passed - position.passed

        if anchor:
            same = _crc(anchor) == position.crc
        elif earlier:  # it was deleted, or lost in a crash, after which only ids from the clock are sure to be higher
            deleted = parsed(info["max-deleted-entry-id"]) >= position.id
            same = position.url == self.url and (deleted or position.id[0] > _BY_THE_CLOCK)
        else:
            same = position.url == self.url or lost >= 0
        if not same and position.crc is not None:
            raise ConflictError(
                f"The key {self} is not the stream that was read up to entry {start} at {quoted(position.url)}. "
                "Pass --name NAME to read it as a source of its own, or --after ID to say where to go on from."
            )
        return Arrival(entries, position._replace(passed=passed, url=self.url), max(lost, 0), lost < 0, more)
