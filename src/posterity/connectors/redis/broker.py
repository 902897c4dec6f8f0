"""One Redis or Valkey stream. It needs only commands of the ACL category @read, which a full server allows too."""

import os
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from posterity.connectors.redis.positions import Entry, Gap, Position, Sighting, gap_after, parsed, written
from posterity.core.extras import require
from posterity.errors import ConflictError, InputError, PosterityError, printable, quoted
from posterity.storage import urls

_SCHEMES = ("redis", "rediss", "valkey", "valkeys", "unix")


class Unreachable(PosterityError):
    """The broker doesn't answer, or won't just now, as in a failover. It may come back."""


class Arrival(NamedTuple):
    entries: list[Entry]
    start: Position
    """Just before them, and so past any that were lost."""
    gap: Gap
    more: bool


def _options(url: str) -> dict[str, Any]:
    return dict(require("redis", "redis").connection.parse_url(re.sub("^valkey", "redis", url)))


def _address(url: str) -> str:
    """One spelling for each database of each server, with no user or password."""
    options = _options(url)
    scheme, number = url.partition(":")[0].replace("valkey", "redis"), options.get("db", 0)
    if scheme == "unix":
        return f"unix://{options['path']}" + (f"?db={number}" if number else "")
    host = options.get("host", "localhost")
    place = f"{f'[{host}]' if ':' in host else host}:{options.get('port', 6379)}"
    return f"{scheme}://{place}" + (f"/{number}" if number else "")


def _removed(info: dict[str, Any]) -> int:
    return int(info["entries-added"] - info["length"])


class Broker:
    def __init__(self, url: str, key: str) -> None:
        shown = urls.public(url, _SCHEMES, "a broker")
        self._redis = redis = require("redis", "redis")
        if not re.fullmatch(r"unix://.*|\w+://[^/]*(/[0-9]*)?", shown):
            raise InputError(f"The path of {quoted(shown)} is not a database's number. Name the key with --source.")
        try:
            options = {"password": os.environ.get("REDISCLI_AUTH"), "socket_timeout": 30, "socket_connect_timeout": 5}
            options |= _options(url)
            options |= {"protocol": 2, "decode_responses": True, "encoding_errors": "surrogateescape"}
            # A bare connection, since the client would make a dict of each entry and lose a field given twice.
            self._connection = redis.ConnectionPool(**options).make_connection()
            self.url, self.key = _address(url), key
        except TypeError, ValueError, KeyError, redis.RedisError:
            raise urls.unreadable("redis", "a broker") from None
        self._connected = self._was_absent = False
        self._run: str | None = None
        self._confirmed_run: str | None = None
        """The server's latest run in which the position's entry was seen."""

    def __str__(self) -> str:
        return f"{quoted(self.key)} at {quoted(self.url)}"

    def close(self) -> None:
        self._connected = False
        self._connection.disconnect()

    def is_at(self, position: Position) -> bool:
        return position.url == self.url or (bool(position.url) and _address(position.url) == self.url)

    def _ask(self, *commands: Sequence[object]) -> list[Any]:
        """Each command's reply, or the error that it was answered with."""
        redis, connection, replies = self._redis, self._connection, []
        try:
            connection.send_packed_command(connection.pack_commands(commands))
            for _ in commands:
                try:
                    replies.append(connection.read_response())
                except redis.ResponseError as error:
                    replies.append(error)
        except redis.RedisError as error:
            raise self._failure(error) from None
        return replies

    def _failure(self, error: Exception) -> PosterityError:
        self.close()  # after a failover, its name may lead to another server
        redis, reason = self._redis, printable(str(error).rstrip(". "))
        if isinstance(error, redis.AuthenticationError) or "AUTH" in reason:  # the reply may quote the password
            return PosterityError(
                f"{quoted(self.url)} refused the user or password. Give it in the URL, or in REDISCLI_AUTH."
            )
        if reason.startswith("WRONGTYPE"):
            return InputError(f"The key {self} is not a stream. Name one with --source.")
        if moved := re.fullmatch(r"(?:MOVED |ASK )?\d+ (\S*:\d+)", reason):
            return PosterityError(
                f"{quoted(self.url)} is one node of a Redis Cluster, and the key {quoted(self.key)} is on another. "
                f"Give the URL of that node, {quoted(moved[1])}."
            )
        if isinstance(error, redis.ResponseError):
            return Unreachable(f"Can't read {self}: {reason}.")
        return Unreachable(f"Can't reach {quoted(self.url)}: {reason}.")

    def _connect(self) -> None:
        (info,) = self._ask(("INFO", "server"))
        found = re.search(r"^run_id:(\w+)", info, re.MULTILINE) if isinstance(info, str) else None
        self._run, self._connected = found[1] if found else None, True

    def wait(self, position: Position) -> None:
        """Return when there is an entry after the position, or shortly anyway."""
        (reply,) = self._ask(("XREAD", "COUNT", 1, "BLOCK", 250, "STREAMS", self.key, written(position.id)))
        if isinstance(reply, Exception):
            raise self._failure(reply)

    def _snapshot(self, start: str, count: int) -> tuple[dict[str, Any], list[Entry]] | None:
        """The key's counters, and its entries of the same instant; or None if there is no such key.

        Redis runs commands that arrive together without a break, but doesn't promise to. Hence the second look.
        """
        describe = "XINFO", "STREAM", self.key
        while True:
            replies = self._ask(describe, ("XRANGE", self.key, start, "+", "COUNT", count), describe)
            if error := next((reply for reply in replies if isinstance(reply, Exception)), None):
                if "no such key" in str(error):
                    return None
                raise self._failure(error)
            before, after = (dict(zip(info[::2], info[1::2], strict=True)) for info in replies[::2])
            if "entries-added" not in before:
                raise PosterityError(
                    f"{quoted(self.url)} can't tell of trimmed entries. Use Redis 7 or later, or Valkey."
                )
            if _removed(before) == _removed(after) and before["entries-added"] <= after["entries-added"]:
                entries, last = replies[1], parsed(before["last-generated-id"])
                while entries and parsed(entries[-1][0]) > last:
                    entries.pop()
                return before, entries

    def read(self, position: Position, most: int) -> Arrival | None:
        """Up to `most` entries, or None if there is no such key."""
        if not self._connected:
            self._connect()
        start = written(position.id)
        if not (snapshot := self._snapshot(start, most + 1)):
            self._was_absent = position.crc is not None
            return None
        info, entries = snapshot
        anchor = entries.pop(0) if entries and entries[0][0] == start else None
        del entries[most:]
        more, runs = len(entries) == most, (position.run, self._run)
        seen = Sighting(
            added=info["entries-added"],
            length=info["length"],
            has_earlier=bool(info["length"]) and parsed(info["first-entry"][0]) <= position.id,
            last_id=parsed(info["last-generated-id"]),
            last_deleted=parsed(info["max-deleted-entry-id"]),
            anchor=anchor,
            following=None if more else len(entries),
            moved=not self.is_at(position),
            restarted=None not in runs and self._run not in (position.run, self._confirmed_run),
            was_absent=self._was_absent,
        )
        if (gap := gap_after(position, seen)) is None:
            raise ConflictError(
                f"The key {self} is not the stream that was read up to entry {start} at {quoted(position.url)}. "
                "Pass --name NAME to read it as a source of its own, or --after ID to say where to go on from."
            )
        self._was_absent = False
        if anchor:
            self._confirmed_run = self._run
        reached = position._replace(passed=gap.passed, url=self.url, run=self._run)
        if gap.reason and seen.last_id < position.id:
            reached = reached._replace(crc=None)
        return Arrival(entries, reached, gap, more)
